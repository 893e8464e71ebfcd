"""Waiting for an application in the triggerer, so that the task holds no worker."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance
from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async

from .._errors import StokeholdError
from .._managers import PATIENCE, check_same
from .._status import Json, State
from ._hook import StokeholdHook
from ._task_log import TaskLog

EARLIEST_EVENT = 3
"""Seconds. Airflow's scheduler fails a task that resumes before it has seen the deferring worker leave."""

_cancellations: set[asyncio.Task[None]] = set()
"""The event loop holds its tasks only weakly."""


class StokeholdTrigger(BaseTrigger):
    """Copies an application's output to the task's log, and fires when it has ended.

    `submitted_at` is the manager's own text. It tells the application from a later one with the same id.
    """

    def __init__(self, conn_id: str, application: str, submitted_at: str, stream_logs: bool = True) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.conn_id = conn_id
        self.application = application
        self.submitted_at = submitted_at
        self.stream_logs = stream_logs

    def serialize(self) -> tuple[str, dict[str, Any]]:
        fields = ("conn_id", "application", "submitted_at", "stream_logs")
        return "stokehold.airflow.StokeholdTrigger", {name: getattr(self, name) for name in fields}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        task_log = TaskLog(self.log, self.stream_logs)
        earliest = time.monotonic() + EARLIEST_EVENT
        query: Json = {}
        async with aclosing(await StokeholdHook(self.conn_id)._async_transport()) as transport:
            while True:
                app = await transport.call("GET", f"applications/{self.application}", math.inf, params=query)
                check_same(self.application, self.submitted_at, app)
                for cursor in task_log.catch_up(app):
                    async for line in transport.read(cursor, math.inf):
                        task_log.write(cursor, line)
                if State(app["state"]).is_final:
                    break
                query = {"seen": app["version"]}
        await asyncio.sleep(max(0, earliest - time.monotonic()))
        yield TriggerEvent({"application": self.application, "state": app["state"]})  # type: ignore[no-untyped-call]

    async def on_kill(self) -> None:
        """Airflow calls this when the task is cleared or marked, and not when the triggerer stops."""
        # Airflow interrupts this method within about a second, so the work is a task that outlives it.
        cancellation = asyncio.create_task(self._cancel())
        _cancellations.add(cancellation)
        cancellation.add_done_callback(_cancellations.discard)
        await asyncio.shield(cancellation)

    async def _cancel(self) -> None:
        if await self._is_still_deferred():
            return
        path = f"applications/{self.application}"
        try:
            async with aclosing(await StokeholdHook(self.conn_id)._async_transport()) as transport:
                check_same(self.application, self.submitted_at, await transport.call("GET", path, PATIENCE))
                await transport.call("POST", f"{path}/cancel", PATIENCE)
        except StokeholdError as error:
            self.log.error("Cannot cancel %s, which may still run: %s", self.application, error)
        else:
            self.log.info("Cancelled %s", self.application)

    async def _is_still_deferred(self) -> bool:
        """A triggerer that stalled, and whose trigger went to another meanwhile, is also told to kill it."""
        if (task := self.task_instance) is None:
            return False
        try:
            states = await sync_to_async(RuntimeTaskInstance.get_task_states)(
                dag_id=task.dag_id, task_ids=[task.task_id], run_ids=[task.run_id], map_index=task.map_index
            )
        except Exception:
            self.log.exception("Cannot read the task's state, and so taking it to be killed")
            return False
        return "deferred" in states.get(task.run_id, {}).values()
