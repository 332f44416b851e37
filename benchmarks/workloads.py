"""The backlogs. Each is sized to take binhouse a few seconds on two cores."""

from dataclasses import replace

from benchmarks.sysbench import Sysbench
from benchmarks.workload import Cascading, Churn, Columns, Workload

_ID: Columns = {"id": ("BIGINT NOT NULL", "n")}
_COUNTED: Columns = {**_ID, "revision": ("INT NOT NULL", "0")}
_REVISE = "revision = revision + 1"

_ORDERS: Columns = {
    **_ID,
    "customer_id": ("INT NOT NULL", "CRC32(n) % 100000"),
    "status": ("ENUM('new', 'paid', 'shipped', 'done') NOT NULL", "1 + n % 4"),
    "amount": ("DECIMAL(12, 2) NOT NULL", "CRC32(n) % 1000000 / 100"),
    "qty": ("SMALLINT UNSIGNED NOT NULL", "n % 50"),
    "weight": ("DOUBLE", "IF(n % 5 = 0, NULL, CRC32(n) / 7e7)"),
    "sku": ("CHAR(12) NOT NULL", "LEFT(SHA2(n, 224), 12)"),
    "email": ("VARCHAR(120) NOT NULL", "CONCAT('user', CRC32(n), '@example.com')"),
    "note": ("VARCHAR(255)", "IF(n % 3 = 0, NULL, CONCAT('note ', LEFT(SHA2(n, 256), 40)))"),
    "due": ("DATE", "DATE '2024-01-01' + INTERVAL n % 1000 DAY"),
    "created": (
        "DATETIME(6) NOT NULL",
        "TIMESTAMP '2024-01-01 00:00:00' + INTERVAL n * 1000123 MICROSECOND",
    ),
    "updated": ("TIMESTAMP NOT NULL", "FROM_UNIXTIME(1700000000 + n)"),
}

# MySQL orders keys by length first, and others by their letters. With one length the two agree.
_ITEM = """JSON_OBJECT('code', MD5(n + {0}), 'cost', CRC32(n + {0}) % 9000 + 25e-2,
  'gift', n % 7 = {0}, 'many', n % 9, 'size', JSON_ARRAY(n % 80, n % 60, {0}))"""
_DOCUMENT = f"""JSON_OBJECT(
  'cart', JSON_ARRAY({", ".join(_ITEM.format(item) for item in range(6))}),
  'memo', CONCAT('Say "when", then ring at the café ', n), 'paid', n % 2 = 0, 'void', NULL,
  'tags', JSON_ARRAY('web', 'spring', CONCAT('batch', n % 100)),
  'user', JSON_OBJECT('mail', CONCAT('user', CRC32(n), '@example.com'), 'rank', n % 1000))"""

_KINDS = (
    ("INT NOT NULL", "CRC32(n + {}) % 1000000"),
    ("BIGINT", "NULLIF(n % 10, 0) * n * {}"),
    ("VARCHAR(40) NOT NULL", "CONCAT('value ', CRC32(n + {}))"),
    ("DECIMAL(12, 2) NOT NULL", "CRC32(n + {}) % 1000000 / 100"),
    ("DATETIME NOT NULL", "FROM_UNIXTIME(1700000000 + n + {})"),
)
_WIDE: Columns = {
    f"c{number}": (_KINDS[number % len(_KINDS)][0], _KINDS[number % len(_KINDS)][1].format(number))
    for number in range(200 - len(_COUNTED))
}


def _prose(charset: str, sentence: str, length: int) -> tuple[str, str]:
    text = f"SUBSTRING(_utf8mb4'{sentence * 8}', 1 + CRC32(n) % {len(sentence)}, {length})"
    return f"VARCHAR(255) CHARACTER SET {charset} NOT NULL", f"CONCAT(CRC32(n), {text})"


_WESTERN = "Grüße aus Köln: the crème brûlée that señor Ibáñez ordered for 12 € is on its way. "
_CHINESE = "您的订单已经从上海仓库发出，预计三个工作日内送达，请保持电话畅通。"
_TEXTS: Columns = {
    "title_latin1": _prose("latin1", _WESTERN, 30),
    "body_latin1": _prose("latin1", _WESTERN, 150),
    "title_gbk": _prose("gbk", _CHINESE, 15),
    "body_gbk": _prose("gbk", _CHINESE, 75),
}

# Like a photograph, it does not compress. RANDOM_BYTES gives 1,024 bytes at most.
_BLOB = f"CONCAT({', '.join(['RANDOM_BYTES(1000)'] * 100)})"

ORDERS = Churn(
    changes=2_000_000,
    tables=["orders"],
    columns=_ORDERS,
    update="qty = qty + 1, amount = amount + 1, status = 'done'",
)


def _revised(table: str, changes: int, columns: Columns, transaction_rows: int) -> Churn:
    return Churn(
        changes=changes,
        tables=[table],
        columns={**_COUNTED, **columns},
        update=_REVISE,
        transaction_rows=transaction_rows,
    )


WORKLOADS: dict[str, Workload] = {
    "bulk": ORDERS,
    "single": replace(ORDERS, changes=800_000, transaction_rows=1),
    "sysbench": Sysbench(changes=500_000, tables=[f"sbtest{n + 1}" for n in range(16)]),
    "json": _revised("documents", 400_000, {"body": ("JSON NOT NULL", _DOCUMENT)}, 100),
    "wide": _revised("wide", 150_000, _WIDE, 100),
    "charsets": _revised("texts", 800_000, _TEXTS, 100),
    "blobs": _revised("files", 6_000, {"content": ("MEDIUMBLOB NOT NULL", _BLOB)}, 10),
    "compressed": replace(
        ORDERS,
        changes=1_500_000,
        transaction_rows=100,
        session="SET binlog_transaction_compression = ON;",
    ),
    "tables": replace(ORDERS, tables=[f"orders_{n}" for n in range(50)], idle_tables=949),
    "cascades": Cascading(
        changes=ORDERS.changes,
        tables=ORDERS.tables,
        columns={**_ORDERS, "customer_id": ("BIGINT NOT NULL", "n - n % 10")},
        update="id = id + 1",
        key="PRIMARY KEY (id), FOREIGN KEY (customer_id) REFERENCES parents (id)"
        " ON DELETE CASCADE ON UPDATE CASCADE",
    ),
    "text-key": replace(ORDERS, key="PRIMARY KEY (sku, id), KEY (id)"),
    "keyless": replace(ORDERS, key="KEY (id)"),
    "minimal": replace(ORDERS, session="SET binlog_row_image = MINIMAL;"),
}
