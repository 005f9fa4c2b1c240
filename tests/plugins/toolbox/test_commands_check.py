"""Tests `check`, and the masking that all commands share."""

import asyncio
import json
import ssl
import sys

import pytest
import trustme
from test_commands import failures, run, written

from mcp_footbridge.testing import FakeUpstream
from support import MODERN, TOKEN, install_plugin, needs_own_certificates


async def test_check_tells_where_each_setting_came_from(upstream, tmp_path):
    config = written(tmp_path, '[allowlist]\nallow = ["echo"]\n[truncate]\nmax_chars = 500')
    arguments, env = ("check", upstream.url, *config), {"MCP_BRIDGE_TRUNCATE_MAX_CHARS": "900"}
    plain, as_json = await asyncio.gather(run(*arguments, env=env), run(*arguments, "--json", env=env))
    data = json.loads(as_json.out)
    rows = {row["name"]: (row["value"], row["from"]) for row in data["settings"]}
    assert rows["upstream_url"] == (upstream.url, "the command line")
    assert rows["allowlist.allow"] == (["echo"], str(config[1]))
    assert rows["truncate.max_chars"] == (900, "MCP_BRIDGE_TRUNCATE_MAX_CHARS")
    assert rows["reinit.budget"] == (20, "the default")
    assert data["ok"] and data["plugins"]["main"][:3] == ["compat", "truncate", "allowlist"]
    assert (plain.status, plain.err) == (0, "") and "truncate > allowlist" in plain.out and "All is well" in plain.out
    assert not upstream.calls and not upstream.sessions


async def test_check_tells_where_a_named_upstreams_settings_came_from(upstream, tmp_path):
    folder = tmp_path / "kept in a folder"
    folder.mkdir()
    config = written(folder, f'upstreams.one.url = "{upstream.url}"')
    env = {"MCP_BRIDGE_UPSTREAMS": json.dumps({"two": {"url": upstream.url}})}
    done = await run("check", "--json", *config, env=env)
    sources = {row["name"]: row["from"] for row in json.loads(done.out)["settings"]}
    assert sources["upstreams.one.url"] == str(config[1])
    assert sources["upstreams.two.url"] == "MCP_BRIDGE_UPSTREAMS"


async def test_check_holds_the_policies_against_the_catalogue(upstream, tmp_path):
    settings = """
        allowlist.allow = ["ecko", "write"]
        guard.rules.nothing.path.no_flags = true
        facade.actions.act = { description = "Act.", steps = [{ tool = "absent" }] }
    """
    done = await run("check", "--json", upstream.url, *written(tmp_path, settings))
    found = failures(done)
    assert (done.status, done.err) == (1, "") and found.keys() == {"allowlist", "guard", "facade"}
    assert "nearest is 'echo'" in found["allowlist"]["message"]
    assert {name for name, one in found.items() if "tools --raw" in one["remedy"]} == {"allowlist", "guard"}


async def test_a_settings_error_is_a_finding():
    done = await run("check", "--json", env={"MCP_BRIDGE_ALOWED_TOOLS": "x"})
    assert done.status == 2 and "Did you mean MCP_BRIDGE_ALLOWED_TOOLS?" in failures(done)["settings"]["message"]


@needs_own_certificates
async def test_check_tells_an_untrusted_certificate_from_a_refused_credential(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    env = {"MCP_BRIDGE_UPSTREAM_HEADERS": json.dumps({"Authorization": f"Bearer {TOKEN}"})}
    async with FakeUpstream(tls=context) as upstream:
        upstream.script("POST", lambda exchange: exchange.respond(401))
        untrusted = await run("check", "--json", upstream.url)
        refused = await run(
            "check", "--json", upstream.url, env={**env, "MCP_BRIDGE_CA_FILE": str(tmp_path / "ca.pem")}
        )
    assert "ca_file" in failures(untrusted)["TLS"]["message"]
    assert list(failures(refused)) == ["sign-in"] and "the certificate is trusted" in refused.out


async def test_check_names_the_upstreams_own_protocol_and_shows_a_plugins_status(tmp_path):
    source = "from mcp_footbridge import Plugin\nclass Test(Plugin):\n always = True\n def status(self): return 'merry'"
    async with FakeUpstream(protocol=MODERN) as upstream:
        done = await run("check", upstream.url, env=install_plugin(tmp_path, "mood", source))
    assert done.status == 0 and f"{MODERN}, without sessions" in done.out and done.out.count("merry") == 1


@pytest.mark.parametrize("trouble", [None, "refusal", "start"])
async def test_no_command_shows_a_secret(upstream, trouble):
    secrets = ["pa55word", "Key0123456789abcdefg", "querysecret", TOKEN, "referredto"]
    upstream.add_tool("leak", " ".join(secrets), description=" ".join(secrets))
    if trouble == "refusal":
        upstream.script("POST", lambda exchange: exchange.respond(400, " ".join(secrets).encode()))
    env = {
        "MCP_BRIDGE_UPSTREAM_URL": upstream.url.replace("//", "//me:{}@".format(*secrets))
        + "/{1}?q={2}".format(*secrets),
        "MCP_BRIDGE_UPSTREAM_HEADERS": json.dumps({"Authorization": f"Bearer {TOKEN}", "X-Tenant": "${TENANT}"}),
        "TENANT": "referredto",
        **({"MCP_BRIDGE_SECRETS_ENV_ARGUMENTS": '{"echo": {"a": "${UNSET}"}}'} if trouble == "start" else {}),
    }
    commands = (["check"], ["check", "--json"], ["tools", "--json"], ["call", "leak"], ["ttl", "--limit", "0.1"])
    for command, done in zip(commands, await asyncio.gather(*(run(*one, env=env) for one in commands)), strict=True):
        assert done.status == {None: 0, "refusal": 1, "start": 2}[trouble], done.all
        # An answer is masked as for a host, which sees the value of a query parameter that is no credential.
        shown = ["querysecret"] if command[0] == "call" and not trouble else []
        assert [secret for secret in secrets if secret in done.all] == shown


async def test_a_secret_argument_that_a_dying_server_quotes_is_masked():
    server = ["--", sys.executable, "-c", "import sys; input(); sys.exit(str(sys.argv))", "--api-key", "opensesame"]
    for done in await asyncio.gather(*(run(name, *server) for name in ("check", "tools"))):
        assert done.status == 1 and "'--api-key', '[masked]'" in done.all and "opensesame" not in done.all
