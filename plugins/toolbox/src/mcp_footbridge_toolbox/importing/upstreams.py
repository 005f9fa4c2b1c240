"""Makes the table [upstreams.NAME] for each server of a host's file, and says which servers must stay there."""

import copy
import json
import os
import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

from mcp_footbridge import REFERENCE, Json

from ..hosts import HOSTS, CannotImport, HostFile, Server
from ..hosts.programs import program_name
from ..hosts.reading import read_server
from ..hosts.restrictions import Restrictions
from .variables import Translator, Variables, env_file_values, fills_in

_CONTAINER_TOOLS = ("docker", "podman")
_SHELLS = ("sh", "bash", "zsh")
_READ_BY_COMMON_TOOLS = r"(GH|GITHUB|GITLAB|NPM|HF)_TOKEN|(OPENAI|ANTHROPIC|GEMINI)_API_KEY|AWS_\w+|(?i:\w+_proxy)"
"""The secrets that tools such as gh and aws read by themselves, so that any server may depend on them."""


@dataclass(frozen=True)
class Upstream:
    """An imported server, with its name and its table in the bridge's settings."""

    name: str
    server: Server
    table: Json


@dataclass
class Plan:
    """All that an import comes to, before anything is written."""

    variables: Variables
    upstreams: list[Upstream] = field(default_factory=list)
    left: dict[str, str] = field(default_factory=dict)
    """The servers that stay in the host's file, each with the reason."""


def inherited_globs(file: HostFile, plan: Plan) -> list[str]:
    """Return `[secrets_env] inherit`. It names those of the host's own variables that are not just one server's."""
    inherits = HOSTS[file.host].inherits
    if inherits == "listed" or not any(one.server.command for one in plan.upstreams):
        return []
    variables = plan.variables
    shares_secrets = inherits == "all"
    shared = [
        name
        for name in variables.passed
        if name in variables.public or (shares_secrets and re.fullmatch(_READ_BY_COMMON_TOOLS, name))
    ]
    return ["*", *sorted(set(shared) - variables.from_env_file)]


def unused_name(wanted: str, taken: list[str]) -> str:
    numbered = (f"{wanted}-{number}" for number in range(2, len(taken) + 3))
    return next(name for name in (wanted, *numbered) if name not in taken)


def entry_name(file: HostFile, plan: Plan) -> str:
    """Name the bridge's entry. It differs by scope, since a project's entry hides the user's of the same name."""
    if any(one.server.lends_name for one in plan.upstreams):
        return next(one.server.name for one in plan.upstreams if one.server.enabled)
    scope = "local" if file.servers_path[0] == "projects" else "project" if file.root else "bridge"
    return unused_name(scope, list(file.entries))


def upstream_name(name: str) -> str:
    unaccented = "".join(one for one in unicodedata.normalize("NFKD", name) if not unicodedata.combining(one))
    return re.sub("_+", "_", re.sub(r"[^A-Za-z0-9_-]+", "-", unaccented)).strip("-_") or "server"


class TableBuilder:
    """Makes one server's table, and records the variables that it needs."""

    def __init__(self, file: HostFile, server: Server, name: str, variables: Variables) -> None:
        self._file, self._server, self._name, self._variables = file, server, name, variables
        self._translate = Translator(file, name, variables, server.passed)

    def build(self) -> Json:
        server = self._server
        table = self._local() if server.command else self._remote()
        public = sorted(self._variables.public.intersection(REFERENCE.findall(json.dumps(table))))
        if public:
            table["secrets_env"]["public"] = public
        if server.timeout:
            table["request_timeout"] = server.timeout
        if server.start_timeout and server.command:
            table["start_timeout"] = server.start_timeout
        if not server.enabled:
            table["enabled"] = False
        return table

    def _values(self, values: dict[str, str]) -> dict[str, str]:
        translate = self._translate
        return {name: translate.value(name, translate.references_in_value(text)) for name, text in values.items()}

    def _remote(self) -> Json:
        server, translate = self._server, self._translate
        url = translate.references(server.url)
        if not re.match(r"(?i)https?://|\$\{", url):
            raise CannotImport("its URL does not begin with http:// or https://")
        oauth = dict(server.oauth)
        if "client_id" in oauth and REFERENCE.search(translate.references(oauth["client_id"])):
            raise CannotImport("its OAuth client's id is a reference, which the bridge does not fill in")
        if "client_secret" in oauth:
            secret = translate.references(oauth["client_secret"])
            move = translate.credential if REFERENCE.fullmatch(secret) else translate.secret
            oauth["client_secret"] = move("client_secret", secret)
        if any(re.search(r"[\s:]", header) for header in server.headers):
            raise CannotImport("the name of one of its headers holds a space or a colon")
        return {"url": translate.url(url), "secrets_env": {"headers": self._values(server.headers)}, "oauth": oauth}

    def _local(self) -> Json:
        server, translate = self._server, self._translate
        env = self._from_env_file() | self._values(server.env)
        # What the host does not fill in is the program's own text, and must reach it unchanged.
        words = [translate.references(word, in_command=True) for word in server.command]
        in_words = {name for word in server.command for name in REFERENCE.findall(word)}
        programs_own = {name for name in in_words if not fills_in(self._file, f"${{{name}}}")}
        words = self._move_container_variables(words, env)
        self._pass_inherited(words, env)
        words = translate.command(words)
        cwd = self._cwd(words[0])
        variables = self._variables
        filled = {name for word in words for name in REFERENCE.findall(word)} - programs_own
        secrets = sorted(filled.intersection([*variables.values, *variables.passed]) - variables.public)
        secrets_env: Json = {"env": env}
        if secrets:
            secrets_env["in_command"] = secrets
            server.notes.append("It takes a secret as an argument, which other users can see in the process list.")
        return {"command": words, "cwd": cwd, "cache": {"lazy": True}, "secrets_env": secrets_env}

    def _from_env_file(self) -> dict[str, str]:
        """Refer to the variables of the server's env file. The new entry loads that file, so no value is copied."""
        written, variables = self._server.env_file, self._variables
        if not written:
            return {}
        if variables.env_file not in ("", written):
            raise CannotImport("another server has a different envFile, and an entry can have only one")
        values = env_file_values(self._file, written)
        variables.env_file = written
        env = {}
        for name, value in values.items():
            if REFERENCE.fullmatch(f"${{{name}}}"):
                if name in variables.values:
                    raise CannotImport(f"its envFile sets {name}, which another server needs with another value")
                env[name] = f"${{{name}}}"
                variables.reserved.add(name)
                variables.from_env_file.add(name)
                trial = Variables()
                Translator(self._file, self._name, trial).value(name, value)
                if not trial.secrets and "${" not in value:
                    variables.public.add(name)
        self._server.notes.append(
            "Name each later variable of its envFile in its secrets_env.env, or all servers get it."
        )
        return env

    def _move_container_variables(self, words: list[str], env: dict[str, str]) -> list[str]:
        """Turn docker's `-e NAME=secret` into `-e NAME`, with which docker reads the value from its own variables."""
        if program_name(words[0]) not in _CONTAINER_TOOLS:
            return words
        moved = list(words)
        for index, word in enumerate(words[1:], 1):
            pair = re.fullmatch(r"(--env=)?(\w+)=(.+)", word, re.DOTALL)
            if pair and (pair[1] or words[index - 1] in ("-e", "--env")) and pair[2] not in env:
                value = self._translate.value(pair[2], pair[3])
                if set(REFERENCE.findall(value)) - self._variables.public:
                    moved[index], env[pair[2]] = (pair[1] or "") + pair[2], value
        return moved

    def _pass_inherited(self, words: list[str], env: dict[str, str]) -> None:
        """Pass on the variables that the command is seen to read, even if another upstream refers to them."""
        names = []
        if program_name(words[0]) in _CONTAINER_TOOLS:
            names = re.findall(r" (?:-e |--env[ =])([A-Za-z_]\w*)(?= |$)", " ".join(words), re.ASCII)
        elif program_name(words[0]) in _SHELLS:
            names = re.findall(r"\$\{?([A-Z_][A-Z_0-9]*)", " ".join(self._server.command))
        for name in dict.fromkeys(names):
            if name in env or name in ("HOME", "PATH", "PWD", "USER"):
                continue
            if os.environ.get(name):
                self._translate.pass_on(name)
                env[name] = f"${{{name}}}"
            elif HOSTS[self._file.host].inherits == "listed":
                self._server.notes.append(f"It may read {name}, which is not set here. Add it to secrets_env.env.")

    def _cwd(self, program: str) -> str:
        """Return the working folder. The bridge would look for a relative one, or program, beside its settings."""

        def is_relative(path: str) -> bool:
            return not (path.startswith(("~", "${")) or os.path.isabs(path))

        cwd = self._translate.references(self._server.cwd)
        if set(REFERENCE.findall(cwd)) - self._variables.public:
            raise CannotImport("its cwd refers to a variable that may be a secret")
        has_relative_program = bool(os.path.dirname(program)) and is_relative(program)
        if not is_relative(cwd) or (Path(cwd) == Path() and not has_relative_program):
            return "" if is_relative(cwd) else cwd
        if self._file.root is None:
            raise CannotImport("its program or its cwd is relative to a folder that only the host knows")
        return str(self._file.root / cwd)


def _plan(file: HostFile, restrictions: Restrictions, known_secrets: set[str]) -> Plan:
    referred = re.findall(r"(?:\$\{?|env:)(\w+)", json.dumps(file.entries, default=str))
    plan = Plan(Variables(secrets=set(known_secrets), reserved=set(referred)))
    # A name that is valid as it stands is not given away to one that had to be changed.
    taken = [name for name in file.entries if name == upstream_name(name)]
    for written, entry in file.entries.items():
        name = written if written == upstream_name(written) else unused_name(upstream_name(written), taken)
        variables = copy.deepcopy(plan.variables)  # A server that stays must leave no variable behind.
        try:
            server = read_server(written, entry, HOSTS[file.host].shape)
            restrictions.apply(server)
            table = TableBuilder(file, server, name, variables).build()
        except CannotImport as reason:
            plan.left[written] = str(reason)
            continue
        taken.append(name)
        plan.variables = variables
        plan.upstreams.append(Upstream(name, server, table))
    return plan


def plan_import(file: HostFile) -> Plan:
    """Work out the upstreams. The first pass finds the secrets, so that the second knows them under any name."""
    restrictions = Restrictions(file)
    return _plan(file, restrictions, _plan(file, restrictions, set()).variables.secrets)
