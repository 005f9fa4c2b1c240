"""DSH, whose file is a list of patches with scripts in it. An entry is only printed for it, and never read."""

import json

from mcp_footbridge import REFERENCE, Json

from ...entry import Entry
from .. import yaml_text
from ..description import Host
from ..rules.sources import folder_from


class _Script(str):
    """A JavaScript expression, which DSH evaluates when it loads the file."""


yaml_text.Dumper.add_representer(
    _Script, lambda dumper, code: dumper.represent_scalar("tag:yaml.org,2002:js", str(code))
)


def _script(text: str) -> str:
    """Turn text with references into JavaScript that reads those variables. Other text stays as it is."""
    parts = REFERENCE.split(text)
    terms = [f"process.env.{part}" if index % 2 else json.dumps(part) for index, part in enumerate(parts) if part]
    return _Script(" + ".join(terms)) if len(parts) > 1 else text


def _patch(entry: Entry) -> str:
    env = entry.env | {name: _script(f"${{{name}}}") for name in entry.passed}
    config: Json = {
        "serverName": entry.name,
        "transport": "stdio",
        "command": entry.command[0],
        "args": list(map(_script, entry.command[1:])),
    }
    if env:
        config["env"] = env
    plugin = {"id": f"mcp-{entry.name}", "name": "@deepseek-ai/dsh-mcp-client", "config": config}
    return yaml_text.dumps([{"insert": [plugin]}])


HOST = Host(
    title="DSH",
    folders=lambda: {"user": folder_from("DSH_HOME", "~/.dsh")},
    user_files=("user/cordis.patch.yml",),
    syntax="YAML",
    tables=(),
    remark="and give that file mode 0600",
    printer=_patch,
)
