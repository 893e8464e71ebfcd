"""Turning keyword arguments into a spec. The manager judges the values, so that its rules are written only once."""

import base64
import copy
import os
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, TypedDict
from urllib.parse import urlsplit

from ._status import Json

Location = str | os.PathLike[str]
"""A local file, or a URL that the containers fetch."""
Text = str | bytes | int | float | os.PathLike[str]
Executors = int | tuple[int, int | None] | str
Span = timedelta | float | str
"""A length of time. A number counts seconds, and text has a unit, as in `"2h"`."""


class SpecOptions(TypedDict, total=False):
    """The options of `stoke submit`. One that is `None` counts as not given."""

    args: Sequence[Text] | None
    executors: Executors | None
    """An exact number, `(min, max)` where `max` may be `None`, or text such as `"2..8"`."""
    name: str | None
    queue: str | None
    priority: int | None
    env: Mapping[str, Text] | None
    conf: Mapping[str, str | int | float | bool] | None
    labels: Mapping[str, str] | None
    files: Sequence[Location] | None
    driver_cpu: float | str | None
    driver_memory: int | str | None
    driver_disk: int | str | None
    executor_cpu: float | str | None
    executor_memory: int | str | None
    executor_disk: int | str | None
    runtime: Literal["native", "jar", "spark"] | None
    main_class: str | None
    image: str | None
    max_attempts: int | None
    rerun_if_lost: bool | None
    timeout: Span | None
    webhook: str | None
    spec: Mapping[str, Any] | None
    """Any fields of the spec, as the REST API names them. The other options override it."""


def build_spec(program: Location | None, options: SpecOptions, upload: Callable[[Path], str]) -> Json:
    """Finds the faults that it can before it uploads anything."""
    if unknown := sorted(options.keys() - SpecOptions.__optional_keys__):
        raise TypeError(f"there is no option {unknown[0]!r}; other fields of the spec go in spec={{…}}")
    given: Json = {name: value for name, value in options.items() if value is not None}
    for name in ("args", "files"):
        if isinstance(given.get(name), str | bytes | os.PathLike):
            raise TypeError(f"{name} must be a list, as in {name}=[{given[name]!r}]")
    for name in ("env", "conf", "labels", "spec"):
        if not isinstance(given.get(name, {}), Mapping):
            raise TypeError(f"{name} must be a dict, and {given[name]!r} is not")
    spec = copy.deepcopy(dict(given.pop("spec", {})))
    files = [_find(file) for file in given.pop("files", ())]
    source = None if program is None else _find(program)
    for name, value in given.items():
        _set(spec, name, value)

    if isinstance(source, Path):
        spec.pop("url", None)
        spec.setdefault("fileName", source.name)
        spec["artifact"] = upload(source)
    elif source is not None:
        spec.pop("artifact", None)
        spec["url"] = source
    for file in files:
        if isinstance(file, Path):
            entry = {"name": file.name, "artifact": upload(file)}
        else:
            entry = {"name": urlsplit(file).path.rpartition("/")[2], "url": file}
        spec["files"] = [*spec.get("files", ()), entry]
    return spec


def duration(span: Span) -> str:
    span = timedelta(seconds=span) if isinstance(span, int | float) else span
    return span if isinstance(span, str) else f"{span // timedelta(milliseconds=1)}ms"


def _set(spec: Json, option: str, value: Any) -> None:
    match option.split("_"):
        case ["args"]:
            spec["args"] = [_text(arg) for arg in value]
        case ["env"]:
            spec["env"] = {**spec.get("env", {}), **{name: _text(text) for name, text in value.items()}}
        case ["conf" | "labels"]:
            spec[option] = {**spec.get(option, {}), **{name: _setting(text) for name, text in value.items()}}
        case ["executors"]:
            spec["executors"] = _range(value)
        case ["timeout"]:
            spec["timeout"] = duration(value)
        case ["driver" | "executor" as role, resource]:
            spec.setdefault(role, {})[resource] = value
        case [first, *rest]:
            spec[first + "".join(map(str.title, rest))] = value


def _find(location: Location) -> Path | str:
    if isinstance(location, str) and "://" in location:
        return location
    path = Path(location)
    path.stat()
    if not path.is_file():
        raise ValueError(f"{path} is not a file")
    return path


def _text(value: Text) -> str | Json:
    if not isinstance(value, str | bytes | int | float | os.PathLike):
        raise TypeError(f"an argument or a variable must be text, bytes, a number or a path, and {value!r} is not")
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    encoded = value if isinstance(value, bytes) else str(value).encode(errors="surrogateescape")
    try:
        return encoded.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(encoded).decode()}


def _setting(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _range(executors: Executors) -> Json:
    match executors.split("..") if isinstance(executors, str) else executors:
        case int(count):
            return {"min": count, "max": count}
        case [str(count)] if count.isdecimal():
            return _range(int(count))
        case [str(least), str(most)] if (least + most).isdecimal():
            return {"min": int(least) if least else None, "max": int(most) if most else None}
        case [int(at_least), int() | None as at_most]:
            return {"min": at_least, "max": at_most}
    raise ValueError(f'executors must be a number, (min, max) or text such as "2..8", and {executors!r} is not')
