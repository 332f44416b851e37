"""binhouse.toml. Every option has a default, and one that is not known is refused."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import xxhash
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from changes.errors import Fatal
from changes.settings import Rollup
from changes.spelling import suggestion
from ingest.shaping.rules import Rule, Rules

MASK_KEY_VARIABLE = "BINHOUSE_MASK_KEY"

_SHORTEST_MASK_KEY = 16

Text = Annotated[str, Field(min_length=1)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Rollup(_Section):
    group_by: list[Text] = []
    values: Annotated[list[Text], Field(min_length=1)] = ["count() AS rows"]


class _Table(_Section):
    exclude_columns: list[Text] = []
    mask_columns: list[Text] = []
    rename: str = ""
    origin_column: str = ""
    where: str = ""
    order_by: list[Text] = []
    partition_by: str = ""
    codecs: dict[str, Text] = {}
    indexes: dict[str, Text] = {}
    types: dict[str, Text] = {}
    history_days: Amount = 0
    rollups: dict[Text, _Rollup] = {}


class Verify(_Section):
    rows_per_second: Amount = 0
    pause_minutes: Amount = 60


class _File(_Section):
    databases: list[Text] = []
    include: list[Text] = []
    exclude: list[Text] = []
    rename_databases: dict[str, Text] = {}
    mask_key_file: str = ""
    set_aside_days: Amount = 3
    tables: dict[str, _Table] = {}
    verify: Verify = Verify()


class Config(NamedTuple):
    rules: Rules
    verify: Verify


def read_config(path: Path, needs_mask_key: bool = True) -> Config:
    try:
        file = _File.model_validate(tomllib.loads(_text(path, "the config")))
    except tomllib.TOMLDecodeError as error:
        raise Fatal(f"{path} is not valid TOML: {error}.") from None
    except ValidationError as error:
        raise Fatal(f"{path}: {' '.join(map(_explained, error.errors()))}") from None
    masks = needs_mask_key and any(table.mask_columns for table in file.tables.values())
    of_tables = file.model_dump_json(exclude={"verify", "set_aside_days"}, exclude_defaults=True)
    rules = Rules(
        databases=tuple(file.databases),
        include=tuple(file.include),
        exclude=tuple(file.exclude),
        rename_databases=file.rename_databases,
        tables=tuple(_rule(pattern, table) for pattern, table in file.tables.items()),
        mask_key=_mask_key(path, file.mask_key_file) if masks else b"",
        set_aside_days=file.set_aside_days,
        fingerprint=xxhash.xxh64_hexdigest(of_tables.encode()),
    )
    return Config(rules, file.verify)


def _text(path: Path, what: str) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise Fatal(f"Cannot read {what}, {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise Fatal(f"{path} is not UTF-8 at line {line}. Save it as UTF-8.") from None


def _rule(pattern: str, table: _Table) -> Rule:
    settings: dict[str, Any] = {}
    for option in table.model_fields_set - {"exclude_columns", "mask_columns", "rename"}:
        value = getattr(table, option)
        if option == "rollups":
            value = [Rollup(name, (*r.group_by,), (*r.values,)) for name, r in value.items()]
        elif isinstance(value, dict):
            value = list(value.items())
        settings[option] = tuple(value) if isinstance(value, list) else value
    return Rule(pattern, (*table.exclude_columns,), (*table.mask_columns,), table.rename, settings)


def _mask_key(config: Path, file: str) -> bytes:
    found = (
        _text(config.parent / file, "the mask key") if file else os.getenv(MASK_KEY_VARIABLE, "")
    )
    if len(found.strip()) < _SHORTEST_MASK_KEY:
        raise Fatal(
            f"mask_columns needs a secret of at least {_SHORTEST_MASK_KEY} characters, in"
            f" {MASK_KEY_VARIABLE} or in the file that mask_key_file names."
            " To make one: openssl rand -hex 32"
        )
    return os.fsencode(found.strip())


def _explained(error: ErrorDetails) -> str:
    *section, option = [part for part in error["loc"] if isinstance(part, str)]
    quoted = (part if part.isidentifier() else f'"{part}"' for part in section)
    place = f" in [{'.'.join(quoted)}]" if section else ""
    if error["type"] != "extra_forbidden":
        return f"{option}{place} is not right: {error['msg'].lower()}."
    models: dict[int, type[_Section]] = {0: _File, 1: Verify, 2: _Table}
    model = models.get(len(section), _Rollup)
    hint = suggestion(option, model.model_fields)
    if model is not _File and option in _File.model_fields:
        hint = " Put it at the top of the file, before any section."
    elif model is _File and option in _Table.model_fields:
        hint = ' Put it in a section such as [tables."shop.orders"].'
    elif model is _Table and isinstance(error["input"], dict) and "." not in section[1]:
        hint = f' A table\'s name needs quotes: [tables."{section[1]}.{option}"].'
    return f"There is no option {option}{place}.{hint}"
