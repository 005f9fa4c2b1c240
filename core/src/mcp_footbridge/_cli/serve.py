"""Serves one host until it leaves or a signal comes, and then exits in time."""

import asyncio
import gc
import importlib
import os
import signal
import sys
import threading
import time
from typing import NoReturn

from .._bridge.bridge import Bridge, health_news
from .._config.loader import Config
from .._host.connection import HostConnection
from .._host.stdio import Pipes
from .._layers.health import WarningRelay
from .._support import log
from .._support.masking import Secrets
from .._transports.process_tree import supervisor
from .._version import VERSION
from .log import flush_log

GRACE_SECONDS = 0.9  # The requests in flight get this long when input ends.
EXIT_SECONDS = 1.8  # Hosts send SIGTERM two seconds after closing stdin.
LOCAL_EXIT_SECONDS = 3.9  # A local server may need the time from that SIGTERM to the SIGKILL two seconds later.
SEND_SECONDS = 0.1  # The last requests get this long to reach the local servers, whose input then ends.
PRELOAD_SECONDS = 0.3
_CODECS = ("ascii", "idna", "latin_1", "unicode_escape", "utf_8_sig", "utf_16_be")


async def serve(config: Config, secrets: Secrets, pipes: Pipes) -> NoReturn:
    if config.profile is None:  # A host keeps its entry while its profile has no server.
        config.refuse_all_disabled()
    health = health_news(config, secrets)
    health.tell("note", None, f"The bridge has started, in version {VERSION}.")
    log.addHandler(WarningRelay(health))
    for warning in config.warnings:
        log.warning("%s", warning)
    bridge = Bridge(config, secrets, health)
    connection = HostConnection(bridge, pipes.write)
    await bridge.start()
    names = dict.fromkeys(plugin.name for plugin in config.tables().values())
    log.info("Version %s, with %s.", VERSION, ", ".join(names) or "no plugin")

    loop = asyncio.get_running_loop()
    grace: asyncio.Future[float] = loop.create_future()

    def stop(seconds: float) -> None:
        if not grace.done():
            grace.set_result(seconds)

    if sys.platform == "win32":
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop, 0))
    else:
        for name in ("INT", "TERM", "HUP", "QUIT", "USR1", "USR2", "ALRM", "VTALRM", "XCPU"):  # each would be fatal
            loop.add_signal_handler(signal.Signals[f"SIG{name}"], stop, 0)
    pipes.open(
        config.core.max_message_bytes, bridge.shared.backpressure, connection.receive, lambda: stop(GRACE_SECONDS)
    )
    has_local_server = any(route.upstream.is_local() for route in bridge.routes)
    loop.call_later(PRELOAD_SECONDS, _preload, has_local_server)
    gc.freeze()  # what was imported stays, so collections need not look at it
    gc.enable()

    await grace
    deadline = time.monotonic() + EXIT_SECONDS
    threading.Timer(LOCAL_EXIT_SECONDS if has_local_server else EXIT_SECONDS, _exit).start()
    finishing = asyncio.create_task(connection.finish(grace.result()))
    await asyncio.wait([finishing], timeout=SEND_SECONDS)
    await bridge.end_input()
    await finishing
    await bridge.stop(deadline - time.monotonic() - 0.2)
    pipes.flush(deadline - time.monotonic())
    flush_log(0.1)
    _exit()


def _preload(has_local_server: bool) -> None:
    """Import what handling a failure needs, since an import fails too when no descriptor is free."""
    for name in [*(f"encodings.{codec}" for codec in _CODECS), "difflib", *(["psutil"] if has_local_server else [])]:
        importlib.import_module(name)


def _exit() -> NoReturn:
    supervisor.kill_all()
    os._exit(0)  # a thread that is resolving a name, or a plugin's, would keep the process
