"""Random CREATE TABLE and ALTER TABLE statements. The server refuses a good part of them."""

from changes.schema import Kind

SETTINGS = (
    *["sql_mode = DEFAULT"] * 4,
    *(
        f"sql_mode = '{mode}'"
        for mode in (
            "", "", "ANSI", "STRICT_ALL_TABLES,ALLOW_INVALID_DATES", "NO_BACKSLASH_ESCAPES",
            "ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO", "NO_ZERO_IN_DATE,NO_ZERO_DATE",
            "PAD_CHAR_TO_FULL_LENGTH,ALLOW_INVALID_DATES", "TRADITIONAL",
        )
    ),
    "time_zone = '-03:30'", "time_zone = '+13:00'", "time_zone = 'SYSTEM'",
    "explicit_defaults_for_timestamp = OFF", "explicit_defaults_for_timestamp = ON",
    "default_collation_for_utf8mb4 = utf8mb4_general_ci", "timestamp = 1700000000.987654",
    "sql_generate_invisible_primary_key = ON", "sql_generate_invisible_primary_key = OFF",
    "NAMES utf8mb4", "NAMES utf8mb4", "NAMES latin1", "NAMES binary", "NAMES cp1251",
    "character_set_connection = latin1", "character_set_connection = utf16",
    "foreign_key_checks = 0",
)  # fmt: skip

_NUMBERS = "0|1|-1|+7|127|1.5|-2.5|0.125|'12'|'1.255'|1e2|TRUE|b'101'|0x31|x'31'|.5|007|-0.0|' 3'"
_STRINGS = (
    r"''|'a'|'b '|'é'|'я'|'€'|'🦉'|'?'|'it''s'|'a\\b'|'\n\%'|'a' 'b'|N'ñ'|_latin1 'é'|_utf8mb4 'é'"
    r"""|_binary 'é'|_latin1 x'E9'|x'C3A9'|0x616|b'1100001'|"q"|12|1.50|-0|007|FALSE|('a')"""
)
_MOMENTS = (
    "'2020-02-29'|'1999-12-31 23:59:59'|'2030-01-01 00:00:00.5'|'0000-00-00'|0|'2021-02-30'"
    "|'0000-00-00 00:00:00'|'0001-01-01'|20200101|CURRENT_TIMESTAMP|NOW()|NOW(3)|LOCALTIME(6)"
    "|CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3)|'1970-01-01 12:00:00'|DATE '2020-01-01'"
)
_LABELS = (
    r"'a'|'a','b'|'a','b','c'|'a','b','c','é'|'b','a'|'a','b',''|'a ','B'|'a','A'|'2','1'"
    r"|'it''s','a\\b'|x'61',0x62"
)
_CHARSETS = (
    "||||||| CHARACTER SET latin1| CHARSET utf8| CHARSET 'utf8mb4'| BINARY| ASCII| UNICODE| BYTE"
    "| CHARACTER SET binary| COLLATE utf8mb4_bin| CHARSET cp1251 BINARY| COLLATE latin1_german1_ci"
    "| CHARSET sjis| CHARSET utf16 COLLATE utf16_bin| CHARSET ascii| COLLATE utf8_bin"
)
_SIGNS = "|||| UNSIGNED| SIGNED| ZEROFILL"

# For each kind: the spellings of its types, what may follow them, and defaults.
_FAMILIES = {
    Kind.INTEGER: (
        "TINYINT|TINYINT(1)|BOOL|INT1|SMALLINT|INT2|MEDIUMINT|INT3|MIDDLEINT|INT|INTEGER(4)|INT4"
        "|BIGINT|INT8|SERIAL",
        _SIGNS,
        _NUMBERS,
    ),
    Kind.DECIMAL: ("DECIMAL|DEC(5)|NUMERIC(6,2)|FIXED(9,2)|DEC(40,4)|DEC(65,30)", _SIGNS, _NUMBERS),
    Kind.FLOAT: ("FLOAT|FLOAT4|FLOAT(24)|FLOAT(7,2)|REAL", _SIGNS, _NUMBERS + "|1.2345678"),
    Kind.DOUBLE: ("DOUBLE|DOUBLE PRECISION|FLOAT8|FLOAT(25)|DOUBLE(9,1)|REAL", _SIGNS, _NUMBERS),
    Kind.BIT: ("BIT|BIT(3)|BIT(8)|BIT(9)|BIT(64)", "", "0|1|5|b'1'|0b101|x'05'|'1'|TRUE|b''"),
    Kind.YEAR: ("YEAR|YEAR(4)", "", "0|'0'|'0000'|2020|'1999'|69"),
    Kind.DATE: ("DATE", "", _MOMENTS),
    Kind.DATETIME: ("DATETIME|DATETIME(3)|DATETIME(6)", "", _MOMENTS),
    Kind.TIMESTAMP: ("TIMESTAMP|TIMESTAMP(3)|TIMESTAMP(6)", "", _MOMENTS),
    Kind.TIME: ("TIME|TIME(2)|TIME(6)", "", "0|'01:02:03'|'-838:59:59'|'-0:00:00.25'|'1:02'|102"),
    Kind.TEXT: (
        "CHAR|CHARACTER(4)|CHAR(9)|NCHAR(4)|NATIONAL CHAR(9)|VARCHAR(4)|VARCHAR(9)|VARCHAR(70)"
        "|CHAR VARYING(300)|NVARCHAR(9)|NATIONAL CHARACTER VARYING(9)|NCHAR VARYING(9)|TINYTEXT"
        "|TEXT|TEXT(63)|TEXT(64)|TEXT(70000)|MEDIUMTEXT|LONG|LONG VARCHAR|LONGTEXT",
        _CHARSETS,
        _STRINGS,
    ),
    Kind.BYTES: (
        "BINARY|BINARY(4)|VARBINARY(4)|VARBINARY(300)|TINYBLOB|BLOB|BLOB(255)|BLOB(256)"
        "|LONG VARBINARY|LONGBLOB",
        "",
        _STRINGS,
    ),
    Kind.ENUM: ("|".join(f"ENUM({x})" for x in _LABELS.split("|")), _CHARSETS, "'a'|'b'|'A'|1|''"),
    Kind.SET: ("|".join(f"SET({x})" for x in _LABELS.split("|")), _CHARSETS, "'a'|'b,a'|''|3"),
    Kind.JSON: ("JSON", "", "NULL|('[]')"),
    Kind.GEOMETRY: ("GEOMETRY|POINT|GEOMETRYCOLLECTION", "", "NULL"),
}  # fmt: skip
_ATTRIBUTES = (
    "|" * 30 + "UNIQUE|UNIQUE KEY|KEY|COMMENT 'not null, first'|/*!80023 INVISIBLE */|INVISIBLE"
    "|/*!99999 NOT NULL */|AUTO_INCREMENT UNIQUE|/* NOT NULL */|-- NOT NULL\n|/*M! NOT NULL */"
    "|REFERENCES parent (id) ON DELETE CASCADE"
)
_OPTIONS = (
    "ENGINE = InnoDB|ENGINE MyISAM|DEFAULT CHARSET = latin1|CHARSET utf8mb4|CHARSET binary"
    "|COLLATE = utf8mb4_bin|CHARACTER SET utf8 COLLATE utf8_unicode_ci|COMMENT 'select'"
    "|AUTO_INCREMENT = 5 ROW_FORMAT = DYNAMIC|STATS_PERSISTENT = DEFAULT"
)
_NAMES = ("a", "b", "c", "d", "E", "f_2", "1st", "1e", "größe", "x y", "q`t", "first", "comment")
_INDEXES = ("i", "j", "a", "b")
_KEYS = ("fk", "FK2", "t_ibfk_1", "t_ibfk_4")
_ACTIONS = "||ON DELETE CASCADE|ON UPDATE SET NULL ON DELETE RESTRICT|ON UPDATE CASCADE"


def random_create(random):
    names = random.sample(_NAMES, random.randint(2, 5))
    elements = [random_column(random, name) for name in names] + ["n INT"]
    if random.random() < 0.5:
        elements.append(
            _one(random, "id INT PRIMARY KEY|id BIGINT, CONSTRAINT pk PRIMARY KEY (ID)")
        )
    elements += [_constraint(random, names) for _ in range(random.choice((0, 0, 1, 2)))]
    random.shuffle(elements)
    options = _one(random, _OPTIONS) if random.random() < 0.4 else ""
    return f"CREATE TABLE t ({', '.join(elements)}) {options}"


def random_alter(random, definition):
    clauses = [_clause(random, definition) for _ in range(random.choice((1, 1, 1, 2, 3)))]
    return f"ALTER TABLE t {', '.join(clauses)}"


def _clause(random, definition):
    column = random.choice(definition.columns)
    names = [column.name for column in definition.columns]
    old, new = _name(random, column.name), random.choice(_NAMES)
    place = random.choice(("", "", "FIRST", f"AFTER {_name(random, random.choice(names))}"))
    default = _one(random, _FAMILIES[column.kind][2])
    index, key = random.choice(_INDEXES), random.choice(_KEYS)
    return random.choice(
        (
            *[f"ADD {_one(random, '|COLUMN')} {random_column(random, new)} {place}"] * 6,
            *[f"MODIFY {random_column(random, column.name, column.kind)} {place}"] * 6,
            f"ADD ({random_column(random, new)}, {random_column(random, random.choice(_NAMES))})",
            f"CHANGE {old} {random_column(random, new, column.kind)} {place}",
            f"MODIFY {random_column(random, column.name)}",
            f"DROP {old}",
            f"DROP COLUMN {old}, ADD {random_column(random, column.name)}",
            f"RENAME COLUMN {old} TO {_name(random, new)}",
            f"ALTER {old} SET DEFAULT {default}",
            f"ALTER COLUMN {old} DROP DEFAULT",
            *[f"ADD {_constraint(random, names)}"] * 3,
            _one(random, f"DROP INDEX {index}|RENAME KEY {index} TO j|DROP CONSTRAINT {index}"),
            _one(random, f"DROP FOREIGN KEY {key}|DROP CONSTRAINT {key}|DROP PRIMARY KEY"),
            _one(random, _OPTIONS),
            _one(random, "FORCE|FORCE, ALGORITHM = COPY|LOCK = DEFAULT|DISABLE KEYS"),
        )
    )


def random_column(random, name, kind=None):
    types, suffixes, defaults = _FAMILIES[kind or random.choice([*_FAMILIES, Kind.TEXT])]
    attributes = [_one(random, "||NULL|NOT NULL|NOT NULL"), _one(random, _ATTRIBUTES)]
    if random.random() < 0.5:
        attributes.append(f"DEFAULT {_one(random, defaults)}")
    random.shuffle(attributes)
    if random.random() < 0.03:
        attributes = [f"AS (CONCAT(n)) {_one(random, 'STORED|VIRTUAL')}"]
    data_type = _one(random, types) + _one(random, suffixes)
    return f"{_name(random, name)} {data_type} {' '.join(attributes)}"


def _constraint(random, names):
    chosen = random.sample(names, min(len(names), random.choice((1, 1, 2))))
    parts = ", ".join(_name(random, name) + _one(random, "|||(2)| DESC") for name in chosen)
    index = random.choice(("", *_INDEXES))
    symbol = random.choice(("", "", "CONSTRAINT", f"CONSTRAINT {random.choice(_KEYS)}"))
    parent = _one(random, "parent (id)|parent (ID)|t (id)")
    return random.choice(
        (
            *[f"{symbol} UNIQUE {_one(random, '|KEY|INDEX')} {index} ({parts})"] * 3,
            *[f"{symbol} FOREIGN KEY {index} (n) REFERENCES {parent} {_one(random, _ACTIONS)}"] * 2,
            f"KEY {index} USING BTREE ({parts}) COMMENT 'unique'",
            f"{symbol} CHECK (1 < 2)",
        )
    )


def _name(random, name):
    name = name.upper() if name.isascii() and random.random() < 0.1 else name
    if name.replace("_", "").isalnum() and random.random() < 0.7:
        return name
    return "`" + name.replace("`", "``") + "`"


def _one(random, choices):
    return random.choice(choices.split("|"))
