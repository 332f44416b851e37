"""Catalogs and commits as msgpack, for the store and the topic. Fields go by name."""

from dataclasses import fields
from typing import Any

import msgpack

from changes.catalog import Catalog, State, Table, Wait
from changes.messages import Commit
from changes.schema import Action, Column, Constant, Definition, ForeignKey, Name
from changes.settings import Heir, Rollup, Settings


def pack_commit(commit: Commit) -> bytes:
    return _pack(commit)


def unpack_commit(packed: bytes) -> Commit:
    return Commit(**_unpack(packed))


def pack_catalog(catalog: Catalog) -> bytes:
    return _pack(
        {
            "generation": catalog.generation,
            "tables": list(catalog.tables.values()),
            "waiting": list(catalog.waiting.items()),
            "config": catalog.config,
            "heirs": catalog.heirs,
        }
    )


def unpack_catalog(packed: bytes) -> Catalog:
    plain = _unpack(packed)
    return Catalog(
        plain["generation"],
        {table["stored"]: _table(table) for table in plain["tables"]},
        {Name(*name): Wait(**wait) for name, wait in plain["waiting"]},
        plain["config"],
        tuple(
            Heir(Name(*to), column, Name(*of), entry) for to, column, of, entry in plain["heirs"]
        ),
    )


def _pack(value: object) -> bytes:
    packed: bytes = msgpack.packb(value, default=_set_fields)
    return packed


def _set_fields(record: Any) -> dict[str, Any]:
    """Fields at their default are left out, which keeps a catalog of many tables small."""
    values = ((field, getattr(record, field.name)) for field in fields(record))
    return {field.name: value for field, value in values if value != field.default}


def _unpack(packed: bytes) -> Any:
    return msgpack.unpackb(packed, use_list=False)


def _table(plain: dict[str, Any]) -> Table:
    plain.update(name=Name(*plain["name"]), state=State(plain["state"]))
    for field in plain.keys() & {"definition", "source"}:
        plain[field] = _definition(plain[field])
    if "settings" in plain:
        plain["settings"] = _settings(plain["settings"])
    return Table(**plain)


def _definition(plain: dict[str, Any]) -> Definition:
    plain["columns"] = tuple(map(_column, plain["columns"]))
    plain["foreign_keys"] = tuple(map(_foreign_key, plain["foreign_keys"]))
    return Definition(**plain)


def _settings(plain: dict[str, Any]) -> Settings:
    plain["rollups"] = tuple(Rollup(*rollup) for rollup in plain.get("rollups", ()))
    if "shown_as" in plain:
        plain["shown_as"] = Name(*plain["shown_as"])
    return Settings(**plain)


def _column(plain: dict[str, Any]) -> Column:
    for constant in plain.keys() & {"default", "backfill"}:
        plain[constant] = Constant(*plain[constant])
    return Column(**plain)


def _foreign_key(plain: dict[str, Any]) -> ForeignKey:
    plain.update(
        parent=Name(*plain["parent"]),
        on_delete=Action(plain["on_delete"]),
        on_update=Action(plain["on_update"]),
    )
    return ForeignKey(**plain)
