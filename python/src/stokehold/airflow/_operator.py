"""A task that runs one application.

Before it submits, the task writes a claim with an idempotency key into Airflow's task state store, which outlasts a
try. Afterwards it adds the application's id. So wherever a worker dies, the next try finds what it had submitted.
"""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import cached_property
from http import HTTPStatus
from math import inf
from typing import TYPE_CHECKING, Any, cast

from airflow.sdk import BaseOperator, BaseOperatorLink, Context, conf
from airflow.sdk.execution_time.xcom import XCom

from .._client import Client
from .._errors import Refused, StokeholdError
from .._managers import check_same
from .._spec import Executors, Location, Text
from .._status import Application, Json, State
from ._hook import StokeholdHook
from ._task_log import TaskLog
from ._trigger import StokeholdTrigger

if TYPE_CHECKING:
    from airflow.sdk.types import TaskInstanceKey

CLAIM = "stokehold_claim"
DEFERRABLE = conf.getboolean("operators", "default_deferrable", fallback=False)
KILL_PATIENCE = 4
"""Airflow sends SIGKILL five seconds after SIGTERM."""


class ApplicationLink(BaseOperatorLink):
    """The button that leads from a task to its application's page."""

    @property
    def name(self) -> str:
        return "Stokehold"

    def get_link(self, operator: BaseOperator, *, ti_key: "TaskInstanceKey") -> str:
        return str(XCom.get_value(ti_key=ti_key, key=self.xcom_key) or "")


@dataclass
class Claim:
    idempotency_key: str
    max_tries: int
    """Airflow raises this when a task is cleared, and not when it is retried."""
    application: str | None = None
    submitted_at: str = ""

    @classmethod
    def load(cls, context: Context) -> "Claim | None":
        stored = context["task_state_store"].get(CLAIM)
        return cls(**cast(Json, stored)) if stored else None

    def store(self, context: Context) -> None:
        context["task_state_store"].set(CLAIM, asdict(self))

    def find(self, client: Client) -> Application | None:
        """Returns `None` if the manager no longer has it."""
        if self.application is None:
            return None
        try:
            app = client.application(self.application)
            check_same(app.id, self.submitted_at, app.raw)
        except Refused as refusal:
            if refusal.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
                return None
            raise
        return app


class StokeholdOperator(BaseOperator):
    """Submits a program, copies its output to the task's log, and succeeds if it does. Returns the application's id.

    :param program: A file on the worker, or a URL that the containers fetch.
    :param name: The application's name, by default `DAG.TASK`.
    :param cluster_queue: Stokehold's queue. `queue` is Airflow's.
    :param spec: Any fields of the spec, as the REST API names them. The other parameters override it.
    :param deferrable: Whether to wait in the triggerer, and free the worker.
    :param stream_logs: Whether to copy the driver's output.

    `args`, `executors`, `env`, `conf` and `files` are those of `Client.submit`.
    """

    template_fields: Sequence[str] = (
        "program", "args", "executors", "name", "cluster_queue", "env", "conf", "files", "spec", "conn_id",
    )  # fmt: skip
    template_fields_renderers = {"env": "json", "conf": "json", "spec": "json"}  # noqa: RUF012
    operator_extra_links = (ApplicationLink(),)

    def __init__(
        self,
        *,
        program: Location | None = None,
        args: Sequence[Text] | None = None,
        executors: Executors | None = None,
        name: str | None = None,
        cluster_queue: str | None = None,
        env: Mapping[str, Text] | None = None,
        conf: Mapping[str, str | int | float | bool] | None = None,
        files: Sequence[Location] | None = None,
        spec: Mapping[str, Any] | None = None,
        conn_id: str = StokeholdHook.default_conn_name,
        deferrable: bool = DEFERRABLE,
        stream_logs: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.program = program
        self.args = args
        self.executors = executors
        self.name = name
        self.cluster_queue = cluster_queue
        self.env = env
        self.conf = conf
        self.files = files
        self.spec = spec
        self.conn_id = conn_id
        self.deferrable = deferrable
        self.stream_logs = stream_logs
        self._application: Application | None = None
        self._is_killed = False

    @cached_property
    def hook(self) -> StokeholdHook:
        return StokeholdHook(self.conn_id)

    def execute(self, context: Context) -> str:
        with self.hook.get_conn() as client:
            app = self._application = self._find_or_submit(client, context)
            if self._is_killed:
                app.cancel()
            page = self.hook.page_of(app)
            self.log.info("The application is %s: %s", app.id, page)
            context["ti"].xcom_push(ApplicationLink().xcom_key, page)
            context["ti"].xcom_push("application_id", app.id)
            if self.deferrable and not app.state.is_final:
                self._defer(app, context)
            return self._follow(client, app).wait(check=True).id

    def execute_complete(self, context: Context, event: Json) -> str:
        """The claim names the application. Just after a clear, the event may come from the earlier try's trigger."""
        claim = Claim.load(context)
        with self.hook.get_conn() as client:
            app = client.application((claim and claim.application) or event["application"])
            if not app.state.is_final:
                self._defer(app, context)
            return app.wait(check=True).id

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context) -> Any:
        """Airflow does not tell a trigger that its time ran out. It resumes the task only to fail it, here."""
        try:
            return super().resume_execution(next_method, next_kwargs, context)
        except Exception:
            claim = Claim.load(context)
            with self.hook.get_conn() as client:
                if claim and (app := claim.find(client)) and not app.state.is_final:
                    self.log.info("Cancelling %s", app.id)
                    app.cancel()
            raise

    def on_kill(self) -> None:
        """This may run in a signal handler, in the middle of a call, so it uses a client of its own."""
        self._is_killed = True
        if self._application is None:
            return
        try:
            with self.hook.get_conn(KILL_PATIENCE) as client:
                client.cancel(self._application.id)
        except StokeholdError as error:
            self.log.error("Cannot cancel %s, which may still run: %s", self._application.id, error)
        else:
            self.log.info("Cancelled %s", self._application.id)

    def _find_or_submit(self, client: Client, context: Context) -> Application:
        max_tries = context["ti"].max_tries
        if claim := Claim.load(context):
            if claim.application is None:
                # The earlier try died before it heard whether its submission had arrived. Ours counts as that one.
                claim.max_tries = max_tries
                earlier: Application | None = self._submit(client, claim, context)
            else:
                earlier = claim.find(client)
            if earlier and (adopted := self._adopt(earlier, was_cleared=claim.max_tries != max_tries)):
                return adopted
        claim = Claim(f"airflow-{secrets.token_hex(16)}", max_tries)
        claim.store(context)
        return self._submit(client, claim, context)

    def _adopt(self, app: Application, was_cleared: bool) -> Application | None:
        """Returns an earlier try's application if it stands for this try too. Otherwise it has ended on return."""
        if was_cleared:
            app = app.cancel()
        if not app.state.is_final and (was_cleared or (app.raw.get("reasonDetail") or {}).get("code") == "ending"):
            self.log.info("Waiting for %s of an earlier try to stop", app.id)
            app = app.wait()
        if was_cleared or app.state in (State.FAILED, State.CANCELLED):
            return None
        self.log.info("Found %s of an earlier try, which is %s", app.id, app.state)
        return app

    def _submit(self, client: Client, claim: Claim, context: Context) -> Application:
        try:
            app = client.submit(
                self.program,
                idempotency_key=claim.idempotency_key,
                args=self.args,
                executors=self.executors,
                name=self.name or (self.spec or {}).get("name") or f"{self.dag_id}.{self.task_id}",
                queue=self.cluster_queue,
                env=self.env,
                conf=self.conf,
                files=self.files,
                spec=self.spec,
            )
        except Refused as refusal:
            # The key was used with another spec, as when a template holds the try's number.
            if refusal.application is None:
                raise
            app = client.application(refusal.application)
        claim.application, claim.submitted_at = app.id, app.raw["submittedAt"]
        claim.store(context)
        return app

    def _follow(self, client: Client, app: Application) -> Application:
        task_log = TaskLog(self.log, self.stream_logs)
        while True:
            for cursor in task_log.catch_up(app.raw):
                for line in client._transport.read(cursor, inf):
                    task_log.write(cursor, line)
            if app.state.is_final:
                return app
            app = client._poll(app)

    def _defer(self, app: Application, context: Context) -> None:
        left = self.execution_timeout and self.execution_timeout - (datetime.now(UTC) - context["ti"].start_date)
        trigger = StokeholdTrigger(self.conn_id, app.id, app.raw["submittedAt"], self.stream_logs)
        self.defer(trigger=trigger, method_name="execute_complete", timeout=left)
