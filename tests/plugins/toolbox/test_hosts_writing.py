"""What is written for a host reads back the same, and what the host cannot express is named."""

import json
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from mcp_footbridge_toolbox.hosts import (
    HOSTS,
    Server,
    bridge_entries,
    bridge_entry,
    edited_content,
    read_file,
    read_servers,
    write_server,
)
from mcp_footbridge_toolbox.hosts.files import READABLE_HOSTS, user_paths
from mcp_footbridge_toolbox.importing.variables import filled_in

pytestmark = pytest.mark.usefixtures("hosts_home")
URL = "https://crm.example/mcp"
NAMES = st.sampled_from(["crm", "my server", "a.b", "файлы", "on", "010", "a#b: c"])
WORDS = st.text("ab1 é\"'\\#:/{}[]*-", min_size=1, max_size=6).filter(
    lambda word: word == word.strip()
) | st.sampled_from(["on", "1e3", "010", "null", "2024-01-01", "pa$1"])
TOOLS = st.lists(st.sampled_from(["get", "drop_table", "a.b", "x[*]"]), min_size=1, max_size=3, unique=True)
VARIABLES = st.dictionaries(st.sampled_from(["A", "B_TOKEN", "c"]), WORDS, max_size=2)


def users_file(host):
    return read_file(user_paths(HOSTS[host])[0], host, may_be_empty=True)


def save(file, remove, add):
    file.path.parent.mkdir(parents=True, exist_ok=True)
    file.path.write_bytes(edited_content(file, remove, add))


@st.composite
def servers(draw, shape):
    """Draws a server with any of the settings that the shape has."""

    def maybe(is_possible, strategy, otherwise=None):
        return draw(strategy) if is_possible and draw(st.booleans()) else otherwise

    server = Server(draw(NAMES))
    if draw(st.booleans()):
        server.command, server.env = ["program", *draw(st.lists(WORDS, max_size=3))], draw(VARIABLES)
        server.cwd = maybe(shape.cwd, st.just("/srv/my shop"), "")
        server.env_file = maybe(shape.env_file, st.just(".env"), "")
    else:
        server.url, server.headers = URL, draw(VARIABLES)
        server.transport = draw(st.sampled_from(list(shape.remote) or [""]))
        client = {
            "client_id": "id",
            "client_secret": "s3",
            "scopes": ["a", "b"],
            "resource": URL,
            "redirect_uri": "http://localhost:8123/callback",
        }
        kept = {{"scope": "scopes", "port": "redirect_uri"}.get(key, key) for key in shape.oauth}
        server.oauth = maybe(True, st.just({key: value for key, value in client.items() if key in kept}), {})
    server.enabled = maybe(shape.switch, st.just(False), True)
    server.allow, server.deny = maybe(shape.allow, TOOLS), maybe(shape.deny, TOOLS, [])
    server.confirm = maybe(shape.has_approval_modes, TOOLS, [])
    server.asks_before_writes = maybe(shape.has_approval_modes, st.just(True), False)
    server.timeout = maybe(shape.timeout, st.integers(61, 3600))
    if server.command and shape.start_timeout:
        is_one_key = shape.start_timeout == shape.timeout
        shared = server.timeout or shape.start_timeout.default or None
        server.start_timeout = shared if is_one_key else maybe(True, st.integers(61, 900))
    server.own_keys = maybe(True, st.just({"autoApprove": ["get_token"], "trust": False}), {})
    return server


@pytest.mark.parametrize("host", READABLE_HOSTS)
@seed(1)
@settings(max_examples=25, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.data())
def test_writing_and_then_reading_gives_equal_servers(host, data):
    drawn = {one.name: one for one in data.draw(st.lists(servers(HOSTS[host].shape), min_size=1, max_size=3))}
    file = users_file(host)
    save(file, file.entries, {"bridge": bridge_entry(HOSTS[host], "bridge", ["mcp-footbridge", "--profile", host])})
    file = users_file(host)
    assert list(bridge_entries(file.entries)) == ["bridge"]
    written = {name: write_server(file, server) for name, server in drawn.items()}
    assert not any(one.obstacles for one in written.values())
    save(file, ["bridge"], {name: one.entry for name, one in written.items()})
    read, left = read_servers(users_file(host))
    for server in read.values():  # Reading leaves a text as the host spells it, and one host escapes a dollar sign.
        for table in (server.env, server.headers):
            table.update({name: filled_in(file, text) for name, text in table.items()})
    assert (read, left) == (drawn, {})


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("claude-code", {"type": "http", "url": URL, "headers": {"Authorization": "Bearer ${T}"}}),
        ("cline", {"type": "streamableHttp", "url": URL, "headers": {"Authorization": "Bearer ${env:T}"}}),
        ("codex", {"url": URL, "bearer_token_env_var": "T"}),
        ("copilot", {"type": "http", "url": URL, "headers": {"Authorization": "Bearer ${T}"}, "tools": ["*"]}),
        (
            "goose",
            {
                "type": "streamable_http",
                "uri": URL,
                "headers": {"Authorization": "Bearer ${T}"},
                "env_keys": ["T"],
                "name": "crm",
                "enabled": True,
                "description": "",
            },
        ),
        ("kiro", {"url": URL, "headers": {"Authorization": "Bearer ${T}"}}),
        ("opencode", {"type": "remote", "url": URL, "headers": {"Authorization": "Bearer {env:T}"}}),
        ("roo-code", {"type": "streamable-http", "url": URL, "headers": {"Authorization": "Bearer ${env:T}"}}),
        ("windsurf", {"serverUrl": URL, "headers": {"Authorization": "Bearer ${env:T}"}}),
    ],
)
def test_a_reference_is_spelt_as_the_host_spells_it(host, expected):
    server = Server("crm", url=URL, headers={"Authorization": "Bearer ${T}"})
    assert write_server(users_file(host), server).entry == expected


def test_values_and_the_hosts_own_references_are_put_in():
    server = Server("db", ["sh", "${OWN}", "${DIR}"], env={"A": "${SECRET}", "B": "${ASKED}"})
    written = write_server(
        users_file("vscode"), server, values={"SECRET": "s"}, spelt={"ASKED": "${input:b}"}, public=["DIR"]
    )
    assert written.entry["args"] == ["${OWN}", "${env:DIR}"]
    assert written.entry["env"] == {"A": "s", "B": "${input:b}"}


@pytest.mark.parametrize(
    ("host", "settings", "named"),
    [
        ("claude-code", {"deny": ["drop"]}, "drop"),
        ("claude-code", {"enabled": False}, "disabled"),
        ("claude-desktop", {"env": {"A": "${TOKEN}"}}, "TOKEN"),
        ("cline", {"allow": ["get"]}, "get"),
        ("codex", {"env": {"A": "${TOKEN}"}}, "TOKEN"),
        ("copilot", {"allow": ["get_*"]}, "get_*"),
        ("goose", {"allow": []}, "none"),
        ("goose", {"allow": ["get"], "deny": ["g*"]}, "get"),
        ("goose", {"command": [], "url": URL, "transport": "sse"}, "SSE"),
        ("kiro", {"deny": ["drop_*"]}, "drop_*"),
        ("roo-code", {"confirm": ["drop"]}, "drop"),
        ("windsurf", {"cwd": "/srv"}, "folder"),
    ],
)
def test_what_a_host_cannot_express_is_named(host, settings, named):
    (obstacle,) = write_server(users_file(host), replace(Server("db", ["db"]), **settings)).obstacles
    assert named in obstacle


def test_a_restriction_that_the_host_still_has_is_no_obstacle(hosts_home):
    (hosts_home / ".claude").mkdir()
    (hosts_home / ".claude/settings.json").write_text(json.dumps({"permissions": {"deny": ["mcp__db__drop"]}}))
    assert not write_server(users_file("claude-code"), Server("db", ["db"], deny=["drop"])).obstacles
    assert write_server(users_file("claude-code"), Server("other", ["db"], deny=["drop"])).obstacles


def test_a_key_that_holds_a_secret_is_not_remembered():
    own = {"oauth": {"tokens": {"access_token": "opensesame"}}, "env": {"API_KEY": "opensesame"}, "autoApprove": ["a"]}
    save(users_file("cline"), [], {"crm": {"url": URL, **own}})
    assert read_servers(users_file("cline"))[0]["crm"].own_keys == {"autoApprove": ["a"]}
