"""What Airflow learns of this package. It asks while it is still being imported, so this imports none of it."""

from typing import Any

from ._version import __version__


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "stokehold",
        "name": "Stokehold",
        "description": "Runs applications on a Stokehold cluster.",
        "versions": [__version__],
        "connection-types": [
            {
                "connection-type": "stokehold",
                "hook-class-name": "stokehold.airflow.StokeholdHook",
                "hook-name": "Stokehold",
                "ui-field-behaviour": {
                    "hidden-fields": ["login", "port", "schema"],
                    "relabeling": {"host": "URL", "password": "Token"},
                    "placeholders": {"host": "https://stokehold.example.com:7337"},
                },
            }
        ],
        "extra-links": ["stokehold.airflow.ApplicationLink"],
    }
