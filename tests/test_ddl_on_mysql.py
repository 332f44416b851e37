"""Real statements from a real binlog. `Witness` compares every answer with what MySQL did."""

import random
from contextlib import closing, suppress

import pytest

from binhouse.demo.mysql_server import MySQLServer
from changes.schema import Name
from ingest.ddl.effects import Drop, Truncate, Unsure
from tests.support.databases import fresh_database
from tests.support.ddl_random import SETTINGS, random_alter, random_create
from tests.support.ddl_witness import Refused, Witness

TABLE = """CREATE TABLE t (
  id INT PRIMARY KEY, n INT, u SMALLINT UNSIGNED NOT NULL, d DECIMAL(6,2), f FLOAT, b BIT(4),
  c CHAR(4), v VARCHAR(9), x TEXT, y VARBINARY(4), z BINARY(2), at DATETIME, ts TIMESTAMP NULL,
  span TIME, e ENUM('a', 'b'), s SET('a', 'b'), KEY i (v), CONSTRAINT sane CHECK (span <> 7),
  FOREIGN KEY (n) REFERENCES parent (id) ON DELETE CASCADE
)"""

IN_PLACE = [
    r"ADD p INT NOT NULL DEFAULT -7, ADD q VARCHAR(20) DEFAULT 'it''s, a\\b' AFTER id",
    "ADD (p ENUM('free', 'paid') NOT NULL, q BIT(4) DEFAULT b'1010', r BINARY(3) NOT NULL)",
    "ADD p JSON NOT NULL FIRST, ADD q DECIMAL(6,2) DEFAULT 1.5, ADD r TEXT NOT NULL, ADD g POINT",
    "ADD p DATETIME(3) NOT NULL DEFAULT NOW(3), ADD q TIMESTAMP DEFAULT '2030-01-01 00:00:00'",
    "ADD p TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP",
    "ADD p CHAR(3) CHARSET cp1251 DEFAULT 'щи', ADD q DOUBLE DEFAULT 0.1, ADD r FLOAT DEFAULT 0.1",
    "DROP COLUMN x, DROP v, ADD COLUMN x INT",
    "RENAME COLUMN C TO v, RENAME COLUMN v TO c, CHANGE id ident INT",
    "MODIFY f FLOAT FIRST, MODIFY c CHAR(4) AFTER span, CHANGE x xx TEXT AFTER f",
    "MODIFY u MEDIUMINT, MODIFY d DECIMAL(40,4), MODIFY b BIT(17)",
    "MODIFY c VARCHAR(4), MODIFY v VARCHAR(200), MODIFY x LONGTEXT, MODIFY y TINYBLOB",
    "MODIFY at DATETIME(6), MODIFY ts TIMESTAMP(3) NULL, MODIFY span TIME(1)",
    "MODIFY e ENUM('a', 'b', 'c'), MODIFY s SET('a', 'b', 'c') DEFAULT 'c,a'",
    "ALTER u SET DEFAULT 9, ALTER v DROP DEFAULT, ALTER x SET INVISIBLE, COMMENT 'drop'",
    "DROP INDEX i, ADD UNIQUE (u, id), ADD KEY ((n + 1)), DROP CHECK sane, ADD CHECK (span <> 8)",
    "RENAME INDEX i TO j, ALTER CHECK sane NOT ENFORCED",
    "DEFAULT CHARSET latin1, ADD p CHAR(1) DEFAULT 'é'",
    "DROP FOREIGN KEY t_ibfk_1, ADD FOREIGN KEY (id) REFERENCES parent (id) ON UPDATE CASCADE",
    "DROP CONSTRAINT t_ibfk_1",
    "ENGINE = InnoDB, FORCE, ALGORITHM = COPY, LOCK = SHARED",
    "ADD p INT, RENAME TO other",
    "DISABLE KEYS",
]

COPIED = [
    "ADD p INT DEFAULT (id % 2)",
    "ADD p INT AS (id % 2)",
    "ADD p SERIAL",
    "MODIFY id BIGINT",
    "MODIFY id INT AUTO_INCREMENT",
    "MODIFY u SMALLINT NOT NULL",
    "MODIFY d DECIMAL(6,3)",
    "MODIFY d DECIMAL(6,2) UNSIGNED",
    "MODIFY f DOUBLE",
    "MODIFY f FLOAT(7,1)",
    "MODIFY v CHAR(9)",
    "MODIFY v VARCHAR(9) NOT NULL",
    "MODIFY v VARCHAR(9) CHARSET latin1",
    "MODIFY x TINYTEXT",
    "MODIFY z BINARY(3)",
    "MODIFY e ENUM('b', 'a')",
    "MODIFY e ENUM('a', 'b', '')",
    "DROP PRIMARY KEY, ADD PRIMARY KEY (id, u)",
    "DROP INDEX `PRIMARY`",
    "CONVERT TO CHARACTER SET latin1",
]


@pytest.fixture
def witness(mysql, database):
    mysql.rows(f"CREATE TABLE {database}.parent (id INT PRIMARY KEY)")
    with closing(Witness(mysql, database)) as witness:
        yield witness


def create(witness, sql):
    assert witness.follows(sql)
    witness.fill("t")


@pytest.mark.parametrize("clauses", IN_PLACE)
def test_followed_in_place(witness, clauses):
    create(witness, TABLE)
    # Strict mode would refuse to copy the dates that are not valid.
    witness.logged("UPDATE t SET at = '2020-01-01 01:02:03.4', ts = '2020-01-01'")
    witness.logged("SET time_zone = '+03:00', timestamp = 1600000000.25, foreign_key_checks = 0")
    assert witness.follows(f"ALTER TABLE t {clauses}")
    assert witness.checked["kept values"]


@pytest.mark.parametrize("clauses", COPIED)
def test_copied_again(witness, clauses):
    assert witness.follows(TABLE)
    witness.logged("SET sql_mode = 'ALLOW_INVALID_DATES'")
    assert not witness.follows(f"ALTER TABLE t {clauses}")


@pytest.mark.parametrize(
    ("elements", "statement", "in_place"),
    [
        ("a INT NOT NULL, b INT", "CREATE UNIQUE INDEX i ON t (b, a)", True),
        ("a INT NOT NULL, KEY (a)", "ALTER TABLE t DROP KEY a", True),
        ("a INT NOT NULL CHECK (a = 0)", "CREATE UNIQUE INDEX i USING BTREE ON t (a)", False),
        ("a INT NOT NULL, b INT", "ALTER TABLE t DROP b", False),
        ("a INT NOT NULL UNIQUE, b INT NOT NULL", "CREATE UNIQUE INDEX i ON t (b)", True),
        ("a INT NOT NULL UNIQUE, b INT NOT NULL", "ALTER TABLE t RENAME KEY A TO k", True),
        ("a INT NOT NULL UNIQUE, b INT NOT NULL", "ALTER TABLE t MODIFY a INT", False),
        ("a INT NOT NULL UNIQUE, b INT NOT NULL UNIQUE", "DROP INDEX b ON t", True),
        ("a INT NOT NULL UNIQUE, b INT NOT NULL UNIQUE", "DROP INDEX a ON t", False),
        ("a TEXT NOT NULL, b INT NOT NULL, UNIQUE (a(2))", "ALTER TABLE t ADD UNIQUE (b)", False),
        ("a CHAR(2) KEY", "ALTER TABLE t MODIFY a VARCHAR(9) COLLATE utf8mb4_bin", True),
        ("a INT KEY, d DEC(3,1), g TEXT AS (d)", "ALTER TABLE t MODIFY d DEC(4,2)", False),
        ("a INT KEY, g INT AS (a % 2)", "ALTER TABLE t MODIFY g INT AS (a % 3)", False),
        ("a INT KEY, g INT AS (a % 2)", "ALTER TABLE t RENAME COLUMN g TO h", True),
        ("a INT KEY, b INT, FOREIGN KEY (b) REFERENCES t (a)", "RENAME TABLE t TO u", True),
        ("a INT KEY, b INT, FOREIGN KEY (b) REFERENCES t (a)", "CREATE TABLE u LIKE t", True),
        ("a INT KEY", "ALTER TABLE t PARTITION BY HASH (a)", False),
        ("a INT KEY", "ALTER TABLE t ENGINE = MyISAM", False),
        ("a INT KEY", "ALTER TABLE t ENGINE = BLACKHOLE", False),
        ("a INT KEY, b CHAR(2)", "CREATE TABLE u (KEY (a)) SELECT a, a / 4 AS q, b FROM t", True),
    ],
)
def test_other_tables(witness, elements, statement, in_place):
    create(witness, f"CREATE TABLE t ({elements})")
    assert witness.follows(statement) == in_place


def test_a_partitioned_table_is_defined_but_its_partitions_are_not_followed(witness):
    create(
        witness,
        "CREATE TABLE t (a INT KEY) /*!50100 PARTITION BY RANGE (a) (PARTITION p VALUES LESS THAN"
        " (1) ENGINE = InnoDB, PARTITION q VALUES LESS THAN MAXVALUE ENGINE = InnoDB) */",
    )
    assert not witness.follows("ALTER TABLE t DROP PARTITION p")


@pytest.mark.parametrize("connection", ["utf16", "latin1"])
@pytest.mark.parametrize("default", ["'a' 'b'", "'a' 'é'", "N'a' 'b'"])
def test_adjacent_strings_in_another_connection_charset_are_not_guessed(
    witness, connection, default
):
    """MySQL converts the second and not the first, so under utf16 'a' 'b' is 'a\\0b'."""
    create(witness, "CREATE TABLE t (a INT KEY)")
    witness.logged(f"SET character_set_connection = {connection}")
    assert not witness.follows(f"ALTER TABLE t ADD v VARBINARY(9) DEFAULT {default}")


def test_a_lax_mode_zeroes_impossible_dates_when_rows_are_copied(witness):
    create(witness, "CREATE TABLE t (a INT KEY, d DATE)")
    witness.logged("SET sql_mode = ''")
    assert witness.follows("ALTER TABLE t ADD b INT, ADD KEY (d)")
    assert not witness.follows("ALTER TABLE t MODIFY b BIGINT")


def test_timestamps_move_when_rows_are_copied_in_a_zone_with_summer_time(monkeypatch):
    monkeypatch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
    with MySQLServer() as server, fresh_database(server) as database:
        distinct = f"SELECT COUNT(DISTINCT ts) FROM {database}.t"
        with closing(Witness(server, database)) as witness:
            assert witness.follows("CREATE TABLE t (id INT KEY, ts TIMESTAMP DEFAULT NOW())")
            witness.logged("INSERT t VALUES (1, '2020-11-01 05:30'), (2, '2020-11-01 06:30')")
            witness.logged("SET time_zone = 'SYSTEM'")
            assert witness.follows("ALTER TABLE t ADD i INT")
            assert server.rows(distinct) == [(2,)]
            assert not witness.follows("ALTER TABLE t MODIFY i BIGINT")
            assert server.rows(distinct) == [(1,)]


def test_a_generated_column_is_computed_again_in_the_sessions_zone(witness):
    assert witness.follows("CREATE TABLE t (id INT KEY, a TIMESTAMP, g INT AS (HOUR(a)) STORED)")
    witness.logged("INSERT t (id, a) VALUES (1, '2020-01-01')")
    witness.logged("SET time_zone = '+03:00'")
    assert not witness.follows("ALTER TABLE t FORCE, ALGORITHM = COPY")


def test_a_generated_key_may_stay_in_front(witness):
    witness.logged("SET sql_generate_invisible_primary_key = ON")
    create(witness, "CREATE TABLE t (a INT, f FLOAT DEFAULT 1.2345678)")
    assert witness.tables["t"].key == ("my_row_id_1",)
    assert not witness.follows("ALTER TABLE t ADD b INT FIRST")


@pytest.mark.parametrize(
    ("setting", "sql"),
    [
        ("sql_mode = 'ANSI'", "CREATE TABLE t CHARSET latin1 SELECT 1 AS a"),
        ("sql_mode = 'NO_BACKSLASH_ESCAPES'", r"CREATE TABLE t (e ENUM('\')) SELECT 1 AS e"),
        ("NAMES utf8mb4", "CREATE TABLE t (e ENUM('🦉')) SELECT 1 AS e"),
        ("NAMES latin1", "CREATE TABLE t SELECT 1 AS é".encode("latin1")),
        ("NAMES utf8mb4", "CREATE TABLE t LIKE scratch"),
    ],
)
def test_what_the_server_prints_with_a_loss_is_not_believed(witness, setting, sql):
    witness.logged("CREATE TEMPORARY TABLE scratch (c CHAR(1)) CHARSET latin1")
    witness.logged(f"SET {setting}")
    assert not witness.follows(sql)


@pytest.mark.parametrize(("charset", "word"), [("latin1", "thé"), ("sjis", "表チ"), ("gbk", "乗")])
def test_text_in_the_clients_character_set(witness, database, charset, word):
    witness.logged(f"SET NAMES {charset}")
    sql = f"CREATE TABLE `{word}` ({word} VARCHAR(5) DEFAULT '{word}')"
    assert witness.follows(sql.encode(charset))
    assert witness.tables[word].columns[0].default.value == word.encode()
    assert witness.effects(f"DROP TABLE {word}".encode(charset)) == [Drop(Name(database, word))]


def test_a_temporary_table_is_not_taken_for_the_one_it_hides(witness, database):
    parent = Name(database, "parent")
    witness.logged("SET binlog_format = 'STATEMENT'")
    assert witness.effects("CREATE TEMPORARY TABLE parent (i INT)") == []
    assert witness.effects("TRUNCATE parent") == [Unsure(parent)]
    assert witness.effects("DROP TABLE parent") == []
    assert witness.effects("TRUNCATE parent") == [Truncate(parent)]


@pytest.mark.parametrize(
    "seed", [*range(5), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(5, 60))]
)
def test_random_statements(witness, seed):
    choices = random.Random(seed)
    for _ in range(200):
        if choices.random() < 0.1:
            with suppress(Refused):
                witness.logged(f"SET {choices.choice(SETTINGS)}")
        table = witness.tables.get("t")
        if not table:
            witness.logged("DROP TABLE IF EXISTS t")
        sql = random_alter(choices, table) if table else random_create(choices)
        print(sql)
        with suppress(Refused):
            if witness.follows(sql):
                witness.fill("t")
    assert min(witness.checked[what] for what in ("defaults", "backfills", "kept values")) > 0
