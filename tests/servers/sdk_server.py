"""An SDK server: over stdio, or with ERA and PORT over HTTP in that era alone."""

import sys
import warnings
from typing import Annotated

import uvicorn
from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel, Field
from starlette.responses import JSONResponse

MODERN = "2026-07-28"
warnings.simplefilter("ignore")
server = MCPServer("sdk-server", log_level="CRITICAL")


class Choice(BaseModel):
    colour: str


@server.tool()
async def version(context: Context) -> str:
    await context.debug("quiet")
    await context.error("loud")
    return context.protocol_version


@server.tool()
async def paint(context: Context) -> str | types.InputRequiredResult:
    if context.protocol_version != MODERN:
        return (await context.elicit("Colour?", Choice)).data.colour
    if context.input_responses:
        return context.input_responses["q"].content["colour"]
    question = types.ElicitRequestFormParams(message="Colour?", requested_schema=Choice.model_json_schema())
    return types.InputRequiredResult(input_requests={"q": types.ElicitRequest(params=question)}, request_state="s")


@server.tool()
def route(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    return region


@server.tool()
def hidden() -> str:
    return "reached"


@server.resource("note://one")
def note() -> str:
    return "a note"


async def one_era(scope, receive, send):
    modern = dict(scope.get("headers", ())).get(b"mcp-protocol-version") == MODERN.encode()
    if scope["type"] != "http" or modern == (sys.argv[1] == MODERN):
        return await app(scope, receive, send)
    error = {"code": -32600, "message": "Bad Request"}
    await JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 400)(scope, receive, send)


if sys.argv[1:]:
    app = server.streamable_http_app()
    uvicorn.run(one_era, host="127.0.0.1", port=int(sys.argv[2]), log_level="critical")
else:
    server.run()
