"""Requests that are repeated until a manager answers. Each must be safe to repeat."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from typing import IO, Any

import httpx

from ._errors import StokeholdError
from ._logs import LogCursor
from ._managers import Backoff, Managers, body_of, is_answer
from ._status import Json


class Transport:
    def __init__(self, managers: Managers) -> None:
        self._managers = managers
        self._http = httpx.Client(**managers.http_options())

    def close(self) -> None:
        self._http.close()

    def call(self, method: str, path: str, patience: float, *, file: IO[bytes] | None = None, **options: Any) -> Json:
        backoff = Backoff(patience)
        while True:
            if file:
                file.seek(0)
            try:
                with self._managers.attempt() as api:
                    return body_of(self._http.request(method, f"{api}/{path}", content=file, **options))
            except StokeholdError as error:
                time.sleep(backoff.after(error))

    def read(self, cursor: LogCursor, patience: float, *, follow: bool = False) -> Iterator[str]:
        backoff = Backoff(patience)
        while True:
            try:
                with (
                    self._managers.attempt() as api,
                    self._http.stream("GET", f"{api}/{cursor.path}", **cursor.request(follow)) as reply,
                ):
                    if not is_answer(reply):
                        reply.read()
                        body_of(reply)
                    cursor.begin(reply)
                    try:
                        for piece in reply.iter_bytes():
                            backoff.reset()
                            yield from cursor.feed(piece)
                    except httpx.ReadTimeout:
                        if follow:
                            continue  # A new request tells a quiet program from a frozen manager.
                        raise
                    return cursor.end()
            except StokeholdError as error:
                time.sleep(backoff.after(error))


class AsyncTransport:
    """For Airflow's triggerer, where one event loop watches many applications."""

    def __init__(self, managers: Managers) -> None:
        self._managers = managers
        self._http = httpx.AsyncClient(**managers.http_options())

    async def aclose(self) -> None:
        await self._http.aclose()

    async def call(self, method: str, path: str, patience: float, **options: Any) -> Json:
        backoff = Backoff(patience)
        while True:
            try:
                with self._managers.attempt() as api:
                    return body_of(await self._http.request(method, f"{api}/{path}", **options))
            except StokeholdError as error:
                await asyncio.sleep(backoff.after(error))

    async def read(self, cursor: LogCursor, patience: float) -> AsyncIterator[str]:
        backoff = Backoff(patience)
        while True:
            try:
                with self._managers.attempt() as api:
                    async with self._http.stream("GET", f"{api}/{cursor.path}", **cursor.request(False)) as reply:
                        if not is_answer(reply):
                            await reply.aread()
                            body_of(reply)
                        cursor.begin(reply)
                        async for piece in reply.aiter_bytes():
                            backoff.reset()
                            for line in cursor.feed(piece):
                                yield line
                                await asyncio.sleep(0)  # A long log must not hold up the other triggers.
                        cursor.end()
                        return
            except StokeholdError as error:
                await asyncio.sleep(backoff.after(error))
