"""`mcp-footbridge leave` gives each host its servers back."""

from ..editing.files import UserFiles, editing
from ..terminal import PlainParser, say
from .changes import add_yes_flag, hosts_of, is_agreed, planned_again, save_all, show
from .returning import LeavePlan


def main(arguments: list[str]) -> int:
    description = "Give each host its servers back, as they are now. It shows what it would do, and asks."
    parser = PlainParser("leave", description, example="leave")
    add_yes_flag(parser)
    options = parser.parse_args(arguments)
    plan = LeavePlan(UserFiles())
    show(plan)
    if not plan.is_needed():
        say("Nothing was changed." if plan.changes or plan.problems else "No host is set up, so nothing was changed.")
        return 1 if plan.problems else 0
    print()
    say("The servers go back into these files, with their secrets.")
    if not is_agreed("leave", yes=options.yes):
        return 1
    with editing() as files:
        plan = planned_again(plan, LeavePlan, files)
        done, is_complete = save_all(plan.changes)
        plan.forget(done)
    if changed := [change for change in done if change.is_needed()]:
        say(f"Restart {hosts_of(changed)}. Where you had signed in through the bridge, sign in again in the host.")
    if any(change.stays for change in done):
        say("Some servers stay behind the bridge, so keep it installed.")
    return 0 if is_complete and not plan.problems else 1
