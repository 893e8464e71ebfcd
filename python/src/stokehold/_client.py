"""The calls of the REST API."""

import math
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self, Unpack
from urllib.parse import quote

import httpx

from ._errors import Refused, StokeholdError
from ._logs import LogCursor, drivers
from ._managers import PATIENCE, TIMEOUT, Backoff, Managers, check_same
from ._spec import Location, Span, SpecOptions, build_spec, duration
from ._status import Application, Json, Schedule, State, Stream
from ._transport import Transport

UPLOAD_TIMEOUT = httpx.Timeout(60, connect=5, read=300)
"""The reply comes only once the manager has stored the whole file."""
LAST_LOOK = httpx.Timeout(1)


class Client:
    """A connection to a cluster. Threads may share one.

    `url` is one manager's, or several with commas between. It and `token` default to STOKE_URL and STOKE_TOKEN.
    `ca_file` names certificates to trust beside the system's. While no manager answers, a call is repeated for
    `patience` seconds, and never takes effect twice.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        ca_file: str | os.PathLike[str] | None = None,
        patience: float = PATIENCE,
    ) -> None:
        self._managers = Managers(url, token, ca_file)
        self._transport = Transport(self._managers)
        self._patience = patience

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client({self.url!r})"

    def close(self) -> None:
        """Closes its connections. Applications go on."""
        self._transport.close()

    @property
    def url(self) -> str:
        """The manager that the next call goes to."""
        return self._managers.url

    def session(self) -> Json:
        """The manager's `version`, and what it knows of this `token`."""
        return self._call("GET", "session")

    def upload(self, path: str | os.PathLike[str]) -> str:
        """Streams a file to the manager, and returns the id by which a spec can name it as an `artifact`."""
        with Path(path).open("rb") as file:
            return str(self._call("POST", "artifacts", file=file, timeout=UPLOAD_TIMEOUT)["id"])

    def submit(
        self, program: Location | None = None, *, idempotency_key: str | None = None, **options: Unpack[SpecOptions]
    ) -> Application:
        """Uploads a program and its files, and submits it. `program` may be left out if `spec` names it.

        A later call with the same `idempotency_key` returns the first call's application, even in another process.
        """
        spec = build_spec(program, options, self.upload)
        return Application._read(self._call("POST", "applications", json=spec, headers=_once(idempotency_key)), self)

    def application(self, id: str) -> Application:
        """An application by its id."""
        return Application._read(self._call("GET", f"applications/{_segment(id)}"), self)

    def applications(
        self,
        *,
        state: State | str | None = None,
        queue: str | None = None,
        owner: str | None = None,
        search: str | None = None,
    ) -> Iterator[Application]:
        """Yields applications, newest first, and fetches pages as they are needed. `search` is part of a name."""
        items = self._list("applications", _stated(state=state, queue=queue, owner=owner, search=search))
        return (Application._read(item, self) for item in items)

    def cancel(self, id: str) -> Application:
        """Asks for an application to be stopped, which is harmless if it has ended."""
        return Application._read(self._call("POST", f"applications/{_segment(id)}/cancel"), self)

    def rerun(self, id: str, *, idempotency_key: str | None = None) -> Application:
        """Submits an application that has ended again, and returns the new one."""
        path = f"applications/{_segment(id)}/rerun"
        return Application._read(self._call("POST", path, headers=_once(idempotency_key)), self)

    def put_schedule(
        self,
        schedule: str,
        program: Location | None = None,
        *,
        cron: str,
        time_zone: str | None = None,
        overlap: Literal["allow", "skip", "wait", "replace"] | None = None,
        catch_up: Span | None = None,
        paused: bool | None = None,
        **options: Unpack[SpecOptions],
    ) -> Schedule:
        """Makes a schedule, or replaces its fields and its spec. It takes the options of `submit`."""
        catch_up = None if catch_up is None else duration(catch_up)
        body = _stated(cron=cron, timeZone=time_zone, overlap=overlap, catchUp=catch_up, paused=paused)
        return self._schedule("PUT", schedule, json=body | {"spec": build_spec(program, options, self.upload)})

    def schedule(self, name: str) -> Schedule:
        """A schedule by its name."""
        return self._schedule("GET", name)

    def schedules(self) -> Iterator[Schedule]:
        """Yields schedules in the order of their names."""
        return map(Schedule._read, self._list("schedules", {}))

    def pause_schedule(self, name: str) -> Schedule:
        """Stops the firing of due times."""
        return self._schedule("POST", name, "/pause")

    def resume_schedule(self, name: str) -> Schedule:
        """Lets due times fire again. Those that passed during the pause are not made up."""
        return self._schedule("POST", name, "/resume")

    def run_schedule(self, name: str, *, idempotency_key: str | None = None) -> Schedule:
        """Adds a run that is due now. It is submitted after this returns, so read the schedule again for its id."""
        return self._schedule("POST", name, "/run", headers=_once(idempotency_key))

    def backfill_schedule(
        self, name: str, start: datetime, end: datetime, *, idempotency_key: str | None = None
    ) -> Schedule:
        """Adds a run for each past due time from `start` to `end`, both included."""
        if start.utcoffset() is None or end.utcoffset() is None:
            raise ValueError("start and end need a time zone, as in datetime(2026, 3, 1, tzinfo=UTC)")
        body = {"from": start.isoformat(), "to": end.isoformat()}
        return self._schedule("POST", name, "/backfill", json=body, headers=_once(idempotency_key))

    def delete_schedule(self, name: str) -> None:
        """Deletes a schedule. It is no error if there is none, since a try whose reply was lost may have done it."""
        try:
            self._call("DELETE", f"schedules/{_segment(name)}")
        except Refused as refusal:
            if refusal.status != httpx.codes.NOT_FOUND:
                raise

    def _call(self, method: str, path: str, **options: Any) -> Json:
        return self._transport.call(method, path, self._patience, **options)

    def _schedule(self, method: str, name: str, action: str = "", **options: Any) -> Schedule:
        return Schedule._read(self._call(method, f"schedules/{_segment(name)}{action}", **options))

    def _list(self, path: str, query: Json) -> Iterator[Json]:
        while True:
            page = self._call("GET", path, params=query)
            yield from page["items"]
            if not page.get("next"):
                return
            query = query | {"after": page["next"]}

    def _poll(self, app: Application, deadline: float = math.inf) -> Application:
        """Returns the application when it has changed, or after some seconds, however long the manager is away."""

        def ask(timeout: httpx.Timeout, **query: int) -> Application:
            raw = self._transport.call("GET", f"applications/{app.id}", 0, params=query, timeout=timeout)
            check_same(app.id, app.raw["submittedAt"], raw)
            return Application._read(raw, self)

        backoff = Backoff(math.inf)
        while (left := deadline - time.monotonic()) > 0:
            try:
                return ask(TIMEOUT if left > (TIMEOUT.read or 0) else httpx.Timeout(left), seen=app.raw["version"])
            except StokeholdError as error:
                if (left := deadline - time.monotonic()) > 0:
                    time.sleep(min(backoff.after(error), left))
        # The snapshot may be old, as when no time was given at all.
        with suppress(StokeholdError):
            app = ask(LAST_LOOK)
        if app.state.is_final:
            return app
        raise TimeoutError(f"{app.id} is still {app.state}" + (f": {app.reason}" if app.reason else ""))

    def _watch(self, app: Application, timeout: float | None) -> Iterator[Application]:
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        yield app
        while not app.state.is_final:
            seen, app = app.raw["version"], self._poll(app, deadline)
            if app.raw["version"] != seen:
                yield app

    def _logs(self, app: Application, follow: bool, stream: Stream, container: str | None) -> Iterator[str]:
        def read(container: str) -> Iterator[str]:
            cursor = LogCursor(app.id, container, stream)
            yield from self._transport.read(cursor, math.inf if follow else self._patience, follow=follow)
            yield from cursor.flush()

        if container:
            yield from read(container)
            return
        # Each driver is asked for by its id, so that a reading never resumes in the middle of another attempt's log.
        done = 0
        for now in app.watch() if follow else [app.refresh()]:
            for driver in drivers(now.raw)[done:]:
                yield from read(driver)
                done += 1


def _once(key: str | None) -> dict[str, str]:
    if key is not None and not (key and key.isascii() and key.isprintable() and key == key.strip()):
        raise ValueError(f"an idempotency key is printable ASCII with no space at its ends, and {key!r} is not")
    return {"Idempotency-Key": key or secrets.token_hex(16)}


def _stated(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _segment(name: str) -> str:
    if not isinstance(name, str) or name in ("", ".", ".."):
        raise ValueError(f"{name!r} is not a name or an id")
    return quote(name, safe="")
