"""The client against a real manager."""

import subprocess
import sys
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import httpx
import pytest
import trustme

import stokehold
from harness import GATED, PATIENCE, STOKE, TOKEN, Cluster, Proxy, Spoiler, free_port, script, until
from stokehold import ApplicationFailed, Client, Refused, State, Unreachable
from stokehold._logs import END_HEADER, LONGEST_LINE, LogCursor


def first(times: int, request: str, spoil: Callable[[httpx.Response], httpx.Response | None]) -> Spoiler:
    """Spoils the replies to the first few requests that start like this."""
    left = iter(range(times))
    return lambda line, reply: spoil(reply) if line.startswith(request) and next(left, None) is not None else reply


def test_a_program_gets_its_arguments_variables_and_files(cluster: Cluster, tmp_path: Path) -> None:
    (tmp_path / "data.txt").write_text("from a file\n")
    program = script(tmp_path, 'printf "%s|" "$@" "$GREETING" "$STOKE_MEMORY" "$STOKE_CONF"; echo; cat data.txt')
    app = cluster.client.submit(
        program,
        args=["a b", 7, b"\xff", Path("x/y")],
        env={"GREETING": "grüß"},
        conf={"fast": True},
        files=[tmp_path / "data.txt"],
        executors=0,
        driver_memory="64Mi",
        timeout=timedelta(minutes=5),
        max_attempts=2,
        spec={"name": "from the spec", "driver": {"cpu": 0.1, "memory": "1Gi"}},
    ).wait()
    assert (app.state, app.exit_code, app.name) == ("succeeded", 0, "from the spec")
    assert list(app.logs()) == ['a b|7|\ufffd|x/y|grüß|67108864|{"fast":"true"}|', "from a file"]
    assert app.url == f"{cluster.url}/applications/{app.id}"
    assert app.ended_at and app.submitted_at < app.ended_at
    assert app.rerun().wait(check=True).raw["rerunOf"] == app.id


@pytest.mark.parametrize(("executors", "seen"), [(2, "2 2"), ((1, 3), "1 3"), ("2..5", "2 5"), ("3", "3 3")])
def test_executors_are_a_count_or_a_range(cluster: Cluster, tmp_path: Path, executors: Any, seen: str) -> None:
    app = cluster.client.submit(script(tmp_path, "echo $STOKE_MIN_EXECUTORS $STOKE_MAX_EXECUTORS"), executors=executors)
    assert list(app.logs(follow=True)) == [seen]


def test_a_failure_carries_its_reason_and_each_attempt_is_followed(cluster: Cluster, tmp_path: Path) -> None:
    program = script(tmp_path, "echo $STOKE_CONTAINER_ID; echo no such table >&2; exit 3")
    app = cluster.client.submit(program, executors=0, max_attempts=2)
    lines = list(app.logs(follow=True))
    assert len(lines) == 2 and lines == [container.id for container in app.refresh().containers]
    assert list(app.logs(stream="stderr", container=lines[0])) == ["no such table"]
    with pytest.raises(ApplicationFailed, match="no such table") as failure:
        app.wait(check=True)
    assert failure.value.application.exit_code == 3


def test_a_wait_that_times_out_leaves_the_application_to_be_cancelled(cluster: Cluster, tmp_path: Path) -> None:
    app = cluster.client.submit(script(tmp_path, GATED), args=[tmp_path / "gate"], executors=0)
    with pytest.raises(TimeoutError, match=f"{app.id} is still"):
        app.wait(timeout=0.3)
    assert not app.refresh().state.is_final
    assert app.cancel().wait().state is State.CANCELLED


def test_a_wait_of_no_time_still_asks_and_a_timeout_may_be_seconds(cluster: Cluster) -> None:
    old = cluster.client.submit("local:///bin/sleep", args=[600], executors=0, timeout=0.5)
    ended = old.wait(PATIENCE)
    assert not old.state.is_final and ended.state == State.FAILED and "500ms" in str(ended.reason)
    assert old.wait(timeout=0).state == State.FAILED


def test_a_wait_and_a_log_go_on_through_a_restart(cluster: Cluster, tmp_path: Path, caplog: Any) -> None:
    with Client(cluster.url, TOKEN, patience=0) as impatient, ThreadPoolExecutor() as threads:
        app = impatient.submit(script(tmp_path, GATED), args=[tmp_path / "gate"], executors=0)
        lines = app.logs(follow=True)
        assert next(lines) == "waiting at the gate"
        ended, rest = threads.submit(app.wait), threads.submit(list, lines)
        cluster.kill_manager()
        submitted = threads.submit(cluster.client.submit, "local:///bin/true", executors=0)
        try:
            until(lambda: caplog.text.count("still trying") >= 3)
        finally:
            cluster.start_manager()
            (tmp_path / "gate").write_text("0")
        assert ended.result(PATIENCE).state == "succeeded"
        assert rest.result(PATIENCE) == ["leaving with 0"]
        assert submitted.result(PATIENCE).wait().state == "succeeded"


def test_a_wait_notices_that_its_id_now_names_another_application(tmp_path: Path) -> None:
    cluster = Cluster(tmp_path)
    try:
        app = cluster.client.submit("local:///bin/true", executors=0)
        cluster.kill_manager()
        cluster.start_manager(data="empty")
        assert cluster.client.submit("local:///bin/true", executors=0).cancel().id == app.id
        with pytest.raises(Refused, match="now names another application"):
            app.wait()
    finally:
        cluster.stop()


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda _: None, id="lost"),
        pytest.param(lambda _: httpx.Response(404, text="<h1>no backend</h1>"), id="from-a-proxy"),
        pytest.param(lambda real: httpx.Response(201, headers=real.headers, content=real.content[:40]), id="cut"),
        pytest.param(lambda real: httpx.Response(503, headers=real.headers, json={"message": "no leader"}), id="503"),
    ],
)
def test_spoilt_replies_to_a_submit_make_one_application(cluster: Cluster, tmp_path: Path, spoil: Any) -> None:
    uploads, submits = first(1, "POST artifacts", spoil), first(2, "POST applications", spoil)
    with (
        Proxy(cluster.url, lambda line, reply: (uploads if "artifacts" in line else submits)(line, reply)) as url,
        Client(url, TOKEN) as client,
    ):
        app = client.submit(script(tmp_path, "echo whole"), executors=0, name=str(tmp_path)).wait()
        assert list(app.logs()) == ["whole"]
    assert [found.id for found in cluster.client.applications(search=str(tmp_path))] == [app.id]


def test_a_key_finds_the_first_application_and_refuses_another_spec(cluster: Cluster) -> None:
    def submit(*args: str) -> str:
        return cluster.client.submit("local:///bin/true", args=args, executors=0, idempotency_key="day-1").id

    assert submit() == submit()
    with pytest.raises(Refused, match=f"was used for {submit()}") as refusal:
        submit("other")
    assert refusal.value.application == submit()


def test_a_log_that_a_proxy_cuts_resumes_at_its_byte(cluster: Cluster, tmp_path: Path) -> None:
    app = cluster.client.submit(script(tmp_path, r"printf 'grü\0ß\r\nlast\0'"), executors=0).wait()
    cut = first(
        4, f"GET applications/{app.id}/logs", lambda r: httpx.Response(200, headers=r.headers, content=r.content[:3])
    )
    with Proxy(cluster.url, cut) as url, Client(url, TOKEN) as client:
        assert list(client.application(app.id).logs()) == ["grü\0ß", "last\0"]


def test_the_end_mark_is_found_wherever_the_pieces_part() -> None:
    body = b"a\0w\nb\0\0word"
    for at in range(len(body)):
        cursor = LogCursor("app-1", "app-1-1-0", "stdout")
        cursor.begin(httpx.Response(200, headers={END_HEADER: "word"}))
        lines = cursor.feed(body[:at]) + cursor.feed(body[at:])
        cursor.end()
        assert lines + cursor.flush() == ["a\0w", "b\0"]


def test_a_long_line_comes_in_parts_of_whole_characters() -> None:
    log = ("€" * (LONGEST_LINE + 5) + "\n\né").encode()
    for size in (65536, len(log)):
        cursor = LogCursor("app-1", "app-1-1-0", "stdout")
        lines = [line for start in range(0, len(log), size) for line in cursor.feed(log[start : start + size])]
        assert lines + cursor.flush() == ["€" * LONGEST_LINE, "€" * 5, "", "é"]


def test_fields_of_a_later_manager_are_kept_in_raw(cluster: Cluster) -> None:
    later = first(1, "POST", lambda real: httpx.Response(201, headers=real.headers, json=real.json() | {"new": 1}))
    with Proxy(cluster.url, later) as url, Client(url, TOKEN) as client:
        assert client.submit("local:///bin/true", executors=0).raw["new"] == 1


def test_the_environment_names_several_managers(cluster: Cluster, monkeypatch: pytest.MonkeyPatch) -> None:
    dead = f"http://127.0.0.1:{free_port()}"
    monkeypatch.setenv("STOKE_URL", f"{dead}, {cluster.url}/")
    monkeypatch.setenv("STOKE_TOKEN", f"{TOKEN}\n")
    monkeypatch.setenv("http_proxy", dead)
    with Client() as client:
        assert client.session()["version"] == stokehold.__version__
        assert client.url == cluster.url
        assert TOKEN not in repr(client)
    with Client(dead, patience=0.1) as client, pytest.raises(Unreachable, match=f"cannot reach {dead}"):
        client.session()


def test_refusals_carry_the_managers_reason(cluster: Cluster, tmp_path: Path) -> None:
    with pytest.raises(Refused, match="is not an amount of memory") as refusal:
        cluster.client.submit("local:///bin/true", executor_memory="lots")
    assert refusal.value.field == "executor.memory"
    with pytest.raises(Refused, match="app-999999") as refusal:
        cluster.client.application("app-999999")
    assert refusal.value.status == 404
    with pytest.raises(Refused, match="has no container"):
        list(cluster.client.submit("local:///bin/true", executors=0).logs(container="app-999999-1-0"))

    large = tmp_path / "large"
    with large.open("wb") as file:
        file.truncate(64 << 20)
    with pytest.raises(Refused, match="larger than maxArtifactSize"):
        cluster.client.submit(large)
    with Client(cluster.url, "wrong") as stranger, pytest.raises(Refused, match="token") as refusal:
        stranger.submit(large)
    assert refusal.value.status == 401


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda _: Client("localhost:7337", "t"), "is not a URL"),
        (lambda _: Client("http://127.0.0.1,https://127.0.0.1", "t"), "all http or all https"),
        (lambda _: Client("", "t"), "no manager is named"),
        (lambda _: Client("http://127.0.0.1", "a b"), "holds a space"),
        (lambda _: Client("https://127.0.0.1", "t", ca_file="missing.pem"), "missing.pem"),
        (lambda client: client.submit("missing.py"), "missing.py"),
        (lambda client: client.submit("."), "is not a file"),
        (lambda client: client.submit(__file__, args="a b"), "must be a list"),
        (lambda client: client.submit(__file__, args=[None]), "None is not"),
        (lambda client: client.submit(__file__, executors="many"), "executors must be"),
        (lambda client: client.submit(__file__, memory="1g"), "no option 'memory'"),
        (lambda client: client.submit(__file__, labels=["a"]), "labels must be a dict"),
        (lambda client: client.application(2), "2 is not a name or an id"),
        (lambda client: client.delete_schedule(".."), "is not a name"),
    ],
)
def test_a_mistake_is_named_before_any_request(mistake: Callable[[Client], object], words: str) -> None:
    nowhere = Client(f"http://127.0.0.1:{free_port()}", TOKEN, patience=0)
    with closing(nowhere), pytest.raises((ValueError, TypeError, OSError), match=words):
        mistake(nowhere)


def test_an_upload_is_streamed(cluster: Cluster, tmp_path: Path) -> None:
    (tmp_path / "large").write_bytes(bytes(12 << 20))
    tracemalloc.start()
    try:
        assert cluster.client.upload(tmp_path / "large").startswith("sha256:")
        assert tracemalloc.get_traced_memory()[1] < 3 << 20
    finally:
        tracemalloc.stop()


def test_a_list_goes_on_over_pages(tmp_path: Path) -> None:
    cluster = Cluster(tmp_path)
    try:
        ids = [cluster.client.submit("local:///bin/true", executors=0).id for _ in range(102)]
        cluster.client.cancel(ids.pop()).wait()
        assert [app.id for app in cluster.client.applications(state=State.QUEUED)] == ids[::-1]
    finally:
        cluster.stop()


def test_a_schedule_is_made_run_backfilled_and_deleted(cluster: Cluster, tmp_path: Path) -> None:
    client, program = cluster.client, script(tmp_path, "echo $STOKE_SCHEDULED_AT")
    made = client.put_schedule(
        "a@b", program, cron="@yearly", time_zone="Europe/Berlin", overlap="wait", catch_up=timedelta(0), executors=0
    )
    assert made.next_run and made.overlap == "wait" and list(client.schedules()) == [made]
    assert client.pause_schedule("a@b").paused and not client.resume_schedule("a@b").paused

    with Proxy(cluster.url, first(1, "POST", lambda _: None)) as url, Client(url, TOKEN) as unlucky:
        unlucky.run_schedule("a@b")
    client.backfill_schedule("a@b", datetime(2020, 6, 1, tzinfo=UTC), datetime(2021, 6, 1, tzinfo=UTC))
    until(lambda: (now := client.schedule("a@b")).waiting == 0 and all(run.state == "succeeded" for run in now.runs))
    runs = sorted(client.schedule("a@b").runs, key=lambda run: run.trigger)
    assert [run.trigger for run in runs] == ["backfill", "manual"]
    assert list(client.application(runs[0].application or "").logs()) == ["2020-12-31T23:00:00Z"]

    with Proxy(cluster.url, first(1, "DELETE", lambda _: None)) as url, Client(url, TOKEN) as unlucky:
        unlucky.delete_schedule("a@b")
    assert not list(client.schedules())


def test_a_private_authority_is_trusted_only_when_named(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    authority, roots = trustme.CA(), tmp_path / "ca.pem"
    authority.cert_pem.write_to_path(roots)
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    certificate.private_key_pem.write_to_path(tmp_path / "key.pem")
    cluster = Cluster(tmp_path, "--tls-cert", "cert.pem", "--tls-key", "key.pem")
    url = cluster.url.replace("http", "https")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    try:
        with Client(url, TOKEN) as client, pytest.raises(Unreachable, match="cannot trust"):
            client.session()
        with Client(url, TOKEN, ca_file=roots) as client:
            assert client.session()
        for variable in ("SSL_CERT_FILE", "STOKE_CA_FILE"):
            with monkeypatch.context() as environment:
                environment.setenv(variable, str(roots))
                with Client(url, TOKEN) as client:
                    assert client.session()
    finally:
        cluster.stop()


def test_the_package_has_the_binarys_version_and_does_not_import_airflow() -> None:
    assert subprocess.check_output([STOKE, "--version"], text=True).split()[1] == stokehold.__version__
    subprocess.run([sys.executable, "-c", "import stokehold, sys; assert 'airflow' not in sys.modules"], check=True)
