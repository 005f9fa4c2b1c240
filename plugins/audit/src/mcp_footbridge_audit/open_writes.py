"""Works out from a log's entries, in whatever order they come, which writes and actions somebody should check."""

from collections import defaultdict
from collections.abc import Callable
from typing import Literal

from mcp_footbridge import Json

Verdict = Literal["done", "not_done", "in_doubt"]
_KEPT = ("id", "tool", "time", "parent", "action", "step", "undo")


class OpenWrites:
    """Collects the entries of writes and of actions. `is_running` tells whether a bridge's id is still in use."""

    def __init__(self, is_running: Callable[[str], bool]) -> None:
        self._is_running = is_running
        self._writes: dict[str, Json] = {}
        self._ends: dict[str, tuple[str, str | None]] = {}  # the outcome and the effect
        self._parents: set[str] = set()

    def add(self, entry: Json) -> None:
        id = entry["id"]
        if "parent" in entry:
            self._parents.add(entry["parent"])
        if entry["event"] != "write":
            self._ends[id] = entry["outcome"], entry.get("effect")
        if entry["event"] == "write" or "effect" in entry:  # The first line of a write may be in another file.
            self._writes.setdefault(id, {key: entry[key] for key in _KEPT if key in entry})

    def add_if_related(self, entry: Json) -> None:
        """Add an entry of another file, if it belongs to a write or an action that is known."""
        if entry["id"] in self._writes or entry["id"] in self._parents or entry.get("parent") in self._parents:
            self.add(entry)

    def needs_other_files(self) -> bool:
        """Tell whether an entry in another file could change the findings."""
        return bool(self._writes.keys() - self._ends.keys()) or any(map(self._was_cut_short, self._parents))

    def findings(self) -> Json:
        """Return the three lists of the summary."""
        without_an_end, in_doubt = [], []
        steps_by_action = defaultdict(list)
        for write in sorted(self._writes.values(), key=lambda write: write["time"]):
            id = write["id"]
            if "action" in write and "parent" in write and self._was_cut_short(write["parent"]):
                steps_by_action[write["parent"]].append(write)
            shown: Json = {key: write[key] for key in ("id", "tool", "time", "action", "step", "undo") if key in write}
            if id not in self._ends:
                without_an_end.append({**shown, **self._running(id)})
            elif id not in self._parents and self._verdict(id) == "in_doubt":
                in_doubt.append({**shown, "outcome": self._ends[id][0]})
        actions = [self._describe_action(id, steps) for id, steps in steps_by_action.items()]
        return {
            "writes_without_an_end": without_an_end,
            "writes_in_doubt": in_doubt,
            "unfinished_actions": [action for action in actions if action["standing"] or action["in_doubt"]],
        }

    def _was_cut_short(self, action_id: str) -> bool:
        return action_id not in self._ends or self._ends[action_id][0] == "cancelled"

    def _running(self, *ids: str) -> Json:
        bridges = {id.partition("-")[0] for id in ids if id not in self._ends}
        return {"running": True} if any(map(self._is_running, bridges)) else {}

    def _verdict(self, id: str) -> Verdict:
        if id not in self._ends:
            return "in_doubt"
        outcome, effect = self._ends[id]
        if outcome == "ok":
            return "done"
        return "in_doubt" if outcome in ("unknown", "cancelled") and effect != "none" else "not_done"

    def _describe_action(self, id: str, writes: list[Json]) -> Json:
        verdicts: dict[str, set[Verdict]] = defaultdict(set)  # A step with pages has several calls.
        undos: dict[str, Verdict] = {}
        for write in writes:
            step: str = write.get("step") or write["tool"]
            if write.get("undo"):
                undos[step] = self._verdict(write["id"])
            else:
                verdicts[step].add(self._verdict(write["id"]))
        steps: Json = {"standing": [], "in_doubt": [], "undone": []}
        for step in {**verdicts, **undos}:
            if undos.get(step) == "done":
                steps["undone"].append(step)
            elif undos.get(step) == "in_doubt" or "in_doubt" in verdicts[step]:
                steps["in_doubt"].append(step)
            elif "done" in verdicts[step] or step in undos:
                steps["standing"].append(step)
        running = self._running(id, *(write["id"] for write in writes))  # Undos go on after a cancelled action's end.
        return {"id": id, "action": writes[0]["action"], "time": writes[0]["time"], **steps, **running}
