"""`mcp-footbridge suggest`, from a real log to actions that run."""

import asyncio
import json
import random
import re
import subprocess
import sys
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_footbridge import Plugin, hook, write_toml
from mcp_footbridge.commands import Parser, Setup
from mcp_footbridge.testing import FakeUpstream, connect, spawn
from mcp_footbridge_allowlist import Allowlist
from mcp_footbridge_audit import Audit
from mcp_footbridge_audit.suggest.actions import ActionWriter
from mcp_footbridge_audit.suggest.catalogue import read_catalogue
from mcp_footbridge_audit.suggest.chains import find_chains
from mcp_footbridge_audit.suggest.history import read_history
from mcp_footbridge_audit.suggest.links import find_links
from mcp_footbridge_audit.suggest.report import actions_text
from mcp_footbridge_audit.suggest.templates import constant, reference, template
from mcp_footbridge_audit.suggest.toml_text import comment
from mcp_footbridge_facade import Facade
from mcp_footbridge_facade.templates.template import Template
from mcp_footbridge_secrets_env import SecretsEnv
from support import TOKEN, refused, said, text

PLUGINS = {"audit": Audit, "allowlist": Allowlist, "facade": Facade, "secrets_env": SecretsEnv}
ORDERS = "find_user_then_cancel_order"


class Desk:
    """An upstream, the settings in front of it, and their log."""

    def __init__(self, upstream, folder):
        self.upstream, self.file, self.log = upstream, folder / "bridge.toml", folder / "audit.jsonl"
        self.write_settings()
        self.offer("find_user", lambda email: {"user": {"id": f"u-{email}-9041", "email": email}})
        self.offer("open_orders", lambda user_id, **_: [{"number": f"o-{user_id}", "state": "open"}])
        self.offer("cancel_order", lambda **_: "done", read_only=False)

    def write_settings(self, more=""):
        self.file.write_text(f'upstream_url = "{self.upstream.url}"\naudit.path = "audit.jsonl"\n{more}', "utf-8")

    def offer(self, name, answer, read_only=True, **definition):
        self.upstream.tools = [tool for tool in self.upstream.tools if tool["name"] != name]
        self.upstream.add_tool(name, lambda **given: json.dumps(answer(**given)), read_only=read_only, **definition)

    def bridge(self, tables):
        plugins = {name: PLUGINS[name] for name in tables if name in PLUGINS}
        return connect(self.upstream, plugins, tables, env={"KEY": TOKEN})

    async def record(self, task, times=4, arguments=True, **tables):
        async with self.bridge(
            {"audit": {"path": str(self.log), "flow": True, "arguments": arguments}, **tables}
        ) as host:

            async def call(name, /, **given):
                return json.loads(await said(host.call(name, **given)))

            for number in range(times):
                await task(call, number)

    async def suggest(self, *flags, status=0):
        command = [sys.executable, "-m", "mcp_footbridge", "suggest", "--config", self.file, *flags]
        done = await asyncio.to_thread(subprocess.run, command, capture_output=True, encoding="utf-8", check=False)
        assert done.returncode == status, done.stderr
        self.output = done.stdout
        self.settings = None if flags else tomllib.loads(self.file.read_text("utf-8-sig") + done.stdout)
        return (self.settings or tomllib.loads(done.stdout)).get("facade", {}).get("actions", {})

    def with_suggestions(self):
        return self.bridge({name: table for name, table in self.settings.items() if name != "audit"})

    async def sent_by(self, action, /, **inputs):
        """Run a suggested action, and return the calls that it made."""
        self.upstream.calls.clear()
        async with self.with_suggestions() as host:
            await said(host.call(action, **inputs))
        return self.upstream.calls


@pytest.fixture
def desk(upstream, tmp_path):
    return Desk(upstream, tmp_path)


async def cancel_an_order(call, number):
    user = await call("find_user", email=f"buyer{number}@example.org")
    for _ in range(number % 3):
        await call("echo", text=json.dumps({"aside": number, "state": "open"}))
    orders = await call("open_orders", user_id=user["user"]["id"], state="open")
    await call("cancel_order", number=orders[0]["number"], notify=user["user"]["email"])


async def test_a_chain_becomes_one_action_with_true_figures(desk):
    await asyncio.gather(desk.record(cancel_an_order, 3), desk.record(cancel_an_order, 2))
    lines = desk.log.read_text().splitlines(keepends=True)
    desk.log.with_name("audit.jsonl.1").write_text("".join(lines[:9]))
    desk.log.write_text("".join(lines[7:]) + '{"v":1,"ti')
    assert list(await desk.suggest()) == [ORDERS]
    unread = sum(one["result_bytes"] for one in map(json.loads, lines) if one["tool"] in ("find_user", "open_orders"))
    assert f"Seen 5 times. It would have saved 10 calls and {unread:,} bytes" in desk.output
    assert await desk.sent_by(ORDERS, email="new") == [
        ("find_user", {"email": "new"}),
        ("open_orders", {"user_id": "u-new-9041", "state": "open"}),
        ("cancel_order", {"number": "o-u-new-9041", "notify": "new"}),
    ]


async def test_without_recorded_arguments_all_that_did_not_flow_is_an_input(desk):
    await desk.record(cancel_an_order, arguments=False)
    assert (await desk.suggest())[ORDERS]["input"]["required"] == ["email", "state"]


async def test_an_action_stops_at_a_choice_that_the_model_never_had(desk):
    await desk.record(cancel_an_order)
    await desk.suggest()
    desk.offer("open_orders", lambda **_: [{"number": "one"}, {"number": "two"}])
    desk.upstream.calls.clear()
    async with desk.with_suggestions() as host:
        await refused(host.call(ORDERS, email="new"))
    assert "cancel_order" not in dict(desk.upstream.calls)


async def writes_nothing(desk, action=ORDERS, **inputs):
    desk.upstream.calls.clear()
    async with desk.with_suggestions() as host:
        await refused(host.call(action, **inputs))
    return desk.upstream.calls and "cancel_order" not in dict(desk.upstream.calls)


@pytest.mark.parametrize("usual_length", [1, 3])
async def test_no_write_takes_one_of_several_items_unasked(desk, usual_length):
    def orders(user_id, **_):
        return [{"number": f"o-{n}-{user_id}"} for n in range(usual_length if "buyer" in user_id else 2)]

    desk.offer("open_orders", lambda user_id, **_: orders(user_id.replace("buyer0", "regular")))
    await desk.record(cancel_an_order)
    await desk.suggest()
    desk.upstream.calls.clear()
    async with desk.with_suggestions() as host:
        host.answers["elicitation/create"] = {"action": "decline"}
        await refused(host.call(ORDERS, email="new"))
        assert "cancel_order" not in dict(desk.upstream.calls)
        host.answers["elicitation/create"] = {"action": "accept"}
        await said(host.call(ORDERS, email="buyer9"))
    assert ("Run cancel_order_3 with o-0-u-new-9041" in str(host.requests)) == (usual_length > 1)


@pytest.mark.parametrize(
    "answer",
    [
        {"author": {"id": None}, "payer": {"id": None, "name": "n"}},
        {"author": {"id": ""}, "payer": {"id": "", "name": "n"}},
        {"author": {"id": "unknown"}, "payer": {"id": "unknown", "name": "n"}},
        {"author": {"id": "90001"}, "payer": {"id": "90002", "name": "n"}},
    ],
    ids=["null", "empty", "no number", "two places that were always equal"],
)
async def test_a_write_is_not_sent_with_a_value_that_may_be_wrong(desk, answer):
    def find(email):
        return {"author": {"id": f"9000{len(email)}"}, "payer": {"id": f"9000{len(email)}", "name": "n"}}

    async def task(call, number):
        await call("cancel_order", user_id=int((await call("find_user", email="e" * number))["payer"]["id"]))

    desk.offer("find_user", find)
    await desk.record(task)
    await desk.suggest()
    assert (await desk.sent_by(ORDERS, email="seven77"))[1] == ("cancel_order", {"user_id": 90007})
    desk.offer("find_user", lambda email: answer)
    assert await writes_nothing(desk, email="a")


@pytest.mark.parametrize("arguments", [True, False])
@pytest.mark.parametrize(
    ("sentence", "spelt", "other"),
    [
        ("Created order #{} for 3 days, at 10:30.", int, "Orders #1 and #2 are in the way."),
        ("已创建订单{}。", int, "Nothing was created."),
        ("Order SHOP-{0} is new. SHOP-{0} costs 1,200.50.", "SHOP-{}".format, "SHOP-1 is like SHOP-2."),
        ("See http://127.0.0.1:3000/api/v1/orders/{}.", str, "See http://127.0.0.1:3000/api/v1/orders/"),
        ("/orders/new order {}.md", "/orders/new order {}.md".format, "No matches found"),
    ],
)
async def test_an_id_flows_out_of_plain_text(desk, arguments, sentence, spelt, other):
    def offer(answer):
        desk.upstream.tools = [tool for tool in desk.upstream.tools if tool["name"] != "place"]
        desk.upstream.add_tool("place", answer)

    offer(lambda what: sentence.format(len(what) + 10))
    async with desk.bridge({"audit": {"path": str(desk.log), "flow": True, "arguments": arguments}}) as host:
        for number in range(4):
            await said(host.call("place", what="x" * number))
            await said(host.call("cancel_order", order=spelt(number + 10)))
    assert arguments or not {"SHOP", "Created", "orders"} & set(re.findall(r"\w+", desk.log.read_text("utf-8")))
    await desk.suggest()
    assert (await desk.sent_by("place_then_cancel_order", what="x" * 30))[1][1] == {"order": spelt(40)}
    offer(lambda what: other)
    assert await writes_nothing(desk, "place_then_cancel_order", what="x")


async def test_a_bare_number_in_the_text_of_a_read_may_be_a_count(desk):
    desk.offer("find_user", lambda email: {"note": f"Found user {len(email) + 10}"})

    async def task(call, number):
        await call("find_user", email="x" * number)
        await call("cancel_order", user=number + 10)

    await desk.record(task)
    assert "confirm" in (await desk.suggest())[ORDERS]["steps"][-1]


async def test_an_argument_that_the_settings_have_hidden_since_is_pointed_out(desk):
    schema = {"type": "object", "properties": {"number": {}, "notify": {}}}
    desk.offer("cancel_order", lambda **_: "done", read_only=False, inputSchema=schema)
    await desk.record(cancel_an_order)
    desk.write_settings('annotate.hidden_arguments.cancel_order = ["notify"]')
    await desk.suggest()
    assert re.findall(r"of (\w+) lists no argument (\w+)", desk.output) == [("cancel_order_3", "notify")]


async def test_chains_that_begin_alike_are_kept_apart(desk):
    desk.offer("ship", lambda number: "done", read_only=False)

    async def task(call, number):
        user = await call("find_user", email=f"buyer{number}")
        orders = await call("open_orders", user_id=user["user"]["id"])
        await call("ship" if number % 2 else "cancel_order", number=orders[0]["number"])

    await desk.record(task, 7)
    assert list(await desk.suggest()) == [ORDERS, "find_user_then_ship"]


async def test_a_tool_that_a_plugin_above_the_facade_hides_is_no_step(desk):
    class Hider(Plugin):
        stage, always = "present", True

        @hook
        def on_list(self, tools):
            return [tool for tool in tools if tool["name"] != "cancel_order"]

    setup = Setup(Parser("suggest", "", example="").parse(["--config", str(desk.file)]))
    opened = setup.open
    setup.open = lambda plugins: opened({**plugins, "hider": Hider})
    exposed = (await read_catalogue(setup)).exposed
    assert "find_user" in exposed and "cancel_order" not in exposed


@pytest.mark.parametrize("junk", [None, [], [0], [[1]], {}, [{"ids": "new kind"}], [1.5], 7, "x", ["a", "b"]])
async def test_a_damaged_flow_costs_only_its_call(desk, junk):
    await desk.record(cancel_an_order)
    good = [json.loads(line) for line in desk.log.read_text().splitlines()]
    for key in ("argument", "type", "from", "same_as", "rarity", "result", "lengths", "call", "flow", "arguments"):

        def damaged(entry, key=key):
            return {name: junk if name == key else value for name, value in entry.items()}

        history = read_history(json.loads(json.dumps(good), object_hook=damaged))
        links, choices = find_links(history.conversations, 3)
        tools = {tool["name"]: tool for tool in desk.upstream.tools}
        proposals = [ActionWriter(runs, links, tools, lambda x: x).write() for runs in find_chains(links, choices, 3)]
        tomllib.loads(actions_text(list(filter(None, proposals)), ()))
        assert history.calls["find_user"] == 4


async def test_an_item_that_the_model_chose_is_not_taken_by_its_position(desk):
    desk.offer("open_orders", lambda user_id: {"first": f"0-{user_id}", "all": [f"{n}-{user_id}" for n in range(3)]})

    async def task(call, number):
        user = (await call("find_user", email=f"buyer{number}"))["user"]["id"]
        orders = await call("open_orders", user_id=user)
        await call("cancel_order", user_id=user, number=orders["all"][2 if number == 3 else 0])

    await desk.record(task, 6)
    assert list(await desk.suggest()) == ["find_user_then_open_orders"]
    assert "No action joins open_orders to cancel_order" in desk.output


@pytest.mark.parametrize("arguments", [True, False])
@pytest.mark.parametrize("conversations", [1, 4])
async def test_small_ids_flow_and_chance_matches_do_not(desk, arguments, conversations):
    numbers = iter(range(1, 99))

    def create(title):
        number = next(numbers)
        return {"id": number, "number": number, "state": "open", "comments": 0, "votes": 1, "size": 50, "ok": True}

    desk.offer("create_issue", create, read_only=False)
    desk.offer("label_issue", lambda **_: [], read_only=False)
    fixed = {"state": "open", "offset": 0, "page": 1, "limit": 50, "ok": True}

    async def task(call, number):
        issue = await call("create_issue", title=f"Crash {number}")
        await call("label_issue", index=issue["number"], **fixed)

    for _ in range(conversations):
        await desk.record(task, 4 // conversations, arguments)
    (action,) = (await desk.suggest()).values()
    others = fixed if arguments else {name: f"{{{{ input.{name} }}}}" for name in fixed}
    assert action["steps"][1]["arguments"] == {"index": "{{ create_issue_1.number }}", **others}


@pytest.mark.parametrize("arguments", [True, False])
async def test_unrelated_calls_with_small_values_give_no_action(desk, arguments):
    dice = random.Random(1)
    for name in "abcd":
        desk.offer(name, lambda **_: {"id": dice.randrange(12), "state": dice.choice(["open"] * 9 + ["closed"])})

    async def task(call, _):
        state = dice.choice(["open"] * 9 + ["closed"])
        await call(dice.choice("abcd"), id=dice.randrange(12), state=state, project="big-project-7")

    await desk.record(task, 400, arguments)
    assert not await desk.suggest() and "No action is proposed" in desk.output


async def test_awkward_keys_types_and_nesting(desk):
    def look_up(name):
        number = 90000 + len(name)
        return {"items": {"it's {{a}}": number}, "user-id": str(number + 100), "keys": [f"{name}-k1", f"{name}-k2"]}

    desk.offer("range", look_up)

    async def task(call, number):
        found = await call("range", name="n" * (number + 5))
        body = {"labels": [str(found["items"]["it's {{a}}"])], "a.b": int(found["user-id"])}
        body["first"], body["second"] = found["keys"]
        await call("cancel_order", body=body, keys=found["keys"], **({"note": f"n{number}"} if number else {}))

    await desk.record(task)
    assert (await desk.suggest())["range_then_cancel_order"]["input"]["required"] == ["name"]
    sent = await desk.sent_by("range_then_cancel_order", name="ab")
    body = {"labels": ["90002"], "a.b": 90102, "first": "ab-k1", "second": "ab-k2"}
    assert sent[1][1] == {"body": body, "keys": ["ab-k1", "ab-k2"]}


async def test_a_list_that_was_built_from_all_the_items_gives_no_action_of_a_fixed_length(desk):
    desk.offer("open_orders", lambda shop, size: [{"number": f"o-{size}-{n}"} for n in range(size // 4 + 1)])

    async def task(call, number):
        orders = await call("open_orders", shop="north", size=number)
        await call("cancel_order", shop="north", numbers=[order["number"] for order in orders])

    await desk.record(task, 12, arguments=False)
    assert not await desk.suggest()


async def test_calls_that_share_a_typed_value_are_joined_and_each_unused_read_is_answered(desk):
    async def task(call, number):
        await call("find_user", email=f"buyer{number}")
        await call("cancel_order", of=f"buyer{number}")

    await desk.record(task)
    await desk.suggest()
    assert "4 calls and 0 bytes" in desk.output and "judged find_user_1 before it wrote" in desk.output
    async with desk.with_suggestions() as host:
        answer = json.loads(await said(host.call(ORDERS, email="a")))
    assert answer == {"find_user_1": {"user": {"id": "u-a-9041", "email": "a"}}, "cancel_order_2": "done"}
    assert desk.upstream.calls[-1] == ("cancel_order", {"of": "a"})


async def test_steps_that_feed_one_call_are_joined_and_polling_is_not_repeated(desk):
    desk.offer("transfer", lambda source, target: {"job": f"{source}>{target}"}, read_only=False)
    desk.offer("poll", lambda job: "running")

    async def task(call, number):
        users = [(await call("find_user", email=f"{side}{number}"))["user"]["id"] for side in ("left", "right")]
        started = await call("transfer", source=users[0], target=users[1])
        for _ in range(2 + number % 2):
            await call("poll", job=started["job"])

    await desk.record(task, 6)
    assert list(await desk.suggest()) == ["find_user_then_poll"]
    sent = await desk.sent_by("find_user_then_poll", email="a", find_user_email="b")
    assert sent[3:] == [("poll", {"job": "u-a-9041>u-b-9041"})]


async def test_what_a_model_typed_stays_text_and_a_secret_is_no_constant(desk):
    odd = "cancel\n[guard] {{ x }}"
    desk.offer(odd, lambda **_: "done", description='Ends\n[allowlist]\n"it" {{ 7 * 7 }} ${KEY}')
    typed = {
        "note": "{{ 7 * 7 }} {% raw %} ${KEY} '\"\\\n[x]\r\x1b",
        "more": {"{{ k }}": [None, "{# #}", 1.5, " a ", {" b": [None]}]},
    }

    key = "ghp_" + "a1" * 18

    async def task(call, number):
        user = await call("find_user", email=f"buyer{number}")
        await call(odd, id=user["user"]["id"], header=f"Bearer {TOKEN}", password="hunter2", code=key, **typed)

    await desk.record(task, secrets_env={"headers": {"Authorization": "${KEY}"}})
    ((name, action),) = (await desk.suggest()).items()
    assert action["input"]["required"] == ["email", "header", "password", "code"]
    assert desk.settings.keys() == {"upstream_url", "audit", "facade"} and "hunter2" not in desk.output
    sent = await desk.sent_by(name, email="a", header="h", password="p", code="c")
    assert sent[1] == (odd, {"id": "u-a-9041", "header": "h", "password": "p", "code": "c", **typed})


TEXTS = st.text(st.sampled_from([*"{}%#$'\"\\ \n\r\x00\x1b\x7f\u2028aé😀_.", "N"]), max_size=8)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=20,
)


@given(VALUES, TEXTS)
def test_any_constant_key_and_comment_survives_toml_and_jinja(value, key):
    table = {"constant": constant(value), "reference": template(reference("step", (key, 0)))}
    loaded = tomllib.loads(comment(key) + write_toml({"arguments": table}, dotted=1))
    assert Template(loaded)({"step": {key: [7]}}) == {"arguments": {"constant": value, "reference": 7}}


async def test_inputs_have_the_tools_schemas_with_their_references(desk):
    node = {"type": "object", "properties": {"name": {"type": "string"}, "next": {"$ref": "#/$defs/Item"}}}
    email = {"type": "string", "minLength": 3, "default": None, "required": True}
    first = {"properties": {"email": email, "path": {"items": {"$ref": "#/$defs/Item"}}}, "$defs": {"Item": node}}
    second = {"properties": {"level": {"$ref": "#/$defs/Item"}}, "$defs": {"Item": {"enum": ["x0", "x1", None]}}}
    desk.offer("find_user", lambda email, path: f"id-of-{email}", inputSchema={"type": "object", **first})
    desk.offer("cancel_order", lambda **_: "done", inputSchema={"type": "object", **second})

    async def task(call, number):
        user = await call("find_user", email=f"buyer{number}", path=[{"name": str(number)}])
        await call("cancel_order", user=user, level=f"x{number % 2}")

    await desk.record(task)
    assert (await desk.suggest())[ORDERS]["input"]["properties"]["email"] == {"type": "string", "minLength": 3}
    good = {"email": "ann", "path": [{"next": {"name": "b"}}], "level": "x1"}
    async with desk.with_suggestions() as host:
        await said(host.call(ORDERS, **good))
        for bad in ({"email": "a"}, {"path": [{"next": {"name": 5}}]}, {"level": "x2"}):
            assert "Invalid arguments" in await refused(host.call(ORDERS, **{**good, **bad}))


OWN = f'[facade.actions.{ORDERS}]\ndeprecated_names = ["{ORDERS}_2"]\nsteps = [{{ tool = "write" }}]'


@pytest.mark.parametrize(
    ("settings", "added"),
    [
        ('[allowlist]\ndeny = ["write"] # and no line break', {ORDERS}),
        ("[facade]", {ORDERS}),
        ("[facade.vars]\nfind_user_1 = 1", {ORDERS}),
        ("facade.vars.a = 1", {ORDERS}),
        (f'[facade]\nexpose = ["*_*"]\n{OWN}', {f"{ORDERS}_3"}),
        (f'[facade]\nexpose = ["find_user", "open_orders"]\n{OWN}', {"find_user_then_open_orders"}),
        (OWN, set()),
        ("[facade]\n[allowlist]", set()),
        ("facade = { vars = { a = 1 } }", set()),
        ('plugins = ["audit"]', set()),
    ],
)
async def test_the_output_can_be_appended_again_and_again_and_exposes_only_actions(desk, settings, added):
    async def listed():
        async with spawn("--config", str(desk.file)) as host:
            await host.handshake()
            return set(await host.tools())

    await desk.record(cancel_an_order)
    desk.write_settings(settings)
    before = await listed()
    for _ in range(2):
        await desk.suggest()
        desk.file.write_text(desk.file.read_text("utf-8") + desk.output, "utf-8")
    assert await listed() == before | added and not before & added


@pytest.mark.parametrize("settings", ["facade = { vars = { a = 1 } }", "[facade]\n[allowlist]"])
async def test_settings_that_cannot_be_added_to_include_a_file(desk, settings):
    await desk.record(cancel_an_order)
    desk.write_settings(settings)
    assert not await desk.suggest() and "--own-file" in desk.output
    line = re.search(r'include = \["(.+?)"]', desk.output)
    await desk.suggest("--own-file")
    desk.file.with_name(line[1]).write_text(desk.output, "utf-8")
    desk.file.write_text(f"{line[0]}\n{desk.file.read_text('utf-8')}", "utf-8")
    async with spawn("--config", str(desk.file)) as host:
        await host.handshake()
        assert {ORDERS, "echo"} <= set(await host.tools())


async def test_settings_with_a_bom_and_crlf_can_be_added_to(desk):
    await desk.record(cancel_an_order)
    desk.write_settings("[facade]")
    desk.file.write_bytes(b"\xef\xbb\xbf" + desk.file.read_text("utf-8").replace("\n", "\r\n").encode())
    assert list(await desk.suggest()) == [ORDERS] and desk.settings["facade"]["expose"] == ["*"]


async def test_the_allowlist_keeps_what_was_used_or_is_needed_and_opens_nothing(desk):
    for name in ("a[b]", "ab", "undo_it"):
        desk.offer(name, lambda: "x" * 5000)
    desk.upstream.add_tool("fails", text("No.", isError=True))
    async with desk.bridge({"audit": {"path": str(desk.log)}}) as host:
        for name in ("a[b]", "fails", "echo"):
            await host.call(name)
    action = 'steps = [{ tool = "write", undo.tool = "undo_it" }]'
    desk.write_settings(f'allowlist.deny = ["echo"]\nfacade.expose = ["*"]\n[facade.actions.act]\n{action}')
    await desk.suggest()
    assert "flow = true" in desk.output and "ab, cancel_order, find_user, open_orders\n" in desk.output
    assert desk.output.partition(" tool\n")[2].split()[1:4] == ["5,043", "1", "a[b]"]
    pasted = tomllib.loads(desk.output[desk.output.index("[allowlist]") :].replace("\n# ", "\n"))
    async with desk.bridge(pasted) as host:
        assert set(await host.tools()) == {"a[b]", "fails", "write", "undo_it"}


async def test_an_upstream_that_is_down_costs_only_its_own_suggestions(desk):
    await desk.record(cancel_an_order)
    async with FakeUpstream() as other:
        desk.write_settings(f'upstreams.other.url = "{other.url}"')
    assert list(await desk.suggest()) == [ORDERS]
    assert "The upstream other did not answer" in desk.output and "[allowlist]" not in desk.output


async def test_without_any_upstream_the_chains_are_still_named(desk):
    await desk.record(cancel_an_order)
    await desk.upstream.stop()
    assert not await desk.suggest(status=1)
    assert "Seen 4 times: find_user, then open_orders, then cancel_order." in desk.output


async def test_an_empty_log_and_a_released_one(desk, request):
    desk.log.touch()
    assert not await desk.suggest() and "no calls yet" in desk.output
    desk.log.write_bytes(request.path.with_name("audit-v1.log").read_bytes())
    assert not await desk.suggest() and "from 5 calls" in desk.output


async def test_a_path_from_a_text_is_explained_and_the_search_is_named(upstream, tmp_path):
    desk = Desk(upstream, tmp_path)
    upstream.add_tool("locate", lambda name: f"/srv/docs/{name}.md", read_only=True)
    desk.offer("show", lambda path: "words")
    async with desk.bridge({"audit": {"path": str(desk.log), "flow": True}}) as host:
        for name in ("refunds", "returns", "billing", "shipping"):
            await host.call("show", path=await said(host.call("locate", name=name)))
    desk.write_settings("[search]\n")
    steps = (await desk.suggest())["locate_then_show"]["steps"]
    assert "which path to take" in steps[1]["otherwise"] and "#" not in steps[1]
    assert "# This step lists each line that is an absolute path in locate_1" in desk.output
    assert 'keep = ["locate_then_show"]' in desk.output
    desk.write_settings('[search]\nkeep = ["locate*"]\n')
    assert await desk.suggest() and "keep =" not in desk.output
