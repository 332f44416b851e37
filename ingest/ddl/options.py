"""Reads the options of a table or a database."""

from dataclasses import dataclass, field, replace

from ingest.ddl.charsets import Declared
from ingest.ddl.reader import Reader
from ingest.ddl.session import Unreadable

# Other engines may be missing, and are then silently replaced, or do not keep rows of their own.
_ENGINES = {"innodb", "myisam", "memory", "aria", "csv"}
_ENGINE_SYNONYMS = {"heap": "memory", "innobase": "innodb", "maria": "aria"}

_IGNORED = (
    "AUTO_INCREMENT", "AUTOEXTEND_SIZE", "AVG_ROW_LENGTH", "CHECKSUM", "COMMENT", "COMPRESSION",
    "DATA DIRECTORY", "DELAY_KEY_WRITE", "ENCRYPTED", "ENCRYPTION", "ENCRYPTION_KEY_ID",
    "ENGINE_ATTRIBUTE", "INDEX DIRECTORY", "KEY_BLOCK_SIZE", "MAX_ROWS", "MIN_ROWS", "PACK_KEYS",
    "PAGE_CHECKSUM", "PAGE_COMPRESSED", "PAGE_COMPRESSION_LEVEL", "READ ONLY", "ROW_FORMAT",
    "SECONDARY_ENGINE", "SECONDARY_ENGINE_ATTRIBUTE", "STATS_AUTO_RECALC", "STATS_PERSISTENT",
    "STATS_SAMPLE_PAGES", "STORAGE", "TABLE_CHECKSUM", "TABLESPACE", "TRANSACTIONAL",
)  # fmt: skip


@dataclass
class Options:
    engine: str = ""
    text: Declared = field(default_factory=Declared)

    def read(self, reader: Reader) -> None:
        """Takes in one option."""
        reader.take("DEFAULT")
        if reader.take("CHARACTER SET", "CHAR SET", "CHARSET"):
            self.text = replace(self.text, charset=reader.setting())
        elif reader.take("COLLATE"):
            self.text = replace(self.text, collation=reader.setting())
        elif reader.take("ENGINE"):
            self.engine = known_engine(reader.setting())
        else:
            reader.expect(*_IGNORED)
            reader.take("=")
            reader.next()


def known_engine(name: str) -> str:
    engine = _ENGINE_SYNONYMS.get(name.lower(), name.lower())
    if engine not in _ENGINES:
        raise Unreadable
    return engine
