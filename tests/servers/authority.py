"""An OAuth authorization server on loopback that rotates refresh tokens, and the gate that it puts before a server."""

import base64
import hashlib
import secrets
from urllib.parse import parse_qsl, urlencode


class Authority:
    def __init__(self, site, upstream):
        self.url, self.upstream = site.url.removesuffix("/mcp"), upstream
        self.lifetime, self.agrees, self.down = 3600, True, False
        self.clients = {"known": "s3cret-of-the-client"}
        self.access, self.refresh, self.codes = {}, {}, {}
        self.tabs, self.grants, self.issued, self.reused = [], [], [], 0
        self.demands = {}
        """The scope that a tool needs."""
        self.refuse = lambda x: x.respond(401, b"", {"WWW-Authenticate": 'Bearer error="invalid_token"'})
        for verb in ("GET", "POST", "DELETE"):
            site.script(verb, self._serve)
            upstream.script(verb, self._gate)

    async def _gate(self, x):
        scopes = self.access.get(x.headers.get("authorization", "").removeprefix("Bearer "))
        needed = self.demands.get(x.params.get("name") or x.method)
        if x.path.startswith("/.well-known/oauth-protected-resource"):
            about = {"resource": self.upstream.url, "authorization_servers": [self.url], "scopes_supported": ["read"]}
            x.respond(200, about)
        elif scopes is None and self.demands.get(x.method) != "nothing":
            self.refuse(x)
        elif needed not in (None, "nothing", *(scopes or ())):
            x.respond(403, b"", {"WWW-Authenticate": f'Bearer error="insufficient_scope", scope="{needed}"'})
        else:
            await self.upstream.serve(x)

    def _serve(self, x):
        path, _, query = x.path.partition("?")
        given = dict(parse_qsl(query or x.body.decode()))
        if self.down:
            x.respond(503)
        elif path == "/.well-known/oauth-authorization-server":
            names = ("authorization", "token", "registration", "revocation")
            about = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
            x.respond(200, {"issuer": self.url, **about, **{f"{one}_endpoint": f"{self.url}/{one}" for one in names}})
        elif path == "/registration":
            self.clients[client := secrets.token_hex(4)] = None
            x.respond(201, {**x.message, "client_id": client})
        elif path == "/authorization":
            self.tabs.append(given)
            self.codes[code := secrets.token_hex(8)] = given
            answer = {"state": given["state"], **({"code": code} if self.agrees else {"error": "access_denied"})}
            x.respond(302, b"", {"Location": f"{given['redirect_uri']}?{urlencode(answer)}"})
        elif path == "/token":
            self._token(x, given)
        else:
            self.refresh.pop(given.get("token"), None)
            x.respond(200 if path == "/revocation" else 404)

    def _token(self, x, given):
        basic = base64.b64decode(x.headers.get("authorization", "").removeprefix("Basic ")).decode().partition(":")
        client, secret = basic[0] or given["client_id"], basic[2] or given.get("client_secret")
        if self.clients[client] != secret:
            return x.respond(401, {"error": "invalid_client", "error_description": f"{secret} is wrong"})
        assert given.get("resource") == (self.tabs[-1].get("resource") if self.tabs else self.upstream.url)
        self.grants.append(grant := given["grant_type"])
        if grant == "authorization_code":
            asked = self.codes.pop(given["code"])
            proof = base64.urlsafe_b64encode(hashlib.sha256(given["code_verifier"].encode()).digest()).rstrip(b"=")
            assert proof.decode() == asked["code_challenge"]
            scopes = asked["scope"].split()
        elif grant == "client_credentials":
            scopes = given["scope"].split()
        elif (scopes := self.refresh.pop(given["refresh_token"], None)) is None:
            self.reused += 1
            return x.respond(400, {"error": "invalid_grant"})
        access, refresh = secrets.token_urlsafe(), secrets.token_urlsafe()
        self.access[access] = self.refresh[refresh] = scopes
        self.issued += [access, refresh]
        answer = {"access_token": access, "token_type": "bearer", "expires_in": self.lifetime}
        x.respond(200, answer if grant == "client_credentials" else {**answer, "refresh_token": refresh})
