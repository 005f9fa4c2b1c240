"""What the toolbox knows about hosts. Each host is one module of `known`, and all other code here serves any host.

`HOSTS` maps a host's name to its `Host`. A `HostFile` is one table of servers in a file, and a `Server` one entry.

Finding and reading:

- `find_files()` returns this user's files that have entries, and a message for each file that cannot be read. Claude
  Code's ~/.claude.json comes once for the user and once for each project, so read it again before each edit.
- `read_file(path, host, project)` reads one file. With `may_be_empty=True`, it may lack servers or not exist.
- `read_snippet(text, name)` reads what a server's README gives, in any host's shape, as a `HostFile`.
- `read_servers(file)` returns the servers with the host's restrictions, and the reason for each entry that must stay.
  Their references are still in the host's spelling. `importing.upstreams.plan_import(file)` goes on to the settings.
- `bridge_entries(file.entries)` returns the entries that start the bridge, and `bridge_arguments` their arguments.

Writing:

- `bridge_entry(host, name, command, ...)` returns the entry that starts the bridge.
- `write_server(file, server, ...)` is the reverse of reading. It returns the entry, and what the host cannot express.
  To get an equal entry back, remember the server's `name`, `transport` and `own_keys`, none of which holds a secret.
- `edited_content(file, remove, add)` returns the file's new bytes, in which all else is as it was.
  `importing.private_files.write_host_file` backs the file up and saves them.
"""

from .description import START_SECONDS, Host
from .documents import HostFile, table_at
from .editing import edited_content
from .files import find_files, read_file, read_snippet
from .known import HOSTS
from .programs import bridge_arguments
from .reading import bridge_entries
from .restrictions import read_servers
from .server import CannotImport, Server
from .writing import Written, bridge_entry, write_server

__all__ = [
    "HOSTS",
    "START_SECONDS",
    "CannotImport",
    "Host",
    "HostFile",
    "Server",
    "Written",
    "bridge_arguments",
    "bridge_entries",
    "bridge_entry",
    "edited_content",
    "find_files",
    "read_file",
    "read_servers",
    "read_snippet",
    "table_at",
    "write_server",
]
