"""Adds to an action the checks that the model made by reading, so that no step acts on the wrong thing.

- If the list mostly had only the items that were used, the step expects that length.
- If the model always took the same one of several items, or a bare number from a read's text, the next write asks.
- A value that goes to a write must not be null or empty, and two fields that always had it must still agree.

The ids of one kind within a text count as a list. The rest of the text is not checked.
"""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

from mcp_footbridge import Json

from ..text_ids import IdsOfKind
from .history import Path, Source
from .links import is_whole_value
from .templates import ids_step, reference, template


class Handover(NamedTuple):
    """A value that one step takes from the result of an earlier one. Steps go by their positions."""

    giver: int
    taker: int
    sources: list[Source]
    """Where the value was in each run. The path is the same in all."""
    twins: list[Path]
    """The other places that always had the same value, and whose names fit the argument as well."""

    @property
    def path(self) -> Path:
        return self.sources[0].path


def _with_id_steps(steps: list[Json], handovers: list[Handover]) -> list[Json]:
    """Return the steps, each followed by those that take the ids out of its text."""
    following: dict[int, dict[str, Json]] = defaultdict(dict)
    for handover in handovers:
        for depth, part in enumerate(handover.path):
            if isinstance(part, IdsOfKind):
                step = ids_step(reference(steps[handover.giver]["id"], handover.path[:depth]), part)
                following[handover.giver][step["id"]] = step
    return [one for number, step in enumerate(steps) for one in (step, *following[number].values())]


def add_safeguards(steps: list[Json], writes: set[int], handovers: list[Handover]) -> tuple[list[Json], list[str]]:
    """Return all the steps with their `expect` and `confirm`, and notes for the person who reads the action."""
    by_id = {step["id"]: step for step in _with_id_steps(steps, handovers)}
    conditions: list[str] = []
    questions: dict[int, list[str]] = defaultdict(list)
    notes: list[str] = []
    for handover in handovers:
        giver = steps[handover.giver]["id"]
        value = reference(giver, handover.path)
        counts, chosen_from = _judge_lists(giver, handover, handovers)
        conditions += counts
        doubts = [f"The model always took the same item of {items}." for items in chosen_from]
        if IdsOfKind("number") in handover.path and handover.giver not in writes:
            doubts.append(f"The number in the text of {giver} may be a count, and no id.")
        next_write = min((step for step in writes if step >= handover.taker), default=None)
        if next_write is None:
            notes += [f"{doubt} Check that this is right." for doubt in doubts]
            continue
        conditions += _value_conditions(giver, handover)
        if doubts:
            questions[next_write].append(f"{template(value)} from {giver}")
            advice = f"So {steps[next_write]['id']} asks first. If it is always right, delete that confirm."
            notes += [*doubts, advice]
    for condition in dict.fromkeys(conditions):
        owner = by_id[re.split(r"\W", condition)[0]]  # Each condition begins with the id of the step that it checks.
        owner["expect"] = " and ".join(filter(None, [owner.get("expect"), condition]))
    for step, values in questions.items():
        steps[step]["confirm"] = f"Run {steps[step]['id']} with {' and '.join(dict.fromkeys(values))}?"
    return list(by_id.values()), list(dict.fromkeys(notes))


def _judge_lists(giver: str, handover: Handover, handovers: list[Handover]) -> tuple[list[str], list[str]]:
    """Return a condition for each list on the path that mostly left the model no choice, and the other lists."""
    conditions, chosen_from = [], []
    depths = [depth for depth, part in enumerate(handover.path) if isinstance(part, int)]
    for number, depth in enumerate(depths):
        path = handover.path[:depth]
        others = [one.path for one in handovers if one.giver == handover.giver and len(one.path) > depth]
        taken = {other[depth] for other in others if other[:depth] == path}
        lengths = Counter(source.lengths[number] for source in handover.sources)
        if lengths[len(taken)] * 2 > lengths.total():
            conditions.append(f"{reference(giver, path)} | length == {len(taken)}")
        else:
            chosen_from.append(reference(giver, path))
    return conditions, chosen_from


def _value_conditions(giver: str, handover: Handover) -> list[str]:
    """Return what must hold of a value on its way to a write. To many tools, an empty filter means everything."""
    if not is_whole_value(handover.path):
        return []
    value = reference(giver, handover.path)
    agreements = [f"{value} | string == {reference(giver, twin)} | string" for twin in handover.twins]
    return [f"{value} not in [none, '', []]", *agreements]
