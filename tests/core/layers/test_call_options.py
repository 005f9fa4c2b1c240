"""One plugin offers extra arguments, and another's wrapping tool takes them."""

from mcp_footbridge import Plugin, Refusal, hook
from mcp_footbridge.testing import FakeUpstream, connect, text_of


class Wrapper(Plugin):
    stage = "present"
    order = -1

    @hook
    def on_list(self, tools):
        return [*tools, {"name": "wrap", "inputSchema": {"type": "object", "properties": self.layer.call_options}}]

    @hook
    async def on_call(self, call):
        real = await self.layer.apply_options(call.replace(name="echo", arguments={"text": "hi"}), call.arguments)
        await self.layer.redirect(real)
        return real


class Repeat(Plugin):
    stage = "present"
    call_options = {"times": {"type": "integer", "description": "Repeats the text."}}

    async def apply_options(self, call, options):
        times = options.get("times", 1)
        if times < 1:
            raise Refusal("times must be positive.")
        return call.replace(arguments={"text": call.arguments["text"] * times})


async def test_an_option_is_offered_checked_and_applied():
    async with FakeUpstream() as upstream:
        upstream.add_tool("echo", lambda text: text)
        async with connect(upstream, {"wrapper": Wrapper, "repeat": Repeat}, {"wrapper": {}, "repeat": {}}) as host:
            assert "Repeats the text." in str(await host.tools())
            assert "positive" in text_of(await host.call("wrap", times=0))
            assert "no option 'other'" in text_of(await host.call("wrap", other=1))
            assert not upstream.calls
            assert text_of(await host.call("wrap", times=2)) == "hihi"
            assert text_of(await host.call("wrap", times=None)) == "hi"
