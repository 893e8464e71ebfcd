"""What the client raises."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._status import Application


class StokeholdError(Exception):
    """The base of this package's errors."""


class Refused(StokeholdError):
    """The manager said no. `message` is its reason, and `field` names the part of the request at fault, if one is.

    If an idempotency key was used for another request, `application` is the id of what that request submitted.
    """

    def __init__(self, status: int, message: str, field: str | None = None, application: str | None = None) -> None:
        super().__init__(status, message, field, application)
        self.status = status
        self.message = message
        self.field = field
        self.application = application

    def __str__(self) -> str:
        return self.message


class Unreachable(StokeholdError):
    """No whole answer came from a manager, so the request may or may not have taken effect."""

    def __init__(self, message: str, may_pass: bool = True) -> None:
        super().__init__(message)
        self.may_pass = may_pass


class ApplicationFailed(StokeholdError):
    """An application that had to succeed has failed or was cancelled."""

    def __init__(self, application: Application) -> None:
        super().__init__(application)
        self.application = application

    def __str__(self) -> str:
        app = self.application
        return f"{app.id} was cancelled" if app.state == "cancelled" else f"{app.id} failed: {app.reason}"
