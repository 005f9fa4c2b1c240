"""The worker process of `runner`. It checks the calls that arrive on stdin, until the bridge closes that pipe."""

import faulthandler
import pickle
import sys

from mcp_footbridge import Json, Refusal

from .checker import BoundRule, ToolChecker
from .rules import Rule
from .runner import TIME_LIMIT


def main() -> None:
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        tool, rules, arguments = pickle.load(sys.stdin.buffer)
        # If the bridge is killed, nobody else ends a long match. This timer works without Python's global lock.
        faulthandler.dump_traceback_later(2 * TIME_LIMIT, exit=True)
        bound_rules = [BoundRule(**{**fields, "rule": Rule(**fields["rule"])}) for fields in rules]
        outcome: Json | str
        try:
            outcome = ToolChecker(tool, bound_rules).check(arguments)
        except Refusal as refusal:
            outcome = str(refusal)
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(outcome, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
