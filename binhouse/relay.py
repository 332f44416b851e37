"""Runs a source in a thread of its own, at most a bounded amount ahead of its reader."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator

from changes.messages import Message, message_bytes

_MOST_BYTES = 128 << 20
_LEAST_BYTES_COUNTED = 16 << 10
_CLOSING_SECONDS = 2


class Relay:
    def __init__(
        self,
        messages: Iterator[Message | None],
        on_read: Callable[[Message | None], None] = lambda _: None,
    ) -> None:
        self._on_read = on_read
        self._queue: deque[tuple[Message, int]] = deque()
        self._bytes = 0
        self._state = threading.Condition()
        self._closed = self._exhausted = False
        self._error: BaseException | None = None
        self._thread = threading.Thread(
            target=self._fill, args=[messages], name="read", daemon=True
        )
        self._thread.start()

    @property
    def ended(self) -> bool:
        with self._state:
            return self._exhausted and not self._queue and not self._error

    def take(self, wait: float) -> Message | None:
        """Raises what the source raised, after all that it gave before."""
        with self._state:
            self._state.wait_for(lambda: self._queue or self._exhausted, wait)
            if self._queue:
                message, size = self._queue.popleft()
                self._bytes -= size
                self._state.notify_all()
                return message
            if self._error:
                raise self._error
            return None

    def close(self, patient: bool = True) -> None:
        """A source must not be read twice at once: only a process that is ending may not wait."""
        with self._state:
            self._closed = True
            self._state.notify_all()
        self._thread.join(None if patient else _CLOSING_SECONDS)

    def _fill(self, messages: Iterator[Message | None]) -> None:
        try:
            for message in messages:
                self._on_read(message)
                with self._state:
                    if message:
                        size = max(message_bytes(message), _LEAST_BYTES_COUNTED)
                        self._queue.append((message, size))
                        self._bytes += size
                        self._state.notify_all()
                    self._state.wait_for(lambda: self._bytes < _MOST_BYTES or self._closed)
                    if self._closed:
                        break
            if isinstance(messages, Generator):
                messages.close()
        except BaseException as error:
            self._error = error
        with self._state:
            self._exhausted = True
            self._state.notify_all()
