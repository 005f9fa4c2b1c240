"""Sets variables for the bridge's own libraries, and remembers them so that no server inherits them."""

import os

OWN_VARIABLES: set[str] = set()


def set_default(name: str, value: str) -> None:
    if name not in os.environ:
        os.environ[name] = value
        OWN_VARIABLES.add(name)
