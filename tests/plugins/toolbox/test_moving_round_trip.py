"""`setup` and then `leave` give each of the thirteen hosts equal servers, and an interruption loses none."""

import itertools
import os
import random

import pytest
from everyday import settings, variables
from moving_home import CRM, FILES, SECRET, URL, entries, give, leave, move_in, path_of, set_up, snapshot

from mcp_footbridge import SettingsError
from mcp_footbridge_toolbox.editing.record import Record
from mcp_footbridge_toolbox.hosts import HOSTS, Server, bridge_entries, read_file, read_servers, write_server

READABLE = [name for name, host in HOSTS.items() if host.tables]
NAMES = ["crm", "files", "GitHub work", "büro", "a.b", "db_1"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    return move_in(tmp_path, monkeypatch)


def some_server(rng, name):
    """Few values, so that hosts often have the same server, and often another one of the same name."""
    secret = rng.choice([SECRET, "ghp_" + "x7Kq2" * 7, "p4ss/W0rd+9f8e7d6c5b4a"])
    if rng.random() < 0.5:
        headers = rng.choice(
            [{}, {"Authorization": f"Bearer {secret}"}, {"X-Api-Key": "${SHELL_KEY}", "X-Org": "acme"}]
        )
        server = Server(name, url=URL + rng.choice(["", "/2", f"?api_key={SECRET}"]), headers=headers)
    else:
        env = rng.choice([{}, {"API_TOKEN": secret, "MODE": "fast"}, {"SHELL_KEY": "${SHELL_KEY}"}])
        arguments = [[], ["/my data", "--flag"], ["--token", SECRET]]
        server = Server(name, ["server", *rng.choice(arguments)], env=env)
    server.enabled = rng.random() < 0.85
    server.deny, server.allow = rng.choice([([], None), ([], None), (["drop"], None), ([], ["get", "list"])])
    server.timeout = rng.choice([None, None, 900])
    return server


def furnish(seed, *, plain=False):
    rng = random.Random(seed)
    for host in READABLE:
        file, written = read_file(path_of(host), host, may_be_empty=True), {}
        while not any(enabled for _, enabled in written.values()) or len(written) < 3:
            server = some_server(rng, rng.choice(NAMES))
            result = write_server(file, server)
            must_stay = not server.enabled and "env_keys" in result.entry
            if not (result.obstacles or must_stay or (plain and "mcp-remote" in str(result.entry))):
                written[server.name] = result.entry, server.enabled
        give(host, **{name: entry for name, (entry, _) in written.items()})


def test_there_are_thirteen():
    assert len(READABLE) == 13


@pytest.mark.parametrize("seed", range(3))
def test_each_host_gets_its_entries_back(seed):
    furnish(seed)
    before = {host: entries(host) for host in READABLE}
    assert set_up() == 0
    assert {host: list(entries(host)) for host in READABLE} == {host: ["bridge"] for host in READABLE}
    after_setup = snapshot()
    assert {path.name for path, content in after_setup.items() if SECRET.encode() in content} == {"variables.toml"}
    assert set_up() == 0
    assert snapshot() == after_setup
    assert leave() == 0
    assert {host: entries(host) for host in READABLE} == before
    assert not variables()
    assert not settings().get("upstreams")


@pytest.mark.parametrize("seed", range(10, 12))
def test_servers_are_equal_also_if_their_entries_are_written_anew(seed):
    def servers():
        return {host: read_servers(read_file(path_of(host), host))[0] for host in READABLE}

    furnish(seed, plain=True)
    before = servers()
    set_up()
    record = Record()
    for place in record.places.values():
        for origin in place.origins.values():
            origin.entry = None
    record.save()
    assert leave() == 0
    assert servers() == before


def servers_of(host):
    """Return the names that a host reaches, by itself or through the bridge."""
    own = entries(host)
    behind = settings()["profiles"][host]["upstreams"] if bridge_entries(own) else []
    assert all(name in settings()["upstreams"] for name in behind)
    assert "crm" not in behind or SECRET in variables().values()
    return {*own, *behind} - {"bridge"}


@pytest.mark.parametrize("failure", [KeyboardInterrupt, PermissionError(13, "Permission denied")])
@pytest.mark.parametrize("command", [set_up, leave])
def test_a_failure_at_any_write_loses_no_server_and_another_run_finishes(command, failure, tmp_path, monkeypatch):
    real_replace = os.replace
    for step in itertools.count():
        (tmp_path / str(step)).mkdir()
        move_in(tmp_path / str(step), monkeypatch)
        give("claude-code", crm=CRM)
        give("cursor", crm=CRM, files=FILES)
        if command is leave:
            set_up()
        targets = []

        def failing(source, target, targets=targets, step=step):
            if target not in targets:
                targets.append(target)
            if targets.index(target) == step:
                raise failure
            real_replace(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", failing)
            patch.setattr("time.monotonic", itertools.count(step=10).__next__)  # A file in use is waited for.
            try:
                status = command()
            except (KeyboardInterrupt, SettingsError):
                status = 2
        if len(targets) <= step:
            break
        assert status != 0
        assert [servers_of("claude-code"), servers_of("cursor")] == [{"crm"}, {"crm", "files"}]
        assert command() == 0
        if command is set_up:
            assert list(settings()["upstreams"]) == ["crm", "files"]
            assert list(settings()["profiles"]) == ["claude-code", "cursor"]
            assert list(variables().values()) == [SECRET]
            assert list(entries("cursor")) == ["bridge"]
            leave()
        assert [entries("claude-code"), entries("cursor")] == [{"crm": CRM}, {"crm": CRM, "files": FILES}]
    assert step == 5
