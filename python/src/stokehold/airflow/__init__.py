"""Running applications from Apache Airflow. This needs the extra `stokehold[airflow]`."""

from importlib.util import find_spec

if find_spec("airflow") is None:
    raise ModuleNotFoundError("stokehold.airflow needs Airflow; install stokehold with its extra [airflow]")

from ._hook import StokeholdHook
from ._operator import ApplicationLink, StokeholdOperator
from ._trigger import StokeholdTrigger

__all__ = ["ApplicationLink", "StokeholdHook", "StokeholdOperator", "StokeholdTrigger"]
