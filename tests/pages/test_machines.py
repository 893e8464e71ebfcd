"""What programs read: the OpenAPI document, the metrics and the JSON log."""

import json
import subprocess

from harness import TOKEN, Cluster, ScriptedDriver

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth"


def fuzz(cluster: Cluster, token: str, parameters: dict[str, str], *options: str) -> None:
    # Following a queued application's log would never end.
    fixed = "".join(f'"{name}" = "{value}"\n' for name, value in (parameters | {"query.follow": "false"}).items())
    (cluster.folder / "schemathesis.toml").write_text(f"[parameters]\n{fixed}")
    command = ["schemathesis", "run", f"{cluster.url}/api/openapi.json", "-H", f"Authorization: Bearer {token}"]
    command += ["--checks", CHECKS, "--seed", "8", "--max-examples", "10", "--suppress-health-check", "all", *options]
    done = subprocess.run(command, cwd=cluster.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    print(done.stdout[done.stdout.rindex("SUMMARY") :])


def test_the_api_keeps_to_its_document_for_an_admin(cluster: Cluster) -> None:
    cluster.start_agents()
    app = cluster.pagerank(100, 1, last_line="not a link\n")
    cluster.wait(app)
    # With no agent, nothing that is generated can run.
    cluster.stop_agents()
    fuzz(cluster, TOKEN, {}, "--phases", "examples,fuzzing,stateful")
    known = {"path.id": app, "path.job": "0", "path.stage": "0"}
    fuzz(cluster, TOKEN, known, "--include-path-regex", "/applications/", "--include-method", "GET")


def test_no_report_from_a_driver_breaks_the_api_or_the_pages(cluster: Cluster) -> None:
    cluster.start_agents(1)
    driver = ScriptedDriver(cluster)
    most, extremes = 2**64 - 1, ["1970-01-01T00:00:00Z", "9999-12-29T00:00:00Z"]
    counts = dict.fromkeys(["total", "running", "succeeded", "failed"], most)
    spread = dict.fromkeys(["min", "p25", "p75", "max"], most) | {"median": 0}
    for number, (start, end) in zip([0, most], [extremes, extremes[::-1]], strict=True):
        row = {"id": number, "name": "", "state": "running", "startedAt": start, "endedAt": end, "tasks": counts}
        stage = row | {"job": number, "parents": [0, most], "taskMicros": spread, "taskRecords": spread}
        task = row | {"stage": number, "partition": most, "followers": most, "executor": "app-9-9-9"}
        assert driver.report(totals={"jobs": counts, "tasks": counts}, jobs=[row], stages=[stage], tasks=[task]).ok
    assert "before 1970" in driver.report(jobs=[row | {"startedAt": "-009999-01-03T00:00:00Z"}]).text
    fuzz(cluster, driver.token, {"path.id": driver.id}, "--include-path-regex", "/history$")
    for tab in ["", "/jobs", "/jobs/0", f"/jobs/{most}", "/stages?order=longest", "/stages/0", f"/stages/{most}"]:
        assert cluster.http.get(f"{cluster.url}/applications/{driver.id}{tab}").ok, tab


def test_metrics_pass_promtool_and_the_log_is_json_with_ids(cluster: Cluster) -> None:
    cluster.start_agents(1)
    app = cluster.submit_script("exit 3", queue="research.nlp")
    cluster.wait(app)
    text = cluster.http.get(f"{cluster.url}/metrics").text
    checked = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stderr
    samples = dict(line.removeprefix("stokehold_").rsplit(" ", 1) for line in text.splitlines() if line[0] != "#")
    for name, value in {
        'queue_wait_seconds_count{queue="research.nlp"}': 1,
        'launch_seconds_count{role="driver"}': 1,
        'containers_ended_total{role="driver",cause="exited"}': 1,
        'applications_ended_total{queue="research.nlp",state="failed"}': 1,
        'queue_cpu_cores{queue="research",kind="cap"}': 4,
        'nodes{state="ready"}': 1,
    }.items():
        assert float(samples[name]) == value, name
    assert float(samples['queue_core_seconds_total{queue="research"}']) > 0
    assert float(samples["scheduling_seconds_count"]) > 0
    assert float(samples["heartbeat_age_seconds"]) < 30
    assert app not in text and "node-1" not in text

    lines = [json.loads(line) for line in cluster.log.read_text().splitlines()]
    told = [line["message"] for line in lines if line.get("app") == app]
    assert told == ["application admitted", "container ended", "application ended"]
