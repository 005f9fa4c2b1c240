"""The scenarios. Each gets a Session, plays the model, and checks what the host showed it."""

import json
import os
import re
import time
from pathlib import Path

from hosts import write
from session import BRIDGE, HERE, PORT, SECRET

REMOTE = f'upstream_url = "http://127.0.0.1:{PORT}/mcp"\n'
TOKEN = 'secrets_env.headers.Authorization = "Bearer ${CRM_TOKEN}"\n'
SHOP = f'upstreams.shop = {{ openapi = "{HERE / "awkward.json"}", base_url = "http://127.0.0.1:{PORT}/api" }}\n'
FACADE = """
[facade]
expose = ["*"]
[facade.actions.greet]
description = "Greets."
input.properties.who = { type = "string", default = "you", maxLength = 20 }
steps = [{ tool = "echo", arguments = { word = "{{ input.who }}" } }]
[facade.actions.no_input]
description = "Takes nothing."
steps = [{ tool = "echo" }]
"""
SCENARIOS = {}


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def local_server(s, before):
    """Settings for a filesystem server as a second upstream, with a shell command before it."""
    return f'upstreams.fs.command = ["sh", "-c", "{before} exec mcp-server-filesystem {s.project}"]\n'


def messages(s, method):
    return [message for message in s.wire() if message.get("method") == method]


def answer(s, request):
    return next((m for m in s.wire() if m["from"] == "bridge" and "method" not in m and m["id"] == request["id"]), {})


def label(message):
    return message.get("method") or f"{'error' if 'error' in message else 'answer'} {message['id']}"


def timeline(s):
    """Notes the handshake and the list traffic, in seconds from the host's first message."""
    wire = [m for m in s.wire() if m.get("method") != "tools/call" and "content" not in m.get("result", {})]
    said = [f"{m['time'] - wire[0]['time']:.1f} {label(m)}" for m in wire]
    s.note("wire: " + ", ".join(said[:24]))


@scenario
def entry(s):
    """With the printed entry, remote and local calls work, secrets stay out, and nothing is left running."""
    write(s.project / "key.txt", f"key={SECRET}")
    s.start_upstream()
    s.start(REMOTE + TOKEN + local_server(s, "sleep 600 >/dev/null &"), tap=False)
    s.wait_for()
    s.check("ran echo" in s.call("echo", word="hi"), "a call works")
    s.check(s.upstream_calls()[0]["authorization"] == f"Bearer {SECRET}", "the token reaches the upstream")
    s.check(all("[masked]" in s.call("whoami", fail=fail) for fail in (False, True)), "an echoed token is masked")
    s.check(s.host.name("fs__read_text_file") in s.wait_for("fs__read_text_file"), "the local server's tools arrive")
    seen = s.call("fs__read_text_file", path=str(s.project / "key.txt"))
    s.check("key=[masked]" in seen, f"so is one in a file: {seen[:150]!r}")
    s.check(s.finish() == 0, "the host exits with 0")
    s.check(SECRET not in s.model.log.read_text(), "the token is in no request to the model")
    s.kill_upstream()
    time.sleep(5)
    left = s.processes()
    s.check(not left, f"nothing runs 5 s later: {left}")


@scenario
def portable(s):
    """The entry for a team works once the bridge is on the host's PATH."""
    s.env["PATH"] += f":{Path(BRIDGE[0]).parent}"
    s.start_upstream()
    s.start(REMOTE + TOKEN, "--portable", tap=False)
    s.wait_for()
    s.check("ran echo" in s.call("echo", word="hi"), "a call works")
    s.finish()


@scenario
def catalogue(s):
    """Every tool that the bridge lists reaches the model, and the awkward ones can be called."""
    folder = os.environ.get("CATALOGUES")
    saved = (
        [tool for path in sorted(Path(folder).glob("*.json")) for tool in json.loads(path.read_text())["tools"]]
        if folder
        else []
    )
    write(s.folder / "saved.json", {"tools": list({tool["name"]: tool for tool in saved}.values())})
    s.start_upstream(s.folder / "saved.json")
    s.start(REMOTE + SHOP + "[truncate]" + FACADE)
    seen = s.wait_for("shop__ping")
    ours = {tool["name"]: tool for tool in answer(s, messages(s, "tools/list")[-1])["result"]["tools"]}
    for_apps = [name for name, tool in ours.items() if tool.get("_meta", {}).get("ui", {}).get("visibility") == ["app"]]
    ours = {
        name: tool
        for name, tool in ours.items()
        if s.host.name(name) in seen or name not in (*for_apps, *s.host.withheld)
    }
    write(s.folder / "catalogues.json", {"bridge": ours, "model": seen})
    s.note("opening: " + json.dumps([(m["method"], m["params"]) for m in s.wire()[:1]]))
    s.check(len(seen) == len(ours), f"the model can get at {len(seen)} of {len(ours)} tools")
    renamed = sorted(set(seen) - set(map(s.host.name, ours)))
    s.note(f"not under their own names: {[name for name in ours if s.host.name(name) not in seen]}; instead: {renamed}")
    s.note(f"the longest name has {max(map(len, seen))} characters")
    changed = [
        name for name, tool in ours.items() if seen.get(s.host.name(name), {}).get("schema") != tool["inputSchema"]
    ]
    s.note(f"{len(changed)} schemas differ: see catalogues.json")
    calls = {
        "greet": {},
        "no_input": {},
        "shop__ping": {},
        "shop__pets_create": {"body": {"name": None, "tag": 7, "extra": {"a": 1}}},
    }
    for name, arguments in calls.items():
        result = s.call(name, **arguments)
        s.check(re.search("ran echo|/api/", result), f"{name}: {result[-110:]!r}")
    for name in [name for name in seen if "shop__list" in name]:
        s.check("/api/long" in s.host.call(s, name, {}), f"{name} can be called")
    s.finish()


@scenario
def pages(s):
    """With truncate's defaults, the model sees each line of a long answer by following the hints."""
    s.start_upstream()
    s.start(REMOTE + "[truncate]\n")
    s.wait_for()
    s.note(f"a short answer with both forms: {s.call('report', filler='ascii', lines=1, structured='summary')!r}")
    answers = [
        ("ascii", 900, ""),
        ("ascii", 900, "mirror"),
        ("ascii", 900, "summary"),
        ("cjk", 1400, ""),
        ("short", 5000, ""),
        ("quotes", 1300, ""),
    ]
    for filler, lines, structured in answers:
        seen = [s.call("report", filler=filler, lines=lines, structured=structured)]
        while len(seen) < 9:
            cursor = re.search(r'cursor=\\*"([\w-]+)', seen[-1])
            if not cursor:
                break
            seen.append(s.call("read_more", cursor=cursor[1]))
        write(s.folder / f"pages-{filler}-{lines}-{structured}.txt", "\n=====\n".join(seen))
        count = len(set(re.findall(r"L\d{5}", "".join(seen))))
        sizes = [len(page) for page in seen]
        s.check(count == lines, f"{filler} {structured}: {count} of {lines} lines, in pages of {sizes} characters")
    s.finish()


@scenario
def offered_arguments(s):
    """A parameter that the host adds to our schemas is not refused when the model uses it."""
    s.start_upstream()
    s.start(REMOTE + SHOP + FACADE)
    tools = s.wait_for("shop__ping")
    for name in ("no_input", "shop__ping"):
        added = dict.fromkeys((tools[s.host.name(name)].get("schema") or {}).get("properties", {}), True)
        result = s.call(name, **added)
        s.check(re.search("ran echo|/api/", result), f"{name} with {added}: {result[-220:]!r}")
    s.finish()


@scenario
def first_look(s):
    """A model that looks for the tools at once finds them."""
    s.start_upstream()
    s.start(REMOTE)
    s.receive()
    s.note(
        f"the first request names our tools: {'whoami' in json.dumps(s.request)}; "
        f"has their schemas: {bool(s.host.listed(s))}"
    )
    s.check(s.host.catalogue(s), "the first look finds tools")
    timeline(s)
    s.finish()


@scenario
def slow_first_look(s):
    """The first look finds the tools of a local server that takes 4 s to start."""
    s.start(local_server(s, "sleep 4;"))
    s.check(s.host.name("fs__read_text_file") in s.host.catalogue(s), "the first look finds its tools")
    timeline(s)
    s.finish()


@scenario
def unset_secret(s):
    """The user forgot to set the entry's variable. The bridge says so, and sends nothing."""
    s.start_upstream()
    s.start(REMOTE + TOKEN, secret=None)
    s.wait_for(seconds=8)
    sent = {request["authorization"] for request in s.upstream_requests()}
    s.check(not sent, f"nothing is sent upstream: {sent or ''}")
    s.finish()


@scenario
def restart(s):
    """The upstream is killed and restarted between two calls."""
    s.start_upstream()
    s.start(REMOTE)
    s.wait_for()
    s.call("echo", word="before")
    s.kill_upstream()
    s.start_upstream()
    s.check("ran save_note" in s.call("save_note", word="after"), "a write after the restart works")
    s.check(len(s.upstream_calls()) == 3, "it was refused once, and ran once")
    s.finish()


@scenario
def new_tool(s):
    """An upstream that does not announce listChanged comes back from a restart with one more tool."""
    if not s.host.lists_again:
        return s.note("this host never lists the tools again")
    s.start_upstream()
    s.start(REMOTE)
    s.wait_for()
    s.kill_upstream()
    write(
        s.folder / "new.json", {"tools": [{"name": "added", "description": "New.", "inputSchema": {"type": "object"}}]}
    )
    s.start_upstream(s.folder / "new.json")
    s.call("echo", word="after")
    s.check(s.host.name("added") in s.wait_for("added", 12), "the added tool reaches the model")
    timeline(s)
    s.finish()


@scenario
def slow_second(s):
    """A second upstream takes 8 s to start, as with npx, and nothing is stored for it yet."""
    s.start_upstream()
    s.start(REMOTE + local_server(s, "sleep 8;"))
    s.check(s.host.name("fs__read_text_file") in s.wait_for("fs__read_text_file", 25), "its tools arrive")
    timeline(s)
    s.finish()


@scenario
def late(s):
    """The upstream is down at the start, and up 35 s later: after the bridge's 20 s budget and most hosts' 30 s limit.

    The user once ran `check` while it was up.
    """
    s.start_upstream()
    s.run_bridge(REMOTE, "check")
    s.kill_upstream()
    s.start(REMOTE)
    s.receive()
    first = s.received
    while not s.wire():
        time.sleep(0.2)
    s.note(f"the model was first asked {first - s.wire()[0]['time']:.1f} s after the host's first message")
    time.sleep(max(0, s.wire()[0]["time"] + 35 - time.time()))
    s.start_upstream()
    found = s.host.name("echo") in s.wait_for("echo", 30)
    s.check(found and "ran echo" in s.call("echo", word="hi"), "the tools arrive, and a call works")
    timeline(s)
    s.finish()


@scenario
def confirm(s):
    """With nobody to say yes, neither a call under [guard] confirm nor an action with confirm runs."""
    s.start_upstream()
    s.start(REMOTE + 'guard.confirm = ["save_note"]' + FACADE + 'confirm = "Go on?"\n')
    s.wait_for()
    for name in ("save_note", "no_input"):
        before, result = len(s.upstream_calls()), s.call(name)
        s.check(len(s.upstream_calls()) == before, f"{name} did not run: {result[-150:]!r}")
    replies = [
        m.get("result") or m["params"]["inputResponses"]
        for m in s.wire()
        if m["from"] == "host" and '"action"' in json.dumps(m)
    ]
    s.note(f"the host's replies to the question: {replies}")
    s.finish()


@scenario
def signatures(s):
    """With signatures, the model's first request has all of them, uncut."""
    fields = {f"argument_{n}": {"type": "integer"} for n in range(4)}
    schema = {"type": "object", "properties": fields}
    tools = [{"name": f"change_{n}", "description": "Changes.", "inputSchema": schema} for n in range(150)]
    write(s.folder / "many.json", {"tools": tools})
    s.start_upstream(s.folder / "many.json")
    settings = REMOTE + local_server(s, "") + "[truncate]\n[cache]\nlazy = true\n[search]\nsignatures = true\n"
    s.run_bridge(settings, "check")
    s.start(settings)
    s.receive()
    first = letters_in(s.request)
    listed = answer(s, messages(s, "tools/list")[-1])["result"]["tools"]
    cut = [tool["name"] for tool in listed if letters_in(tool["description"]) not in first]
    s.check(max(len(tool["description"]) for tool in listed) > 1900, "a description is nearly as long as it may be")
    s.check("read_text_file(" in json.dumps(s.request), "a signature is in the first request")
    s.check(not cut, f"no description is missing or cut: {cut or ''}")
    s.finish()


def letters_in(value):
    """Reduce a value to its letters and digits, since each host escapes and indents descriptions in its own way."""
    return re.sub(r"\\+[nt]|[^A-Za-z0-9]", "", json.dumps(value))


@scenario
def roots(s):
    """A lazy server whose argument names another folder works in the host's project from its first call on."""
    settings = local_server(s, "").replace(str(s.project), str(s.folder / "tmp")) + "cache.lazy = true\n"
    s.run_bridge(settings, "check")
    s.start(settings)
    s.wait_for("fs__list_allowed_directories")
    seen = s.call("fs__list_allowed_directories")
    has_roots = any('"roots"' in json.dumps(message) for message in s.wire() if message["from"] == "host")
    expected = s.project if has_roots else s.folder / "tmp"
    s.check(str(expected) in seen, f"the first call works in {expected.name}: {seen[-150:]!r}")
    s.finish()
