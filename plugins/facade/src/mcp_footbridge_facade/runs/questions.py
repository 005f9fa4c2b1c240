"""Asks the person the question of an action's or a step's `confirm`."""

from mcp_footbridge import BridgeError

from .. import notes
from ..errors import ActionError
from ..templates.template import Scope, Template, TemplateError
from .labels import Label
from .state import RunState


def nobody_to_ask(subject: str) -> ActionError:
    """Return the error for a `confirm` that gets no answer. `subject` names the action or the step that has it."""
    return ActionError(
        f"Nobody could be asked: the host cannot ask, or closed the question unanswered. {subject} has confirm and the "
        "user did not agree. Tell the user to use a host or a mode that shows questions, or to change that setting.",
        refused=True,
    )


async def confirm(state: RunState, template: Template, scope: Scope, label: Label, subject: str) -> None:
    """Return once the person has said yes, and raise `ActionError` otherwise. A dry run asks nothing."""
    if notes.is_dry_run(state.call):
        return
    try:
        question = str(await state.services.renderer.render(template, scope)).strip()
    except TemplateError as error:
        raise ActionError(f"The question for the user cannot be written: {error}.", refused=True) from None
    if (label.recorded, question) in state.confirmed:
        return
    try:
        answer = await state.call.confirm(question)
    except BridgeError:  # The host has answered with an error. The earlier writes must still be undone.
        answer = "unanswered"
    if answer == "unanswered":
        raise nobody_to_ask(subject)
    if answer == "no":
        raise ActionError("The user did not agree. Ask them before you try again.", refused=True)
    state.confirmed.add((label.recorded, question))
