"""Names the token file. Every start imports this, so it imports little itself."""

import hashlib
import json
from pathlib import Path

from platformdirs import user_state_path

from .settings import OAuthSettings


def token_path(url: str, settings: OAuthSettings) -> Path:
    # Bridges that sign in as different clients, or for different rights, must not get each other's tokens.
    # The file's name is a hash of this list, so any change to the list signs every user out.
    scopes = settings.scopes and sorted(settings.scopes)
    parameters = [f"{name}={value}" for name, value in sorted(settings.parameters.items())]
    identity = [url, settings.grant, settings.client_id, settings.issuer, settings.resource, scopes, parameters]
    digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()
    folder = settings.folder or user_state_path("mcp-footbridge", appauthor=False) / "oauth"
    return folder / f"{digest[:32]}.json"


def sign_in_name(path: Path) -> str:
    """Return a name that differs for each sign-in and outlasts its renewals, or "" if there is none."""
    try:
        tokens = json.loads(path.read_bytes())["tokens"]
        return f"{path} {float(tokens.get('first_issued_at') or tokens['issued_at'])}"
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return ""
