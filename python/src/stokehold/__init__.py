"""A client for the Stokehold cluster manager.

>>> with stokehold.Client() as client:
...     ended = client.submit("job.py", args=["in", "out"], executors=(2, 8)).wait()
>>> ended.state
<State.SUCCEEDED: 'succeeded'>
"""

from ._client import Client
from ._errors import ApplicationFailed, Refused, StokeholdError, Unreachable
from ._spec import SpecOptions
from ._status import Application, Container, Run, Schedule, State
from ._version import __version__

__all__ = [
    "Application",
    "ApplicationFailed",
    "Client",
    "Container",
    "Refused",
    "Run",
    "Schedule",
    "SpecOptions",
    "State",
    "StokeholdError",
    "Unreachable",
    "__version__",
]
