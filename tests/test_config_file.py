"""binhouse.toml as people write and save it."""

import pytest

from binhouse.config import read_config
from changes.errors import Fatal
from changes.schema import Name

CLEAN = """\
databases = ["crm_*"]
exclude = ["*.tmp_*"]

[tables."shop.commandés"]  # Accents.
exclude_columns = ["né"]
where = '''
état = 'payé'
AND total > 0'''

[tables."shop.orders_*"]
rename = "orders"
"""


def read(tmp_path, data):
    path = tmp_path / "binhouse.toml"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_config(path).rules


@pytest.mark.parametrize(
    "saved",
    [CLEAN.replace("\n", "\r\n"), "\ufeff" + CLEAN, CLEAN.rstrip(), CLEAN.replace(" = [", "=[ ")],
)
def test_the_way_it_is_saved_changes_nothing(tmp_path, saved):
    assert read(tmp_path, saved) == read(tmp_path, CLEAN)


def test_patterns(tmp_path):
    rules = read(tmp_path, CLEAN)
    assert rules.mirrors(Name("crm_eu", "people"))
    assert not rules.mirrors(Name("crm_eu", "tmp_1"))
    assert not rules.mirrors(Name("crm_eu", "_tmp_1_gho"))
    assert not rules.mirrors(Name("hr", "people"))
    shared = rules.settings(Name("shop", "orders_07"))
    assert (shared.shown_as, shared.origin_column) == (("shop", "orders"), "_origin")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.encode("cp1252"), "not UTF-8 at line 4"),
        (CLEAN.encode("utf-16"), "not UTF-8 at line 1"),
        ("\nexclude = [“a”]", "line 2"),
        ("exlude = []", "no option exlude. Did you mean exclude?"),
        (
            '[tables."a.b"]\nexclude_column = []',
            'no option exclude_column in [tables."a.b"]. Did you mean exclude_columns?',
        ),
        ("[tables.shop.orders]\nwhere = ''", 'needs quotes: [tables."shop.orders"]'),
        ("[tables.t]\ndatabases = []", "top of the file"),
        ("exclude_columns = []", "in a section such as"),
        ("[verify]\nrows_a_second = 1", "Did you mean rows_per_second?"),
        ("[tables.t.rollups.r]\ngroup = []", "Did you mean group_by?"),
        ("[tables.t]\nexclude_columns = 'note'", "exclude_columns in [tables.t] is not right"),
        ("set_aside_days = -1", "greater than or equal to 0"),
        ("[tables.t]\nmask_columns = ['a']", "BINHOUSE_MASK_KEY"),
        ("mask_key_file = 'absent'\n[tables.t]\nmask_columns = ['a']", "Cannot read the mask key"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(Fatal) as refusal:
        read(tmp_path, text)
    assert message in str(refusal.value)
