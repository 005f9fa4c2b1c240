"""The entry point of `mcp-footbridge`."""

import gc
import sys

from ._support.own_variables import set_default


def main() -> int:
    gc.disable()  # importing makes many objects and no garbage
    set_default("TOKIO_WORKER_THREADS", "1")  # pyqwest's; more only contend for the interpreter
    # Otherwise pydantic reads every installed package's metadata to find its plugins, and shows them the settings.
    set_default("PYDANTIC_DISABLE_PLUGINS", "__all__")
    try:
        from ._host.stdio import Pipes

        pipes = Pipes()  # before any plugin is imported
        from ._cli.main import run

        return run(pipes, sys.argv[1:])
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
