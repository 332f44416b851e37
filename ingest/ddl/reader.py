"""A cursor over tokens. Whatever it is told to expect and does not find is `Unreadable`."""

from collections.abc import Iterable, Iterator
from itertools import islice

from changes.schema import Name
from ingest.ddl.charsets import decode_name
from ingest.ddl.session import Session, Unreadable
from ingest.ddl.tokens import Lexeme, Token

_END = Token(Lexeme.END)


class Reader:
    def __init__(self, tokens: Iterable[Token], session: Session, printed: bool = False) -> None:
        self.session = session
        self.printed = printed
        """The text may be the server's own rendering of a table, which loses some detail."""
        self._tokens = iter(tokens)
        self._ahead: list[Token] = []

    def over(self, tokens: Iterable[Token]) -> "Reader":
        return Reader(tokens, self.session, self.printed)

    def peek(self, distance: int = 0) -> Token:
        self._ahead += islice(self._tokens, max(0, distance + 1 - len(self._ahead)))
        return self._ahead[distance] if distance < len(self._ahead) else _END

    @property
    def done(self) -> bool:
        return self.peek().lexeme is Lexeme.END

    def next(self) -> Token:
        if self.done:
            raise Unreadable
        return self._ahead.pop(0)

    def at(self, *phrases: str) -> str:
        """The first of the phrases that comes next, or empty. A phrase is keywords and symbols."""
        for phrase in phrases:
            if all(self.peek(i).keyword == word for i, word in enumerate(phrase.split())):
                return phrase
        return ""

    def take(self, *phrases: str) -> str:
        phrase = self.at(*phrases)
        del self._ahead[: len(phrase.split())]
        return phrase

    def expect(self, *phrases: str) -> str:
        if phrase := self.take(*phrases):
            return phrase
        raise Unreadable

    def end(self) -> None:
        if not self.done:
            raise Unreadable

    def rest(self) -> list[Token]:
        tokens, self._ahead = [*self._ahead, *self._tokens], []
        return tokens

    def identifier(self) -> str:
        token = self.next()
        if token.lexeme not in (Lexeme.WORD, Lexeme.NAME):
            raise Unreadable
        return token.text

    def setting(self) -> str:
        """The name of an engine, a character set or the like, which may be given as a string."""
        self.take("=")
        if self.peek().lexeme is Lexeme.STRING:
            return decode_name(self.next().data, self.session).lower()
        return self.identifier().lower()

    def integer(self) -> int:
        token = self.next()
        if token.lexeme is not Lexeme.NUMBER or not token.text.isdigit():
            raise Unreadable
        return int(token.text)

    def database(self) -> str:
        return self.folded(self.identifier())

    def table(self, database: str | None = None) -> Name:
        database = self.session.database if database is None else database
        self.take(".")
        table = self.identifier()
        if self.take("."):
            database, table = table, self.identifier()
        if not database:
            raise Unreadable
        return Name(self.folded(database), self.folded(table))

    def folded(self, name: str) -> str:
        return self.session.server.folded(name)

    def skip_wait(self) -> None:
        """MariaDB's limit on the wait for a lock."""
        if self.take("WAIT", "NOWAIT") == "WAIT":
            self.next()

    def group(self) -> "Reader":
        """What is inside the parentheses that come next."""
        self.expect("(")
        return self.over(list(self._until(")")))

    def items(self) -> list["Reader"]:
        """The rest, cut at each comma that is outside parentheses."""
        items = []
        while not self.done:
            items.append(self.over(list(self._until(","))))
        return items

    def _until(self, closer: str) -> Iterator[Token]:
        depth = 0
        while not self.done:
            token = self.next()
            if depth == 0 and token.keyword == closer:
                return
            depth += (token.keyword == "(") - (token.keyword == ")")
            yield token
        if depth or closer == ")":
            raise Unreadable
