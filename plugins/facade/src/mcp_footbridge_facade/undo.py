"""Takes back the writes of a run that has failed.

Undos run in reverse order, and one that fails does not stop the earlier ones. One whose outcome is unknown does. A tool
that reports an error of its own is assumed to have changed nothing. After HTTP 500 or JSON-RPC -32603 the earlier steps
are undone too, and the model is told to check that write. An action that serves as an undo is not itself rolled back.

An undo is guarded like any call. One that is in `[guard] confirm` therefore fails after a host that speaks protocol
2026-07-28 has cancelled, because nobody can be asked then.
"""

import time
from typing import Any

from mcp_footbridge import Json, Refusal

from . import notes
from .actions.compiler import Action, Target
from .errors import ActionError, OutputError, ToolCallError
from .runs.state import RunState
from .runs.writes import Write
from .steps.sequence import StepRunner, inner_run_id
from .templates.template import Scope, TemplateError

MAX_REASONS = 5


async def undo_writes(state: RunState) -> str:
    """Undo the applied writes, the newest first, and return the reasons for which any undo failed.

    It stops at an undo that got no clear answer.
    """
    reasons = []
    for write in reversed(state.writes):
        if write.state != "applied" or write.undo is None:
            continue
        target, scope = write.undo
        began = time.perf_counter()
        report: Json = {"step": f"undo {write.label.shown}", "tool": target.name}
        try:
            report["arguments"] = dict(await state.services.renderer.render(target.arguments, scope))
            report["result"] = await _undo(state, write, target, report["arguments"], scope)
            write.outcome = "undone"
        except (ToolCallError, TemplateError, TypeError, ValueError) as error:
            log, name = state.services.log, state.call.name
            log.warning("%s: %s, the undo of %s: %r", name, target.name, write.label.recorded, str(error)[:1000])
            report["error"] = str(error)
            kind = error.kind if isinstance(error, ToolCallError) else "failed"
            if kind in ("unknown", "incomplete"):
                break
            reasons.append(f"The undo of {write.label.shown} failed: {state.redact(str(error), target).rstrip('.')}.")
            if kind != "crashed":
                write.undo_call = None
        finally:
            state.report(report, began)
    return " ".join(reasons[:MAX_REASONS])


async def _undo(state: RunState, write: Write, target: Target, arguments: Json, scope: Scope) -> Any:
    """Make the undo's call, in a state of its own, which the run's cancellation does not stop."""
    undo_state = RunState(state.services, state.call, state.resolver, state.clock, undoes=write.label)
    action = state.resolver.action_for(target)
    if action:
        write.undo_call = undo_state
        return await _run_action(undo_state, action, arguments, write, scope)
    write.undo_call = call = undo_state.tool_call(target, write.label)
    return (await call.run(arguments)).value


async def _run_action(state: RunState, action: Action, arguments: Json, write: Write, scope: Scope) -> Any:
    """Run an action as an undo. If it fails half-way it is not rolled back, as that would redo the write."""
    run_id = inner_run_id(scope["run"]["id"], f"undo {write.label.recorded}")
    try:
        inputs = action.input.check(arguments, advice="", unchecked=notes.get_unchecked(state.call))
        return (await StepRunner(state, action, inputs, run_id, write.label.step("undo")).run()).value
    except OutputError:  # Every step has succeeded, and nobody needs the answer.
        return None
    except (ActionError, Refusal) as error:
        if isinstance(error, ActionError) and error.keeps_writes and state.may_have_run:
            raise ToolCallError(str(error), "unknown") from None
        raise ToolCallError(str(error), "crashed" if state.may_have_run else "failed") from None
