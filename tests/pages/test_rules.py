"""Who may call each route, and what each list shows them.

A new route needs a line in `RULES`. Its path is filled in by `World.path`.
"""

import hashlib
import itertools
import json
import re
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest
import requests

from harness import (
    PATIENCE,
    TEAMS,
    TOKEN,
    Cluster,
    Cookies,
    Json,
    Member,
    PretendedContainer,
    PretendedNode,
    Provider,
    at,
    session,
    until,
)

SOURCE = Path(__file__).parents[2] / "cluster-manager/src/api"
METRICS_TOKEN = "the-metrics-token"

# Every application and schedule in the table belongs to `owner`, and is in the queue team.etl.
NAMED: dict[str, Json] = {
    "owner": {"queues": ["team"]},
    "neighbour": {"queues": ["team"]},
    "reader": {"groups": ["readers"]},
    "submitter": {"groups": ["submitters"]},
    "manager": {"groups": ["managers"]},
    "sibling-manager": {"groups": ["web-managers"]},
    "other-manager": {"groups": ["b-managers"]},
    "roleless": {"groups": ["visitors"]},
    "group-admin": {"groups": ["admins"]},
}
UNKNOWN = {"stranger", "wrong token", "expired token", "revoked token", "signed-out session"}
ADMINS = {"admin", "group-admin"}
USERS = {"admin", *NAMED}
CONTAINERS = {"driver", "executor"}
EVERYBODY = UNKNOWN | USERS | CONTAINERS | {"metrics", "node", "bootstrap", "ended executor", "other container"}

AUTHORS = ADMINS | {"owner"}
MANAGERS = AUTHORS | {"manager"}
READERS = MANAGERS | {"reader", "submitter"}
SUBMITTERS = MANAGERS | {"neighbour", "submitter"}
SUBMITTERS_ANYWHERE = SUBMITTERS | {"sibling-manager", "other-manager"}

NEVER = "0 0 29 2 *"


@dataclass(frozen=True)
class Rule:
    """Who gets `status`. Everybody else gets 401 if they are unknown, and 403 if not."""

    allowed: set[str]
    status: int = 200
    # The request's body and query, as options of `requests`, from the world and the caller's token.
    send: Callable[["World", str], Json] = lambda world, token: {}
    # Makes anew what an allowed call has used up.
    restore: Callable[["World"], object] = lambda world: None
    # Each user comes in a new session, since a named token will not do or the call ends it.
    in_session: bool = False
    # The status of every refusal, if it is not the usual one.
    refusal: int | None = None
    # A form that may be sent with a cookie and without the secret of its session.
    is_open_form: bool = False
    # It is no page, although the OpenAPI document does not have it.
    is_rest: bool = False


def as_json(body: Callable[["World"], Any]) -> Callable[["World", str], Json]:
    return lambda world, _: {"json": body(world)}


def as_form(fields: Callable[["World"], Json]) -> Callable[["World", str], Json]:
    return lambda world, _: {"data": fields(world)}


def key_of(secret: str) -> str:
    return f"sha256:{hashlib.sha256(secret.encode()).hexdigest()}"


def new_key(world: "World", token: str) -> Json:
    return {"params": {"key": key_of(secrets.token_hex())}}


def new_app(world: "World") -> None:
    world.app = App(world)


def new_schedule(world: "World") -> None:
    world.members["owner"].call("PUT", "schedules/rare", json=world.schedule)


def new_token(world: "World") -> None:
    Member.named(world.cluster, "spare", role="node")


APP = "/api/v1/applications/{id}"
SCHEDULE = "/api/v1/schedules/{name}"
CONTAINER = "/api/v1/containers/{id}"
RULES = {
    "GET /healthz": Rule(EVERYBODY),
    "GET /readyz": Rule(EVERYBODY),
    "GET /api/openapi.json": Rule(EVERYBODY),
    "GET /assets/icon.svg": Rule(EVERYBODY),
    "GET /assets/pages.css": Rule(EVERYBODY),
    "GET /assets/pages.js": Rule(EVERYBODY),
    "GET /metrics": Rule(USERS | {"metrics"}),
    # Applications
    "GET /api/v1/applications": Rule(USERS),
    "POST /api/v1/applications": Rule(SUBMITTERS, 201, as_json(lambda world: world.spec)),
    "POST /api/v1/drivers": Rule(SUBMITTERS, 201, as_json(lambda world: world.spec)),
    "POST /api/v1/artifacts": Rule(SUBMITTERS_ANYWHERE, 201, lambda *_: {"data": b"a file"}),
    "GET /api/v1/artifacts/{id}": Rule(ADMINS | CONTAINERS),
    f"GET {APP}": Rule(READERS | CONTAINERS),
    f"GET {APP}/events": Rule(READERS | CONTAINERS),
    f"GET {APP}/history": Rule(READERS | CONTAINERS),
    f"GET {APP}/jobs": Rule(READERS | CONTAINERS),
    f"GET {APP}/jobs/{{job}}": Rule(READERS | CONTAINERS),
    f"GET {APP}/logs": Rule(READERS | CONTAINERS),
    f"GET {APP}/stages": Rule(READERS | CONTAINERS),
    f"GET {APP}/stages/{{stage}}": Rule(READERS | CONTAINERS),
    f"GET {APP}/tasks": Rule(READERS | CONTAINERS),
    f"POST {APP}/cancel": Rule(MANAGERS | CONTAINERS, restore=new_app),
    f"POST {APP}/rerun": Rule(MANAGERS, 201),
    f"POST {APP}/history": Rule({"driver"}, 204, as_json(lambda _: {"sequence": 2})),
    f"PUT {APP}/executors": Rule({"driver"}, 200, as_json(lambda world: world.app.wish)),
    # The driver's container
    f"POST {CONTAINER}/claim": Rule({"bootstrap"}, 200, as_json(lambda _: {"nonce": "once"})),
    f"POST {CONTAINER}/heartbeat": Rule({"driver"}, 200, as_json(lambda _: {})),
    f"POST {CONTAINER}/logs/{{stream}}": Rule({"driver"}, 200, lambda *_: {"params": {"offset": 0}, "data": b"a\n"}),
    f"PUT {CONTAINER}/connect-port": Rule({"driver"}, 204, as_json(lambda _: {"port": 1})),
    f"POST {CONTAINER}/exit": Rule({"driver"}, 204, as_json(lambda _: {"cause": "exited", "message": ""}), new_app),
    # Schedules
    "GET /api/v1/schedules": Rule(USERS),
    f"GET {SCHEDULE}": Rule(READERS),
    f"PUT {SCHEDULE}": Rule(AUTHORS, 200, as_json(lambda world: world.schedule)),
    f"DELETE {SCHEDULE}": Rule(MANAGERS, 204, restore=new_schedule),
    f"POST {SCHEDULE}/pause": Rule(MANAGERS),
    f"POST {SCHEDULE}/resume": Rule(MANAGERS),
    f"POST {SCHEDULE}/run": Rule(MANAGERS),
    f"POST {SCHEDULE}/backfill": Rule(
        MANAGERS, 200, as_json(lambda _: {"from": "2024-02-01T00:00:00Z", "to": "2024-03-01T00:00:00Z"})
    ),
    # The cluster
    "GET /api/v1/managers": Rule(USERS),
    "GET /api/v1/queues": Rule(USERS),
    "GET /api/v1/nodes": Rule(USERS),
    "PUT /api/v1/nodes/{name}": Rule(ADMINS | {"node"}, 200, as_json(lambda world: world.node.report())),
    "PUT /api/v1/nodes/{name}/drain": Rule(ADMINS),
    "DELETE /api/v1/nodes/{name}/drain": Rule(ADMINS),
    "GET /api/v1/audit": Rule(USERS),
    "GET /api/v1/usage": Rule(USERS),
    "GET /api/v1/backup": Rule(ADMINS),
    "GET /api/v1/tokens": Rule(ADMINS),
    "POST /api/v1/tokens": Rule(ADMINS, 201, as_json(lambda world: {"name": world.new_name(), "role": "node"})),
    "DELETE /api/v1/tokens/{name}": Rule(ADMINS, 204, restore=new_token),
    "GET /api/v1/session": Rule(USERS | CONTAINERS | {"node", "other container"}),
    "DELETE /api/v1/session": Rule(USERS, 204, in_session=True),
    # Livy
    "GET /batches": Rule(USERS),
    "POST /batches": Rule(SUBMITTERS, 201, as_json(lambda world: world.batch("team.etl"))),
    "GET /batches/": Rule(USERS, is_rest=True),
    "POST /batches/": Rule(SUBMITTERS, 201, as_json(lambda world: world.batch("team.etl")), is_rest=True),
    "GET /batches/{id}": Rule(READERS | CONTAINERS),
    "GET /batches/{id}/log": Rule(READERS | CONTAINERS),
    "GET /batches/{id}/state": Rule(READERS | CONTAINERS),
    "DELETE /batches/{id}": Rule(MANAGERS | CONTAINERS, restore=new_app),
    # Whoever may call it is told to speak gRPC, which tests/spark/test_notebooks.py does.
    "POST /spark.connect.SparkConnectService/{method}": Rule(SUBMITTERS_ANYWHERE, 415, is_rest=True),
    # No token opens a driver's own pages, but only a ticket. test_own_pages.py gets one.
    "GET /applications/{id}/ui": Rule(READERS | CONTAINERS, 303),
    **{
        f"{method} /ui/{{ticket}}/{rest}": Rule(set(), refusal=401, is_rest=True)
        for method in ("GET", "POST")
        for rest in ("", "{*rest}")
    },
    "OPTIONS /ui/{ticket}/": Rule(EVERYBODY, 204, is_rest=True, is_open_form=True),
    "OPTIONS /ui/{ticket}/{*rest}": Rule(EVERYBODY, 204, is_rest=True, is_open_form=True),
    # Pages
    "GET /": Rule(USERS),
    "GET /nodes": Rule(USERS),
    "GET /queues": Rule(USERS),
    "GET /usage": Rule(USERS),
    "GET /audit": Rule(USERS),
    "GET /schedules": Rule(USERS),
    "POST /schedules": Rule(
        SUBMITTERS,
        303,
        as_form(lambda world: {"name": world.new_name(), "cron": NEVER, "zone": "UTC", "spec": json.dumps(world.spec)}),
    ),
    "GET /schedules/{name}": Rule(READERS),
    "POST /schedules/{name}": Rule(MANAGERS, 303, as_form(lambda _: {"action": "delete"}), new_schedule),
    "GET /applications/{id}": Rule(READERS),
    "GET /applications/{id}/events": Rule(READERS),
    "GET /applications/{id}/executors": Rule(READERS),
    "GET /applications/{id}/jobs": Rule(READERS),
    "GET /applications/{id}/jobs/{job}": Rule(READERS),
    "GET /applications/{id}/logs": Rule(READERS),
    "GET /applications/{id}/spec": Rule(READERS),
    "GET /applications/{id}/stages": Rule(READERS),
    "GET /applications/{id}/stages/{stage}": Rule(READERS),
    "GET /applications/{id}/tasks": Rule(READERS),
    "GET /applications/{id}/usage": Rule(READERS),
    "POST /applications/{id}/cancel": Rule(MANAGERS | CONTAINERS, 303, restore=new_app),
    # Signing in and out
    "GET /sign-in": Rule(EVERYBODY),
    "POST /sign-in": Rule(USERS, 303, lambda _, token: {"data": {"token": token}}, refusal=401, is_open_form=True),
    "POST /sign-out": Rule(EVERYBODY, 303, in_session=True),
    "GET /sign-on": Rule(EVERYBODY, 303),
    # Only the provider's answer opens it, which test_sign_on.py gets.
    "GET /signed-on": Rule(set(), refusal=403),
    "GET /terminal": Rule(USERS, 200, new_key, in_session=True),
    "POST /terminal": Rule(USERS, 200, new_key, in_session=True),
}


class App:
    """A running application of the owner's, with a job and a stage."""

    wish: Json

    def __init__(self, world: "World") -> None:
        self.node = world.node
        self.id = world.members["owner"].call("POST", "applications", json=world.spec)["id"]
        self.driver = self.node.start(self.id)
        self.wish = {"sequence": 1, "groups": [{"name": "workers", "count": 2}]}
        work = {"id": 0, "name": "work", "state": "running", "startedAt": at(0)}
        report = {"sequence": 1, "uiUrl": "http://127.0.0.1:1", "jobs": [work], "stages": [work | {"job": 0}]}
        self.driver.call("POST", f"applications/{self.id}/history", json=report)

    @cached_property
    def executors(self) -> tuple[PretendedContainer, PretendedContainer]:
        """One that lives and one that has ended."""
        self.driver.call("PUT", f"applications/{self.id}/executors", json=self.wish)
        living, ended = self.node.start(self.id), self.node.start(self.id)
        ended.exit()
        return living, ended


class World:
    """A manager with somebody in each role."""

    app: App
    node: PretendedNode
    spec: Json
    schedule: Json

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.node, self.names = cluster, PretendedNode(cluster), itertools.count()
        self.http = session()
        self.members = {name: Member.named(cluster, name, **fields) for name, fields in NAMED.items()}
        self.members["admin"] = Member(cluster, TOKEN)
        self.browsers = {name: member.signed_in() for name, member in self.members.items()}
        self.spec = self.members["owner"].spec(executors={"min": 0, "max": 2})
        self.schedule = {"cron": NEVER, "spec": self.spec}

    def new_name(self) -> str:
        return f"new-{next(self.names)}"

    def batch(self, queue: str) -> Json:
        return {"file": f"{self.spec['artifact']}/job.py", "queue": queue}

    def terminal_of(self, browser: Cookies) -> str:
        """A session's token, as `stoke login` gets one."""
        secret = secrets.token_hex()
        browser.post(f"terminal?key={key_of(secret)}")
        return secret

    def prepare_for_the_table(self) -> None:
        """Those who are unknown now were admins, so nothing but their end keeps them out."""
        cluster, admin = self.cluster, self.members["admin"]
        expired = Member.named(cluster, "expired", role="admin", expiresIn="1s")
        revoked = Member.named(cluster, "revoked", role="admin")
        self.browsers |= {"revoked token": revoked.signed_in(), "signed-out session": admin.signed_in()}
        self.csrf = {name: browser.csrf() for name, browser in self.browsers.items()}
        signed_out = Member(cluster, self.terminal_of(self.browsers["admin"]))
        signed_out.call("DELETE", "session")
        self.browsers["signed-out session"].post("sign-out")
        admin.call("DELETE", "tokens/revoked")
        self.tokens = {name: member.token for name, member in self.members.items()} | {
            "stranger": "",
            "wrong token": "stoke_wrong",
            "expired token": expired.token,
            "revoked token": revoked.token,
            "signed-out session": signed_out.token,
            "metrics": METRICS_TOKEN,
            "node": Member.named(cluster, "rack", role="node").token,
            "other container": self.node.start(self.members["owner"].submit("another program")).token,
        }
        self.ended, self.idle_node = self.members["owner"].submit(), PretendedNode(cluster, "idle")
        cluster.call("PUT", "nodes/idle", json=self.idle_node.report() | {"capacity": {"cpu": "1m", "memory": "1Mi"}})
        admin.call("POST", f"applications/{self.ended}/cancel")
        self.node.orders()
        cluster.wait(self.ended)
        self.app = App(self)
        new_schedule(self)
        new_token(self)
        until(lambda: expired.ask("GET", "session").status_code == 401)

    def token(self, role: str) -> str:
        if role in ("executor", "ended executor"):
            return self.app.executors[role != "executor"].token
        return (self.tokens | {"driver": self.app.driver.token, "bootstrap": self.app.driver.bootstrap})[role]

    def path(self, pattern: str) -> str:
        for part, filled in {
            "applications/{id}/rerun": f"applications/{self.ended}/rerun",
            "applications/{id}": f"applications/{self.app.id}",
            "batches/{id}": f"batches/{self.app.id.removeprefix('app-')}",
            "containers/{id}": f"containers/{self.app.driver.id}",
            "artifacts/{id}": f"artifacts/{self.spec['artifact']}",
            "schedules/{name}": "schedules/rare",
            "tokens/{name}": "tokens/spare",
            "nodes/{name}/drain": "nodes/idle/drain",
            "nodes/{name}": f"nodes/{self.node.name}",
            "{stream}": "stdout",
        }.items():
            pattern = pattern.replace(part, filled)
        return re.sub(r"\{.*?\}", "0", pattern)

    def ask(self, route: str, rule: Rule, role: str, way: str) -> requests.Response:
        method, pattern = route.split()
        token, browser, csrf = self.token(role), self.browsers.get(role), self.csrf.get(role)
        options = rule.send(self, token)
        if rule.in_session and role in USERS:
            browser = self.members[role].signed_in()
            token, csrf = self.terminal_of(browser) if way == "token" else "", browser.csrf()
        if way == "token":
            options["headers"] = {"Authorization": f"Bearer {token}"} if token else {}
        else:
            assert browser
            options |= {"cookies": browser.http.cookies, "headers": {"Accept": "text/html"}}
        if way == "form":
            options["data"] = options.get("data", {}) | {"csrf": csrf}
        self.http.cookies.clear()
        if method != "GET":
            # The manager may hang up on a body that it has no need to read.
            options["headers"]["Connection"] = "close"
        url = self.cluster.url + self.path(pattern)
        return self.http.request(method, url, allow_redirects=False, timeout=PATIENCE, **options)


@pytest.fixture
def world(tmp_path: Path, provider: Provider) -> Iterator[World]:
    # No batch is started, so any file will do as Spark's adapter.
    env = {"STOKE_METRICS_TOKEN": METRICS_TOKEN, "STOKE_SPARK_ADAPTER": __file__}
    settings = TEAMS | {"signOn": provider.settings("http://127.0.0.1"), "webhookHosts": ["127.0.0.1"]}
    cluster = Cluster(tmp_path, settings, env)
    try:
        yield World(cluster)
    finally:
        cluster.stop()


def rest_routes(cluster: Cluster) -> set[str]:
    paths = cluster.http.get(f"{cluster.url}/api/openapi.json").json()["paths"]
    return {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}


def other_routes(cluster: Cluster, source: str) -> set[str]:
    """The paths in the source, each with the methods that the manager names when it is asked with one that it lacks."""
    unread = re.findall(
        r'\.(?:route|route_service|nest|nest_service)\((?!\s*"|path, get\(async move \|\| \(head).*', source
    )
    assert unread == [], "the test cannot tell the paths of these routes"
    paths = re.findall(r'\.(?:route|route_service|nest|nest_service)\(\s*"([^"]*)"', source)
    routes = set()
    for path in paths + re.findall(r'\(\s*"(/assets/[^"]*)"', source):
        answer = cluster.http.request("REPORT", cluster.url + re.sub(r"\{.*?\}", "0", path), allow_redirects=False)
        # One that takes every method needs a rule for each of the usual ones.
        methods = answer.headers["Allow"] if answer.status_code == 405 else "GET,POST,PUT,PATCH,DELETE"
        routes |= {f"{method.strip()} {path}" for method in methods.split(",") if method.strip() != "HEAD"}
    return routes


def check_complete(cluster: Cluster, more_source: str = "") -> None:
    source = "".join(file.read_text() for file in SOURCE.rglob("*.rs")) + more_source
    routes = rest_routes(cluster) | other_routes(cluster, source)
    assert not routes - set(RULES), f"these routes have no rule: {sorted(routes - set(RULES))}"
    assert not set(RULES) - routes, f"these rules have no route: {sorted(set(RULES) - routes)}"


def expected(route: str, rule: Rule, role: str, way: str, is_rest: bool) -> set[int]:
    """A cookie alone only reads. It changes something only in a page's form, with the secret of its session."""
    if way == "cookie" and not route.startswith("GET ") and not rule.is_open_form:
        return {401} if is_rest else {401, 403} if role in UNKNOWN else {403}
    if role in rule.allowed:
        return {rule.status}
    if rule.refusal:
        return {rule.refusal}
    if rule.allowed == SUBMITTERS and role in SUBMITTERS_ANYWHERE:
        # A queue that is not theirs is a fault of the spec.
        return {400}
    return {401} if role in UNKNOWN else {403, 410} if role == "ended executor" else {403}


def test_every_route_with_every_role(world: World) -> None:
    check_complete(world.cluster)
    world.prepare_for_the_table()
    rest, faults = rest_routes(world.cluster), []
    for route, rule in RULES.items():
        assert rule.allowed <= EVERYBODY, route
        is_rest = rule.is_rest or route in rest
        ways = ["cookie"] if is_rest or route.startswith("GET ") else ["cookie", "form"]
        callers = [(role, "token") for role in sorted(EVERYBODY)] + list(itertools.product(world.browsers, ways))
        cases = [(role, way, expected(route, rule, role, way, is_rest)) for role, way in callers]
        # Refusals come first, so that none is owed to what an allowed call has changed.
        for role, way, statuses in sorted(cases, key=lambda case: rule.status in case[2]):
            answer = world.ask(route, rule, role, way)
            if answer.status_code not in statuses or answer.status_code == 400 and "submit only to" not in answer.text:
                said = "" if answer.text.startswith("<") else answer.text[:200]
                faults.append(f"{route} as {role} by {way}: {answer.status_code}, not {statuses} {said}")
            if answer.ok:
                rule.restore(world)
    assert not faults, "\n".join(faults)


def test_a_route_without_a_rule_is_found(cluster: Cluster, monkeypatch: pytest.MonkeyPatch) -> None:
    with pytest.raises(AssertionError, match=r"have no rule: .*GET /added/\{id\}"):
        check_complete(cluster, '.route(\n"/added/{id}", get(added))')
    with pytest.raises(AssertionError, match="cannot tell the paths"):
        check_complete(cluster, ".route(ADDED, get(added))")
    for route in ["POST /terminal", "GET /assets/icon.svg", "DELETE /api/v1/session"]:
        monkeypatch.delitem(RULES, route)
        with pytest.raises(AssertionError, match=f"have no rule: .*{route}"):
            check_complete(cluster)


def test_lists_show_each_role_only_what_it_may_see(world: World) -> None:
    places = {"owner": "team.etl", "neighbour": "team.etl", "sibling-manager": "team.web", "other-manager": "team-b"}
    team = {"owner", "neighbour", "sibling-manager"}
    own = {name: {name} & set(places) for name in USERS}
    managed = own | {"manager": team} | {name: set(places) for name in ADMINS}
    readable = managed | {"reader": team, "submitter": team}

    apps, batches = {}, {}
    for name, queue in places.items():
        member = world.members[name]
        apps[name] = member.submit(name="daily", queue=queue, labels={f"of-{name}": "yes"})
        world.node.start(apps[name]).exit(cpuMilliseconds=1000)
        world.node.orders()
        world.cluster.wait(apps[name])
        batches[name] = member.http.post(f"{member.url}/batches", json=world.batch(queue)).json()["appId"]
        member.call("PUT", f"schedules/of-{name}", json={"cron": NEVER, "spec": world.spec | {"queue": queue}})
    latest = world.members["owner"].submit(name="daily")
    until(lambda: len(world.cluster.get("usage?by=owner")["items"]) == len(places))

    for role in sorted(USERS):
        member, browser, may = world.members[role], world.browsers[role], readable[role]

        def seen(path: str, field: str, member: Member = member) -> set[str]:
            return {item[field] for item in member.call("GET", path)["items"]}

        def shown(path: str, marks: dict[str, str], browser: Cookies = browser) -> set[str]:
            page = browser.get(path)
            assert page.ok, page.text
            return {name for name, mark in marks.items() if re.search(rf"\b{mark}\b", page.text)}

        marks = {name: f"of-{name}" for name in places}
        assert seen("applications", "owner") == shown("", apps) == may, role
        assert seen("applications?owner=owner", "owner") == shown("?owner=owner", apps) == may & {"owner"}, role
        assert seen("applications?queue=team&search=daily", "owner") == may & team, role
        assert seen("schedules", "owner") == shown("schedules", marks) == may, role
        listed = member.http.get(f"{member.url}/batches").json()
        assert ({it["appId"] for it in listed["sessions"]}, listed["total"]) == ({batches[it] for it in may}, len(may))
        assert seen("usage?by=owner", "owner") == shown("usage", marks) == may, role
        assert seen("usage?by=owner&queue=team-b", "owner") == may - team, role
        assert {line.split(",")[0] for line in browser.get("api/v1/usage?by=owner&format=csv").text.split()[1:]} == may
        assert seen("audit?action=submit", "actor") == shown("audit", apps) == managed[role], role
        assert seen("audit?action=put-schedule", "actor") == managed[role], role
        assert seen("audit?action=sign-in", "actor") == (USERS if role in ADMINS else {role}), role
        assert seen("audit?actor=admin&action=create-token", "actor") == ({"admin"} if role in ADMINS else set()), role
        if role in READERS:
            earlier = shown(f"applications/{latest}/usage", apps)
            assert "owner" in earlier and earlier <= may, role


def test_a_teammate_sees_no_secret_of_a_spec_or_a_schedule(world: World) -> None:
    spec = world.spec | {
        "env": {"DB_PASSWORD": "hidden-in-env", "PLAIN": "hidden-in-plain-env"},
        "conf": {"store.secret.key": "hidden-in-conf", "spark.executorEnv.A": "hidden-in-conf-env", "size": "shown"},
        "args": ["--login=ann:hidden-in-env"],
        "webhook": f"{world.cluster.url}/hidden-in-webhook",
    }
    owner = world.members["owner"]
    app = owner.call("POST", "applications", json=spec)["id"]
    owner.call("PUT", "schedules/rare", json={"cron": NEVER, "spec": spec})
    tabs = [f"applications/{app}{tab}" for tab in ["", "/spec", "/events", "/executors", "/usage"]]
    lists = [
        "applications",
        f"applications/{app}",
        f"applications/{app}/events",
        "schedules",
        "schedules/rare",
        "audit",
    ]
    for role in sorted(READERS - AUTHORS):
        for path in ["", "schedules", "schedules/rare", "audit", *tabs, *(f"api/v1/{it}" for it in lists), "batches"]:
            answer = world.browsers[role].get(path)
            assert answer.ok and "hidden-in" not in answer.text, (role, path)
        assert world.members[role].call("GET", "schedules/rare")["spec"]["conf"]["size"] == "shown"
    for action in ["pause", "resume", "run"]:
        assert "hidden-in" not in json.dumps(world.members["manager"].call("POST", f"schedules/rare/{action}"))
    for role in AUTHORS:
        assert world.members[role].call("GET", "schedules/rare")["spec"]["env"] == spec["env"]


def test_a_teammate_sees_no_secret_among_the_arguments(world: World) -> None:
    args = ["--password=hidden-1", "postgres://ann:hidden-2@db/sales", "--token", "hidden-3", "--day", "monday"]
    world.members["owner"].call("PUT", "schedules/rare", json={"cron": NEVER, "spec": world.spec | {"args": args}})
    shown = " ".join(world.members["reader"].call("GET", "schedules/rare")["spec"]["args"])
    assert "hidden" not in shown and shown.endswith("--day monday")
