"""The program that ends the servers of a killed bridge. The watchdog runs it, with a `PID:MARK` for each server."""

import sys
import time

from .process_tree import EXIT_SECONDS, POLL_SECONDS, TERMINATE_SECONDS, ProcessTree, find_families


def _find_members(trees: list[ProcessTree]) -> None:
    families = find_families(trees, since=0)
    for tree in trees:
        tree.add_members(families)


def main(arguments: list[str]) -> None:
    """Give the servers the usual time. Their input ended when the bridge did."""
    trees = [ProcessTree(int(pid), mark) for pid, mark in (argument.split(":") for argument in arguments)]
    _find_members(trees)
    for seconds, gently in ((EXIT_SECONDS, True), (TERMINATE_SECONDS, False)):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and any(tree.is_running() for tree in trees):
            time.sleep(POLL_SECONDS)
        _find_members(trees)
        for tree in trees:
            tree.send_signal(gently=gently)


if __name__ == "__main__":
    main(sys.argv[1:])
