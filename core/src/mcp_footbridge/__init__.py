"""All that a plugin imports, as listed in `_api/public.py`. Modules whose names begin with an underscore are private.

The names are imported on first use, so that `__main__` can prepare the interpreter before anything slow is imported.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._api.public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        public = import_module("._api.public", __name__)
        if name != "__all__" and name not in public.__all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(public, name)

    def __dir__() -> list[str]:
        return [*globals(), *__getattr__("__all__")]
