"""Tries some of the user's servers after a change, and prints a line for each as soon as it is known."""

import asyncio
from collections.abc import Iterable
from functools import partial
from typing import Literal

from mcp_footbridge.commands import Setup

from ..check_upstream import Finding, check_upstream
from ..terminal import coloured, counted, note, wrapped
from .files import load_settings, references_in

Outcome = Literal["ok", "sign in", "failed"]
_LABELS = {"ok": ("ok", 32), "sign in": ("sign in", 33), "failed": ("FAIL", 31)}
_PATIENCE_SECONDS = 5


def _judge(setup: Setup, name: str, findings: list[Finding]) -> tuple[Outcome, str]:
    by_subject = {one.subject: one for one in findings}
    failure = next((one for one in findings if one.status == "failed"), None)
    if failure is None:
        warnings = [f"\n{one.subject}: {one.message}" for one in findings if one.status == "warning"]
        return "ok", by_subject["tools"].message + "".join(warnings)
    has_key = references_in(getattr(setup.settings.get(f"upstreams.{name}.secrets_env"), "headers", None))
    if failure.subject == "sign-in" and "oauth" in by_subject and not has_key:
        return "sign in", f"Run: mcp-footbridge login --upstream {name}"
    return "failed", f"{failure.message} {failure.remedy}".strip()


async def _check_all(setup: Setup, names: list[str], column: int, outcomes: dict[str, Outcome]) -> int:
    waiting = {asyncio.create_task(check_upstream(setup, name)): name for name in names}
    patience = _PATIENCE_SECONDS
    while waiting:
        done, _ = await asyncio.wait(waiting, timeout=patience, return_when="FIRST_COMPLETED")
        if not done:
            note(f"Waiting for {', '.join(waiting.values())}...")
            patience *= 2
        for task in done:
            name = waiting.pop(task)
            outcomes[name], message = _judge(setup, name, task.result())
            label, colour = _LABELS[outcomes[name]]
            line = wrapped(setup.mask(message), f"  {label:<7}  {name:<{column}}  ")
            print(line.replace(label, coloured(label, colour), 1), flush=True)
    return 0


def check_servers(names: Iterable[str]) -> dict[str, Outcome]:
    """Check the enabled ones among these upstreams of the saved settings, and return how each did.

    Each is started under the first profile that has it, as a profile may give it variables that it needs.
    """
    whole = load_settings()
    chosen = [name for name in names if name in whole.upstreams]
    by_profile: dict[str | None, list[str]] = {}
    for name in chosen:
        profile = next((profile for profile, served in whole.profiles.items() if name in served), None)
        by_profile.setdefault(profile, []).append(name)
    if chosen:
        note(f"Checking {chosen[0] if len(chosen) == 1 else counted(len(chosen), 'server')}...")
    outcomes: dict[str, Outcome] = {}
    for profile, group in by_profile.items():
        setup = load_settings(profile)
        setup.run_alone(partial(_check_all, setup, group, max(map(len, chosen)), outcomes))
    return outcomes
