"""Which manager to ask, what its reply means, and when to try again. Both transports follow these rules."""

import logging
import os
import random
import re
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager

import httpx

from ._errors import Refused, StokeholdError, Unreachable
from ._status import Json
from ._version import __version__

PATIENCE = 90.0
"""Long enough for Kubernetes to start the manager on another node."""
TIMEOUT = httpx.Timeout(20, connect=5)
"""Longer than the manager holds any long poll."""
PROTOCOL_HEADER = "Stokehold-Protocol"

log = logging.getLogger("stokehold")


class Managers:
    """The URLs of a cluster's managers. Any of them will do, so a client stays with one until that fails."""

    def __init__(self, url: str | None, token: str | None, ca_file: str | os.PathLike[str] | None) -> None:
        url = os.environ.get("STOKE_URL") if url is None else url
        token = (os.environ.get("STOKE_TOKEN", "") if token is None else token).strip()
        if not url:
            raise ValueError("no manager is named: set STOKE_URL or give url (`stoke local` starts one)")
        if not token:
            raise ValueError("no token is given: set STOKE_TOKEN or give token")
        if not re.fullmatch("[!-~]+", token):
            raise ValueError("the token holds a space or a character that is not ASCII")
        self._urls = _split(url)
        self._token = token
        self._ca_file = ca_file
        self.url = self._urls[0]

    def http_options(self) -> Json:
        is_secure = self.url.startswith("https:")
        return {
            "headers": {
                "Authorization": f"Bearer {self._token}",
                "User-Agent": f"stokehold/{__version__}",
                PROTOCOL_HEADER: "1",
            },
            "timeout": TIMEOUT,
            # Plain HTTP stays inside the cluster: no proxy should see its tokens, and it needs no roots.
            "trust_env": is_secure,
            "verify": self._roots() if is_secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        }

    def _roots(self) -> ssl.SSLContext:
        """OpenSSL's defaults are the system's roots, or those in SSL_CERT_FILE and SSL_CERT_DIR."""
        own = self._ca_file or os.environ.get("STOKE_CA_FILE")
        context = ssl.create_default_context()
        if own:
            try:
                context.load_verify_locations(own)
            except OSError as error:
                raise ValueError(f"cannot read certificates from {os.fspath(own)}: {error}") from error
        return context

    @contextmanager
    def attempt(self) -> Iterator[str]:
        """Gives the API's address for one request. If that manager fails, the next request goes to the next."""
        url = self.url
        try:
            try:
                yield f"{url}/api/v1"
            except httpx.RequestError as error:
                cause = str(error) or type(error).__name__
                if "CERTIFICATE_VERIFY_FAILED" in cause:
                    advice = "name its authority's certificate in ca_file or SSL_CERT_FILE"
                    raise Unreachable(f"cannot trust {url}: {cause}; {advice}", may_pass=False) from error
                raise Unreachable(f"cannot reach {url}: {cause}") from error
        except StokeholdError as error:
            if may_pass(error) and self.url == url:
                self.url = self._urls[(self._urls.index(url) + 1) % len(self._urls)]
            raise


def _split(text: str) -> list[str]:
    parts: list[str] = []
    for part in filter(None, map(str.strip, text.split(","))):
        if parts and ":" not in part and parts[-1].count("/") > 2:
            parts[-1] += f",{part}"  # A path may have a comma of its own.
        else:
            parts.append(part)
    urls = list(dict.fromkeys(map(_normal, parts or [text])))
    if len({url.startswith("https:") for url in urls}) > 1:
        raise ValueError("the managers' URLs must be all http or all https")
    return urls


def _normal(text: str) -> str:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError(f"{text!r} is not a URL such as http://127.0.0.1:7337")
    return str(url).rstrip("/")


def is_answer(reply: httpx.Response) -> bool:
    """Whether a manager sent it, and said yes."""
    return reply.is_success and PROTOCOL_HEADER in reply.headers


def body_of(reply: httpx.Response) -> Json:
    """The JSON of a reply that has been read, or the error that it stands for."""
    said = f"{reply.url.copy_with(query=None)} answered {reply.status_code}, but not as a Stokehold manager does"
    if PROTOCOL_HEADER not in reply.headers:
        if reply.status_code == httpx.codes.REQUEST_ENTITY_TOO_LARGE:
            advice = "raise the proxy's limit on uploads, which in nginx is client_max_body_size"
            raise Unreachable(f"{said} ({advice})", may_pass=False)
        raise Unreachable(f"{said} (it has no {PROTOCOL_HEADER} header)")
    if reply.status_code == httpx.codes.NO_CONTENT:
        return {}
    try:
        body = dict(reply.json())
    except (ValueError, TypeError) as error:
        raise Unreachable(f"{said} ({error})") from error
    if not reply.is_success:
        application = reply.headers.get("location", "").rpartition("/")[2] or None
        raise Refused(reply.status_code, body.get("message", reply.reason_phrase), body.get("field"), application)
    return body


def may_pass(error: StokeholdError) -> bool:
    """Whether a restart or a failover would mend it. A full queue (429) or disk (507) does not pass that soon."""
    if isinstance(error, Refused):
        return error.status >= 500 and error.status != httpx.codes.INSUFFICIENT_STORAGE
    return isinstance(error, Unreachable) and error.may_pass


class Backoff:
    """The pauses between tries. They double up to a second, and chance spreads out callers who failed together."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self.reset()

    def reset(self) -> None:
        self._failing_since: float | None = None
        self._pause = 0.02

    def after(self, error: StokeholdError) -> float:
        """Returns the seconds to pause for, or raises `error` if there is to be no further try."""
        now = time.monotonic()
        since = now if self._failing_since is None else self._failing_since
        if not may_pass(error) or now - since >= self._patience:
            raise error
        if self._failing_since is None:
            log.warning("%s; still trying", error)
        self._failing_since, self._pause = since, min(2 * self._pause, 1)
        return self._pause * random.uniform(0.5, 1)


def check_same(application: str, submitted_at: str, now: Json) -> None:
    """Ids start again in a new store, so an id alone does not tell that an application is the one we mean."""
    if now["submittedAt"] != submitted_at:
        raise Refused(410, f"{application} now names another application: the manager was restored or replaced")
