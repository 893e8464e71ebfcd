"""The DAGs of test_airflow.py. Each runs the program that the test names, with the gate that the run's conf names."""

import os
from datetime import timedelta
from typing import Any

from airflow.sdk import DAG

from stokehold import Client
from stokehold.airflow import StokeholdOperator


def declare(dag_id: str, operator: type[StokeholdOperator] = StokeholdOperator, **options: Any) -> DAG:
    with DAG(dag_id, schedule=None) as dag:
        operator(
            task_id="job",
            program=os.environ["GATED_PROGRAM"],
            # Each try would submit another spec, and must find the earlier application all the same.
            args=["{{ dag_run.conf['gate'] }}", "{{ ti.try_number }}"],
            name="{{ run_id }}",
            executors=0,
            retry_delay=timedelta(0),
            **options,
        )
    return dag


class DiesOnSubmitting(StokeholdOperator):
    """Its first try ends at the worst moment: the manager has the application, and Airflow has not heard of it."""

    def pre_execute(self, context: Any) -> None:
        submit = Client.submit

        def submit_and_die(*arguments: Any, **options: Any) -> None:
            submit(*arguments, **options)
            os._exit(1)

        if context["ti"].try_number == 1:
            setattr(Client, "submit", submit_and_die)  # noqa: B010


blocking = declare("blocking", retries=1)
deferring = declare("deferring", retries=1, deferrable=True)
unlucky = declare("unlucky", DiesOnSubmitting, retries=1)
blocking_timeout = declare("blocking_timeout", execution_timeout=timedelta(seconds=20))
deferring_timeout = declare("deferring_timeout", execution_timeout=timedelta(seconds=20), deferrable=True)
