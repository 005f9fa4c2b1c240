"""The files in `tokens_0.1.0` were written by `mcp-footbridge login` of release 0.1.0, and are kept unchanged.

Their tokens came from the tests' own authorization server, and are valid nowhere.
"""

import json
import shutil
from pathlib import Path

import pytest

from mcp_footbridge_oauth.settings import OAuthSettings
from mcp_footbridge_oauth.store import TokenStore

RELEASED = Path(__file__).parent / "tokens_0.1.0"
URL = "http://127.0.0.1:45987/mcp"
OWN_CLIENT = {
    "client_id": "known",
    "scopes": ["write", "read"],
    "issuer": "http://127.0.0.1:41767",
    "resource": URL,
    "parameters": {"prompt": "consent", "audience": "api"},
}


@pytest.mark.parametrize(
    ("settings", "name"),
    [({}, "b0f0fb78942add07cdd6821695c867e1.json"), (OWN_CLIENT, "db46b268a57265038a5c5230b9f85204.json")],
)
def test_a_released_token_file_is_found_and_opens_whole(tmp_path, settings, name):
    folder = shutil.copytree(RELEASED, tmp_path / "tokens")
    store = TokenStore(URL, OAuthSettings(folder=folder, **settings))
    assert store.path == folder / name
    assert store.read().model_dump() == json.loads((RELEASED / name).read_bytes())["tokens"]
