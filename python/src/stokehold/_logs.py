"""Reading a log across broken connections. This touches no socket, so that both transports share it."""

import codecs
import secrets

import httpx

from ._status import Json, Stream

END_HEADER = "Stokehold-End"
LONGEST_LINE = 1 << 20


class LogCursor:
    """A place in one container's log. It turns the pieces of successive replies into lines."""

    def __init__(self, application: str, container: str, stream: Stream) -> None:
        self.path = f"applications/{application}/logs"
        self.container = container
        self.stream = stream
        self._offset = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._line = ""
        self._mark = b""
        self._held = b""

    def request(self, follow: bool) -> Json:
        """The options of a request for the rest of the log."""
        query = {"container": self.container, "stream": self.stream, "offset": self._offset, "follow": follow}
        return {"params": query, "headers": {END_HEADER: secrets.token_hex(16)}}

    def begin(self, reply: httpx.Response) -> None:
        """A proxy can make a reply that was cut look complete, so a complete one ends with a mark."""
        word = reply.headers.get(END_HEADER)
        self._mark, self._held = b"\0" + word.encode() if word else b"", b""

    def feed(self, piece: bytes) -> list[str]:
        """Returns the lines that `piece` completes. What may be the start of the mark is held back."""
        piece = self._held + piece
        start = piece.rfind(b"\0")
        is_doubtful = start >= 0 and self._mark.startswith(piece[start:])
        piece, self._held = (piece[:start], piece[start:]) if is_doubtful else (piece, b"")
        self._offset += len(piece)
        *lines, rest = (self._line + self._decoder.decode(piece)).split("\n")
        *full, self._line = _parts(rest)
        return [part for line in lines for part in _parts(line.removesuffix("\r"))] + full

    def end(self) -> None:
        if self._held != self._mark:
            raise httpx.ReadError("its answer was cut off")

    def flush(self) -> list[str]:
        """Returns the last line if it has no line end."""
        line, self._line = self._line + self._decoder.decode(b"", final=True), ""
        return [line] if line else []


def _parts(line: str) -> list[str]:
    return [line[start : start + LONGEST_LINE] for start in range(0, len(line) or 1, LONGEST_LINE)]


def drivers(application: Json) -> list[str]:
    """The ids of the drivers so far, one for each attempt."""
    return [container["id"] for container in application["containers"] if container["role"] == "driver"]
