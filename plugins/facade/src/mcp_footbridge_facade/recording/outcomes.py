"""Turns the outcome of a call into the keys of an exchange, and back."""

from typing import Any, Literal

from mcp_footbridge import (
    BridgeError,
    Json,
    Refusal,
    UpstreamError,
    block_text,
    read_json,
    result_blocks,
    result_http,
    result_value,
    write_json,
)

from ..calls.results import HTTP_META_KEY, NOTE_META_KEY
from .model import Exchange

_INTERNAL_ERROR = -32603
_FAILURE_OF_KIND = {"broken": "unknown", "closed": "unreachable", "slow": "unreachable"}


def keys_of_result(result: Json, *, keeps_text: bool) -> Json:
    """Return the shortest keys that give this result again. Unless it `keeps_text`, the layout of JSON is lost."""
    if not _has_plain_meta(result):
        return {"raw": result}
    http = {key: value for key, value in result_http(result).items() if key != "empty"}
    keys: Json = {"status": http.pop("status")} if "status" in http else {}
    if http:
        keys["http"] = http
    blocks = [block for block in result_blocks(result) if not _is_note(block)]
    structured = result.get("structuredContent")
    is_plain = len(blocks) == 1 and blocks[0] == {"type": "text", "text": block_text(blocks[0])}
    if is_plain:
        text = blocks[0]["text"]
        value = result_value({"content": blocks})
        is_value = isinstance(value, dict | list) and not keeps_text
        if structured is None:
            return {**keys, "error": text} if result.get("isError") else {**keys, "result": value if is_value else text}
        if is_value and isinstance(value, dict) and value == structured and not result.get("isError"):
            return {**keys, "structured": True, "result": value}
    if not (blocks or result.get("isError")) and structured is None:
        return keys
    return {"raw": result}


def _has_plain_meta(result: Json) -> bool:
    """Tell whether `_meta` is empty, or holds just what a REST upstream says. A server may send any shape."""
    meta, status = result.get("_meta"), result_http(result).get("status")
    if not (meta and isinstance(status, int)):
        return not meta
    return len(meta) == 1 and 100 <= status < (600 if result.get("isError") else 400)


def _is_note(block: Any) -> bool:
    return isinstance(block, dict) and isinstance(block.get("_meta"), dict) and bool(block["_meta"].get(NOTE_META_KEY))


def keys_of_error(error: BaseException) -> Json:
    """Return the keys for a call that has ended without a result."""
    if not isinstance(error, BridgeError):
        return {"failure": "unfinished"}
    keys: Json = {"failure": "refused" if isinstance(error, Refusal) else "invalid"}
    if isinstance(error, UpstreamError) and not (error.kind == "answered" and error.in_doubt):
        keys["failure"] = _FAILURE_OF_KIND.get(error.kind, error.kind)
        if error.status:
            keys["status"] = error.status
        if error.kind == "answered":
            keys["code"] = error.code
    if error.may_have_run != _may_have_run(Exchange(tool="", **keys)):
        keys["may_have_run"] = error.may_have_run
    return {**keys, "error": error.message}


def outcome_of(exchange: Exchange) -> Json:
    """Return the exchange's result, or raise its `BridgeError`."""
    if exchange.failure:
        raise _error_of(exchange)
    if exchange.raw is not None:
        return dict(read_json(write_json(exchange.raw)))  # A plugin may change the result.
    text, status = exchange.error, exchange.status
    if exchange.has("result"):
        value = exchange.result
        text = value if isinstance(value, str) else write_json(value)
    result: Json = {"content": []}
    if exchange.structured:
        result["structuredContent"] = read_json(text or "")
    if status or exchange.http:
        empty = {"empty": True} if text is None else {}
        result["_meta"] = {HTTP_META_KEY: {"status": status or 200, **empty, **exchange.http}}
    if exchange.error is not None or (status or 0) >= 400:
        result["isError"] = True
        text = f"The API answered HTTP {status}." if text is None else text
    if text is not None:
        result["content"].append({"type": "text", "text": text})
    return result


def _error_of(exchange: Exchange) -> BridgeError:
    message = exchange.error or "The upstream gave no answer."
    if exchange.failure == "refused":
        return Refusal(message)
    kind: Any = "broken" if exchange.failure in ("unknown", "unfinished") else exchange.failure
    error = UpstreamError(message, kind, may_have_run=_may_have_run(exchange), status=exchange.status)
    error.code = _INTERNAL_ERROR if exchange.code is None else exchange.code
    return error


def _may_have_run(exchange: Exchange) -> bool:
    if exchange.may_have_run is not None:
        return exchange.may_have_run
    status = exchange.status or 0
    return not (exchange.failure in ("unreachable", "refused") or 400 <= status < 500 or status == 501)


def effect_of(exchange: Exchange) -> Literal["none", "ran", "unknown"]:
    """Return what the core would know of a write with this outcome."""
    if exchange.effect:
        return exchange.effect
    if not _may_have_run(exchange):
        return "none"
    if exchange.failure == "answered" and exchange.code not in (None, _INTERNAL_ERROR):
        return "ran"
    return "unknown" if exchange.failure or (exchange.status or 0) >= 500 else "ran"
