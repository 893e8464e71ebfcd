"""Finding a cluster through an Airflow connection."""

from functools import cached_property
from typing import Any

from airflow.sdk import BaseHook, Connection
from asgiref.sync import sync_to_async

from .._client import Client
from .._errors import StokeholdError
from .._managers import PATIENCE, Managers
from .._status import Application
from .._transport import AsyncTransport


class StokeholdHook(BaseHook):
    """Makes clients from a connection of the type `stokehold`.

    Its host is the manager's URL, or several with commas between, and its password is the token. Its extra may hold
    `ca_file`, and `page_url` if browsers reach the manager by another URL.
    """

    conn_name_attr = "conn_id"
    default_conn_name = "stokehold_default"
    conn_type = "stokehold"
    hook_name = "Stokehold"

    def __init__(self, conn_id: str = default_conn_name) -> None:
        super().__init__()
        self.conn_id = conn_id

    @cached_property
    def _connection(self) -> Connection:
        return self.get_connection(self.conn_id)

    def get_conn(self, patience: float = PATIENCE) -> Client:
        """Returns a new client, which the caller closes."""
        return Client(**_settings(self._connection), patience=patience)

    def page_of(self, application: Application) -> str:
        """The address of an application's page, for browsers."""
        base = self._connection.extra_dejson.get("page_url")
        return f"{base.rstrip('/')}/applications/{application.id}" if base else application.url

    def test_connection(self) -> tuple[bool, str]:
        try:
            with self.get_conn(patience=0) as client:
                return True, f"Stokehold {client.session()['version']} accepts the token"
        except (StokeholdError, ValueError) as error:
            return False, str(error)

    async def _async_transport(self) -> AsyncTransport:
        # `aget_connection` does not find the database's connections under `airflow dags test`.
        connection = await sync_to_async(self.get_connection)(self.conn_id)
        return AsyncTransport(Managers(**_settings(connection)))


def _settings(connection: Connection) -> dict[str, Any]:
    """A connection never falls back on the worker's STOKE_TOKEN, which may be for another cluster."""
    if not connection.host or not connection.password:
        problem = "needs the manager's URL as its host, and a token as its password"
        raise ValueError(f"the connection {connection.conn_id} {problem}")
    url = connection.host if "://" in connection.host else f"{connection.schema or 'http'}://{connection.host}"
    return {
        "url": f"{url.rstrip('/')}:{connection.port}" if connection.port else url,
        "token": connection.password,
        "ca_file": connection.extra_dejson.get("ca_file"),
    }
