"""A real Gitea on loopback, with one user."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import httpx

from support import free_port, require

SETTINGS = """
WORK_PATH = {home}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Error
"""
NOBODY = 65534
NO_CHANGE = "--must-change-password=false"


@contextlib.contextmanager
def running(user):
    """Yields its URL and the user's token."""
    how = "needs gitea on PATH: `micromamba create -p DIR -c conda-forge gitea` puts it in DIR/bin"
    program, port = require(shutil.which("gitea"), how), free_port()
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        (settings := Path(home, "app.ini")).write_text(SETTINGS.format(home=home, port=port))
        options = {"cwd": home, "env": {"HOME": home, "PATH": os.environ["PATH"], "USER": "nobody"}}
        if os.geteuid() == 0:  # as whom it refuses to run
            options.update(user=NOBODY, group=NOBODY, extra_groups=[])
            for path in (home, settings):
                os.chown(path, NOBODY, NOBODY)

        def gitea(words):
            return subprocess.check_output([program, "--config", settings, *words.split()], text=True, **options)

        gitea("migrate")
        gitea(f"admin user create --username {user} --email a@example.com --random-password {NO_CHANGE}")
        token = gitea(f"admin user generate-access-token --username {user} --scopes all --raw").split()[-1]
        with subprocess.Popen([program, "--config", settings, "web"], stdout=subprocess.DEVNULL, **options) as server:
            try:
                _await_health(url := f"http://127.0.0.1:{port}", server)
                yield url, token
            finally:
                server.kill()


def _await_health(url, server):
    deadline = time.monotonic() + 90
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(httpx.TransportError):
            if httpx.get(f"{url}/api/healthz", trust_env=False).is_success:
                return
        time.sleep(0.1)
    raise AssertionError("Gitea did not start")
