"""Checks a plugin's hooks with pluggy, and calls them. pluggy cannot await, so it calls none itself."""

import asyncio
import functools
import inspect
from types import FunctionType, MethodType
from typing import Any, Literal, get_args, get_origin

import pluggy

from .._api import hookspecs
from .._api.hookspecs import PROJECT, UPSTREAM_HOOKS
from .._api.plugin import UPSTREAM_STAGES, Plugin
from .._api.suggestions import did_you_mean
from .._protocol.errors import BridgeError, PluginFailure, SettingsError
from .._support import log

NAMES = [name for name in vars(hookspecs) if name.startswith("on_")]
_SIGNATURES = {name: inspect.signature(getattr(hookspecs, name)) for name in NAMES}
_INHERITED = frozenset(dir(Plugin))
_METHOD_TYPES = (FunctionType, MethodType, staticmethod, classmethod)


class Hook:
    """One plugin's implementation of one hook. It fails closed: whatever goes wrong is a `BridgeError`."""

    def __init__(self, name: str, found: pluggy.HookImpl) -> None:
        self.name, self.plugin = name, found.plugin_name
        self._function, self._is_async = found.function, inspect.iscoroutinefunction(found.function)
        spec = _SIGNATURES[name]
        self._wanted = [key for key in inspect.signature(found.function).parameters if key in spec.parameters]
        kinds = [get_origin(kind) or kind for kind in get_args(spec.return_annotation)]
        self._returns = tuple(str if kind is Literal else kind for kind in kinds) or object

    async def __call__(self, **arguments: Any) -> Any:
        if len(self._wanted) != len(arguments):
            arguments = {key: arguments[key] for key in self._wanted} if self._wanted else {}
        try:
            value: Any = self._function(**arguments)
            if self._is_async or (value is not None and type(value) is not dict and inspect.isawaitable(value)):
                value = await value
        except BridgeError:
            raise
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            task = asyncio.current_task()
            if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
                raise
            if isinstance(error, SettingsError) and self.name in ("on_start", "on_address"):
                raise
            log.debug("The plugin %s failed in %s", self.plugin, self.name, exc_info=True)
            raise self.failure(f"{type(error).__name__}: {error}") from error
        if value is not None and not isinstance(value, self._returns):
            raise self.failure(f"it returned a {type(value).__name__}")
        return value

    def failure(self, cause: str) -> PluginFailure:
        return PluginFailure(f"The plugin {self.plugin} failed in {self.name}: {cause}")


class _Manager(pluggy.PluginManager):
    def parse_hookimpl_opts(self, plugin: object, name: str) -> pluggy.HookimplOpts | None:
        """Look at the plugin's own methods alone. pluggy is slow at this, and before 1.7 it would run properties."""
        member = None if name in _INHERITED else _member(plugin, name)
        return super().parse_hookimpl_opts(plugin, name) if isinstance(member, _METHOD_TYPES) else None


def _member(plugin: object, name: str) -> object:
    """Return an attribute without running a property. `inspect.getattr_static` does that too, but is slow."""
    return next((vars(owner)[name] for owner in (plugin, *type(plugin).__mro__) if name in vars(owner)), None)


@functools.cache
def _manager() -> pluggy.PluginManager:
    """Return the manager that checks each plugin in turn. Reading the hooks' declarations is slow, so there is one."""
    manager = _Manager(PROJECT)
    manager.add_hookspecs(hookspecs)
    return manager


def hooks_of(name: str, plugin: Plugin) -> dict[str, Hook]:
    """Return a plugin's hooks by name. Whatever would be skipped or misordered in silence stops the start instead."""
    manager = _manager()
    try:
        manager.register(plugin, name)
        for attribute in sorted({*dir(type(plugin))} - _INHERITED):
            _check_marked(manager, plugin, attribute)
        hooks: dict[str, Hook] = {}
        for caller in manager.get_hookcallers(plugin) or ():
            first, *others = caller.get_hookimpls()
            if others:
                raise TypeError(f"it has {caller.name} twice")
            _check_usable(caller.name, first, plugin)
            hooks[caller.name] = Hook(caller.name, first)
    except (TypeError, pluggy.PluginValidationError) as error:
        raise SettingsError(f"The plugin {name} cannot be loaded: {' '.join(str(error).split())}") from None
    finally:
        if manager.has_plugin(name):
            manager.unregister(name=name)
    return hooks


def _check_marked(manager: pluggy.PluginManager, plugin: Plugin, attribute: str) -> None:
    member = _member(plugin, attribute)
    if hasattr(member, PROJECT + "_spec"):
        raise TypeError(f"{attribute} is marked as a hookspec, but firstresult and new hooks are not supported")
    if attribute.startswith("on_") and callable(member) and manager.parse_hookimpl_opts(plugin, attribute) is None:
        raise TypeError(f"{attribute} lacks the decorator @hook")


def _check_usable(name: str, found: pluggy.HookImpl, plugin: Plugin) -> None:
    if name not in NAMES:
        raise TypeError(f"there is no hook {name}.{did_you_mean(name, NAMES, or_list=True)}")
    generator = inspect.isgeneratorfunction(found.function) or inspect.isasyncgenfunction(found.function)
    if found.wrapper or found.hookwrapper or generator:
        raise TypeError(f"{name} is a wrapper, and wrappers do not work on coroutines. Use on_call and on_result")
    if found.tryfirst or found.trylast:
        raise TypeError(f"{name} has tryfirst or trylast, but the order comes from the plugin's stage and order")
    if name == "on_request" and plugin.stage != "serve":
        raise TypeError(f'{name} is for a kind of upstream, so it needs stage = "serve"')
    if name == "on_expose" and plugin.stage in UPSTREAM_STAGES:
        raise TypeError(f'{name} concerns all upstreams, so it needs stage = "guard"')
    if name in UPSTREAM_HOOKS and plugin.stage not in UPSTREAM_STAGES:
        raise TypeError(f'{name} concerns one upstream, so it needs stage = "connect"')
