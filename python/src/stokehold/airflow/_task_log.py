"""What a task's log shows of its application, whether a worker or a triggerer watches it."""

from collections.abc import Iterator
from typing import Any, get_args

from .._logs import LogCursor, drivers
from .._status import Json, Stream


class TaskLog:
    def __init__(self, log: Any, stream_logs: bool) -> None:
        self._log = log
        self._stream_logs = stream_logs
        self._status = ""
        self._cursors: dict[str, list[LogCursor]] = {}

    def catch_up(self, application: Json) -> Iterator[LogCursor]:
        """Yields each log that may have grown, for the caller to read into `write`. Then notes any change of state."""
        ended = {container["id"] for container in application["containers"] if container.get("endedAt")}
        for driver in drivers(application) if self._stream_logs else ():
            fresh = [LogCursor(application["id"], driver, stream) for stream in get_args(Stream)]
            for cursor in self._cursors.setdefault(driver, fresh):
                yield cursor
                for line in cursor.flush() if driver in ended else ():
                    self.write(cursor, line)
        status = "; ".join(filter(None, [application["state"], application.get("reason")]))
        if status != self._status:
            self._status = status
            self._log.info("%s: %s", application["id"], status)

    def write(self, cursor: LogCursor, line: str) -> None:
        self._log.info("[%s] %s", cursor.stream, line)
