"""What the manager shows of applications and schedules. Fields that this version does not know are left in `raw`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Literal, Self

from ._errors import ApplicationFailed

if TYPE_CHECKING:
    from ._client import Client

Json = dict[str, Any]
Stream = Literal["stdout", "stderr"]


class State(StrEnum):
    """An application's state. It equals its word, so `app.state == "succeeded"` works."""

    QUEUED = "queued"
    STARTING = "starting"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def is_final(self) -> bool:
        return self in (State.SUCCEEDED, State.FAILED, State.CANCELLED)


def _instant(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


@dataclass(frozen=True)
class Container:
    """A driver or an executor."""

    id: str
    role: str
    node: str
    state: str
    reason: str | None
    exit_code: int | None

    @classmethod
    def _read(cls, raw: Json) -> Self:
        return cls(raw["id"], raw["role"], raw["node"], raw["state"], raw.get("reason"), raw.get("exitCode"))


@dataclass(frozen=True)
class Application:
    """An application as it was at one moment. Its methods return a newer one, and leave this one as it is."""

    id: str
    name: str
    state: State
    reason: str | None
    """Why it waits, or how it ended."""
    exit_code: int | None
    queue: str = field(repr=False)
    owner: str = field(repr=False)
    submitted_at: datetime = field(repr=False)
    started_at: datetime | None = field(repr=False)
    ended_at: datetime | None = field(repr=False)
    containers: tuple[Container, ...] = field(repr=False)
    url: str = field(repr=False, compare=False)
    """The address of its web page."""
    raw: Json = field(repr=False, compare=False)
    """All that the manager said."""
    _client: Client = field(repr=False, compare=False)

    @classmethod
    def _read(cls, raw: Json, client: Client) -> Self:
        return cls(
            id=raw["id"],
            name=raw["name"],
            state=State(raw["state"]),
            reason=raw.get("reason"),
            exit_code=raw.get("exitCode"),
            queue=raw["queue"],
            owner=raw["owner"],
            submitted_at=datetime.fromisoformat(raw["submittedAt"]),
            started_at=_instant(raw.get("startedAt")),
            ended_at=_instant(raw.get("endedAt")),
            containers=tuple(map(Container._read, raw["containers"])),
            url=f"{client.url}/applications/{raw['id']}",
            raw=raw,
            _client=client,
        )

    def refresh(self) -> Application:
        """Returns it as it is now."""
        return self._client.application(self.id)

    def watch(self, timeout: float | None = None) -> Iterator[Application]:
        """Yields it as it is here and then after each change, up to its end. See `wait`."""
        return self._client._watch(self, timeout)

    def wait(self, timeout: float | None = None, *, check: bool = False) -> Application:
        """Returns it once it has ended, however long the manager is away meanwhile.

        After `timeout` seconds this raises `TimeoutError`, and the application goes on. With `check`, any end but
        success raises `ApplicationFailed`.
        """
        ended = self
        for ended in self.watch(timeout):  # noqa: B007
            pass
        if check and ended.state != State.SUCCEEDED:
            raise ApplicationFailed(ended)
        return ended

    def logs(self, *, follow: bool = False, stream: Stream = "stdout", container: str | None = None) -> Iterator[str]:
        """Yields the lines of a log, without their line ends. With `follow` it goes on until the log is complete.

        By default that is the driver's log, and if the driver ran several times, each attempt's in turn. Bytes that
        are not UTF-8 become U+FFFD.
        """
        return self._client._logs(self, follow, stream, container)

    def cancel(self) -> Application:
        """Asks for it to be stopped, which is harmless if it has ended. Use `wait` to see it end."""
        return self._client.cancel(self.id)

    def rerun(self, *, idempotency_key: str | None = None) -> Application:
        """Submits it again once it has ended, and returns the new application."""
        return self._client.rerun(self.id, idempotency_key=idempotency_key)


@dataclass(frozen=True)
class Run:
    """What became of one of a schedule's due times."""

    scheduled_at: datetime
    trigger: str
    outcome: str
    application: str | None
    """The id of its application, if it was submitted."""
    state: State | None
    reason: str | None
    """Why it has no application."""

    @classmethod
    def _read(cls, raw: Json) -> Self:
        return cls(
            scheduled_at=datetime.fromisoformat(raw["scheduledAt"]),
            trigger=raw["trigger"],
            outcome=raw["outcome"],
            application=raw.get("application"),
            state=State(raw["state"]) if raw.get("state") else None,
            reason=raw.get("reason"),
        )


@dataclass(frozen=True)
class Schedule:
    """A schedule as it was at one moment."""

    name: str
    owner: str
    cron: str
    time_zone: str
    overlap: str
    paused: bool
    next_run: datetime | None
    waiting: int
    """How many runs are due and have not been submitted yet."""
    runs: tuple[Run, ...] = field(repr=False)
    """The last 50, latest first."""
    raw: Json = field(repr=False, compare=False)
    """All that the manager said."""

    @classmethod
    def _read(cls, raw: Json) -> Self:
        return cls(
            name=raw["name"],
            owner=raw["owner"],
            cron=raw["cron"],
            time_zone=raw["timeZone"],
            overlap=raw["overlap"],
            paused=raw["paused"],
            next_run=_instant(raw.get("nextRun")),
            waiting=raw["waiting"],
            runs=tuple(map(Run._read, raw["runs"])),
            raw=raw,
        )
