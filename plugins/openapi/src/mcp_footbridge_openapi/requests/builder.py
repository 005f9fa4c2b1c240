"""Turns a call's arguments into an HTTP request, or refuses them in words that let a model correct them."""

import re
from typing import Any

import httpx

from mcp_footbridge import Json, Refusal, Web, subschemas

from ..credentials import CredentialFilter, place_in_settings
from ..encoding.forms import holds_files
from ..encoding.styles import percent_encode
from ..operations.bodies import MULTIPART
from ..operations.endpoints import READ_METHODS
from ..operations.tool import PLACEHOLDER, Operation
from ..schemas.converter import FILE
from ..schemas.shapes import item_schema, member_schema
from ..urls import path_of, quote_literal, with_query_of
from ..values import as_dict, as_list, shorten
from .json_text import read_body, read_value


def request_for(operation: Operation, arguments: Json, base: httpx.URL, credentials: CredentialFilter) -> httpx.Request:
    """Build the HTTP request for a call. Raise `Refusal` if the arguments do not fit the operation."""
    given = {name: value for name, value in arguments.items() if value is not None}
    try:
        given = {name: _read(operation, name, value) for name, value in given.items()}
        _check_names(operation, given, credentials)
        path = path_of(base).rstrip("/") + _path(operation, given)
        query = "&".join(_query(operation, given, credentials))
        target = f"{path}?{query}" if query else path
        url = with_query_of(base, base.copy_with(raw_path=target.encode()))
        headers, content = _headers(operation, given), {}
        if operation.body and "body" in given:
            body = operation.body.for_value(given["body"])
            content = body.encode(given["body"])
            if body.media == MULTIPART:  # httpx sets this type, with its boundary.
                _check_files(given["body"], operation.schemas["body"])
            else:
                headers["content-type"] = body.media
        return httpx.Request(operation.method, url, headers=headers, **content)
    except UnicodeEncodeError:
        problem = "A text holds half of a surrogate pair."
    except httpx.InvalidURL:
        problem = "The arguments make the URL too long."
    except Refusal as refusal:
        problem = refusal.message
    raise Refusal(f"{problem} Nothing was sent: correct the arguments and call again.")


def _read(operation: Operation, name: str, value: Any) -> Any:
    """Return an argument's value, which may have come as JSON text."""
    if name not in operation.arguments:
        return value
    read = read_body if name == "body" and isinstance(value, str) else read_value
    return read(value, operation.schemas[name])


def _credential_refusal(location: str, name: str, credentials: CredentialFilter) -> Refusal:
    if credentials.is_known(location, name):
        return Refusal(f"Leave {name[:100]!r} out: the bridge's settings supply it, as they do every credential.")
    # It may be a filter, without which a write would reach further than was meant.
    return Refusal(
        f"Leave {name[:100]!r} out only if the call means the same without it. It looks like a credential, so it is "
        f"sent only if the settings supply it, and they do not. Otherwise tell the user: If it is a credential, "
        f"give it in {place_in_settings(location)}. If not, add {name[:100]!r} to not_credentials."
    )


def _check_names(operation: Operation, given: Json, credentials: CredentialFilter) -> None:
    """Refuse credentials, unknown arguments and missing ones."""
    unknown = [name for name in given if name not in operation.arguments]
    for one in operation.withheld:
        names = as_dict(given.get("body")) if one.location == "formData" else unknown
        if one.name in names:
            raise _credential_refusal(one.location, one.name, credentials)
    if unknown:
        known = f"The arguments are: {', '.join(operation.arguments)}." if operation.arguments else "There are none."
        raise Refusal(f"Unknown arguments: {shorten(', '.join(map(repr, unknown)), 300)}. {known}")
    missing = [name for name, one in operation.arguments.items() if one.required and name not in given]
    if operation.method not in READ_METHODS:
        fields = [
            one.name for one in operation.required if one.location == "formData" and one not in operation.withheld
        ]
        missing += [f"body.{name}" for name in fields if as_dict(given.get("body")).get(name) in (None, [])]
    if missing:
        raise Refusal(f"Required arguments are missing: {', '.join(missing)}.")


def _takes_files(schema: Json) -> bool:
    parts = (part for one in (schema, item_schema(schema)) for part in subschemas(one, None))
    return any(part.get("properties") == FILE["properties"] for part in parts)


def _check_files(fields: Json, schema: Json) -> None:
    """Refuse a file in another form. It would be sent as JSON, which an API may store as the file's content."""
    for name, value in fields.items():
        has_file_keys = any(as_dict(item).keys() & FILE["properties"] for item in as_list(value) or [value])
        if has_file_keys and not holds_files(value) and _takes_files(member_schema(schema, name) or {}):
            raise Refusal(f"A file in body.{name} must have a filename, either text or base64, and no other member.")


def _path(operation: Operation, given: Json) -> str:
    arguments = {one.name: name for name, one in operation.parameters.items() if one.location == "path"}

    def filled(name: str) -> str:
        style, value = operation.parameters[arguments[name]].style, given[arguments[name]]
        if style.joined(value, str) in ("", ".", ".."):
            raise Refusal(f'{arguments[name]} is part of a path, so it cannot be empty, "." or "..".')
        return style.in_path(name, value)

    pieces = PLACEHOLDER.split(operation.path)  # Literal text and parameter names alternate.
    path = "".join(filled(piece) if at % 2 else quote_literal(piece) for at, piece in enumerate(pieces))
    if re.search(r"/(\.|%2[eE]){1,2}(/|$)", path):
        raise Refusal(f'The path {operation.path} would have "." or ".." as a segment.')
    return path


def _query(operation: Operation, given: Json, credentials: CredentialFilter) -> list[str]:
    declared = {one.name: name for name, one in operation.parameters.items() if one.location == "query"}
    pairs: list[tuple[str, str]] = []
    for key, name in declared.items():
        if name not in given:
            continue
        style = operation.parameters[name].style
        if style.name == "querystring" and not isinstance(given[name], dict):
            raise Refusal(f"{name} must be an object, with the keys of the query.")
        new_pairs = style.pairs(key, given[name], percent_encode)
        if not new_pairs and operation.parameters[name].required and operation.method not in READ_METHODS:
            raise Refusal(f"{name} is required, so it cannot be empty.")
        pairs += new_pairs
        object_keys = [other for other, _ in new_pairs if other != key]
        if object_keys and style.name != "deepObject":
            if "object" not in operation.schemas[name].get("type", "object"):
                raise Refusal(f"{name} cannot be an object.")
            _check_keys(object_keys, name, declared, credentials)
    sent = {key for key, _ in pairs}
    fixed = [quote_literal(pair) for pair in operation.query if pair.partition("=")[0] not in sent]
    return [*fixed, *(f"{percent_encode(key)}={value}" for key, value in pairs)]


def _check_keys(keys: list[str], argument: str, declared: dict[str, str], credentials: CredentialFilter) -> None:
    """Refuse keys of an exploded object that name a credential, or another parameter, which a policy may restrict."""
    others = {key.lower(): name for key, name in declared.items() if name != argument}
    for key in keys:
        if credentials.is_credential("query", key):
            raise _credential_refusal("query", key, credentials)
        if key.lower() in others:
            raise Refusal(f"Give {others[key.lower()]} as an argument of its own, and not within {argument}.")


def _headers(operation: Operation, given: Json) -> dict[str, str]:
    headers, cookies = {"accept": operation.accept}, []
    for name, one in operation.parameters.items():
        if one.location == "header" and name in given:
            value = one.style.joined(given[name], str)
            if not re.fullmatch(r"[\t -~]*", value):
                raise Refusal(f"{name} is sent as a header, so it must be one line of ASCII.")
            headers[one.name] = value.strip()
        elif one.location == "cookie" and name in given:
            value = one.style.joined(given[name], str)
            if not re.fullmatch(r"[!#-:<-\[\]-~]+", value):
                raise Refusal(f"{name} is sent as a cookie, so it must be ASCII without spaces, quotes or semicolons.")
            cookies.append(f"{percent_encode(one.name)}={value}")
    return {**headers, "cookie": "; ".join(cookies)} if cookies else headers


async def check_supplied(operation: Operation, arguments: Json, request: httpx.Request, web: Web) -> None:
    """Refuse a write that lacks a required cookie or credential, and a cookie that the API's own would replace."""
    in_cookies = {one.name: name for name, one in operation.parameters.items() if one.location == "cookie"}
    needed = [one for one in operation.required if one.location == "cookie" or one in operation.withheld]
    if not needed:
        return
    cookies = await web.cookie_names(request.url)
    given = {key for key, name in in_cookies.items() if arguments.get(name) is not None}
    if given & cookies:
        raise Refusal(f"Leave {in_cookies[min(given & cookies)]} out: the API has set that cookie. Nothing was sent.")
    if operation.method in READ_METHODS:
        return
    # OpenAPI says to ignore a parameter named Authorization, and a sign-in begins with a request that lacks it.
    supplied = {"cookie": cookies | given, "header": {"authorization", *await web.header_names()}}
    for one in needed:
        if (one.name.lower() if one.location == "header" else one.name) not in supplied.get(
            one.location, web.url.params
        ):
            argument = in_cookies.get(one.name) if one.location == "cookie" else None
            remedy = f"Give the argument {argument}, or tell" if argument else "Tell"
            raise Refusal(
                f"The required {one.location} parameter {one.name[:100]!r} is missing, so nothing was sent. "
                f"{remedy} the user to supply it in {place_in_settings(one.location)}."
            )
