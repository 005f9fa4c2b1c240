"""Executes an action to its end: it stops the steps when it is cancelled, and rolls back if they fail."""

import asyncio
import logging

from mcp_footbridge import Json, Refusal

from . import notes
from .actions.compiler import Action
from .calls.results import Reply
from .errors import ActionError, OutputError
from .runs.labels import Label
from .runs.state import RunState
from .runs.writes import describe_writes
from .steps.sequence import StepRunner
from .undo import undo_writes


class ActionRun:
    """One execution of an action with its inner actions. It owns the task in which the steps run."""

    def __init__(self, action: Action, inputs: Json, state: RunState) -> None:
        self.action, self.state, self.id = action, state, state.clock.new_run_id()
        self._steps = StepRunner(state, action, inputs, self.id, Label())
        self._steps_task: asyncio.Task[Reply] | None = None

    def check_retry(self) -> None:
        """Refuse to send a step again once the run is cancelled. An undo may still be sent again."""
        if self.state.cancelled and self._steps_task and not self._steps_task.done():
            raise Refusal("The action was cancelled.")

    def cancel(self) -> None:
        """Stop the steps. A write that has been sent may finish, as nobody would know whether to undo it otherwise."""
        self.state.cancelled = True
        write = self.state.must_finish
        if self._steps_task and not (write and write.may_have_run):
            self._steps_task.cancel()
        self._record_effect()  # The action's call ends now, before its steps do.

    def abandon(self) -> None:
        """Stop the steps at once, even in the middle of a write."""
        self.state.must_finish = None
        self.cancel()

    def _record_effect(self) -> None:
        """Add the writes that the core has not: those under way, and those whose tool claims to be read-only."""
        for write in self.state.writes:
            if write.state != "no_effect":
                self.state.call.record.add("unknown" if write.in_doubt else "ran")

    async def execute(self) -> Reply:
        """Run the action and return its answer. Raises `ActionError`, which tells what became of each write."""
        self._steps_task = asyncio.ensure_future(self._steps.run())
        try:
            await asyncio.wait([self._steps_task])
            if self._steps_task.cancelled():
                raise ActionError("The action was cancelled.")
            answer = self._steps_task.result()
            self.state.stop_if_cancelled()
            if answer.has_links:
                self.state.remarks["The system's answer links to a resource, which an action does not pass on."] = None
            return answer
        except OutputError as error:
            if self.state.cancelled:
                raise await self._roll_back(ActionError("The action was cancelled.")) from None
            raise ActionError(
                f"Every step succeeded, so do not repeat the action. "
                f"But its answer cannot be written: {error}. {describe_writes(self.state.writes)}"
            ) from None
        except ActionError as error:
            raise await self._roll_back(error) from None
        finally:
            self._steps_task.cancel()
            self._record_effect()

    async def _roll_back(self, error: ActionError) -> ActionError:
        """Undo what may be undone, and return the error with what became of each write."""
        state = self.state
        sentences = [f"{str(error).rstrip('.')}.", *state.remarks]
        if error.keeps_writes:
            sentences += ["Nothing was undone.", describe_writes(state.writes)]
        else:
            failed_undos = await undo_writes(state)
            sentences += [describe_writes(state.writes), failed_undos]
        message = " ".join(filter(None, sentences))
        # A command prints the message as its answer, unless it was cancelled or this run is an undo.
        is_printed = notes.is_from_command(state.call) and not (state.cancelled or state.undoes)
        level = logging.INFO if is_printed else logging.WARNING
        state.services.log.log(level, "%s did not finish. %s", self.action.name, message)
        self._record_effect()
        return ActionError(message, refused=error.refused and state.call.record.effect == "none")
