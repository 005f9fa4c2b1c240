"""Lines and server-sent events are read the same however the bytes are cut."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from mcp_footbridge._protocol.lines import LineSplitter
from mcp_footbridge._protocol.messages import Oversized
from mcp_footbridge._transports.sse import SseParser, StreamPosition

cuts = st.lists(st.integers(0, 400), max_size=30)
line = st.text(st.characters(codec="utf-8", exclude_characters="\r\n"), max_size=12) | st.sampled_from(
    ["\u2028", " a", ":", "\x85"]
)
events = st.lists(
    st.tuples(st.sampled_from(["", "message", "endpoint"]), st.lists(line, min_size=1, max_size=3)), max_size=6
)


def in_chunks(data, places):
    edges = [0, *sorted(places), len(data) + 400]
    return [data[start:end] for start, end in pairwise(edges)]


@given(events, st.sampled_from(["\n", "\r", "\r\n"]), st.booleans(), cuts, st.integers(1, 60))
def test_events_are_read_however_they_are_spelt_and_cut(sent, newline, bom, places, limit):
    lines = []
    for number, (kind, data) in enumerate(sent):
        lines += [
            *(f"data: {one}" for one in data),
            ": comment",
            f"id:{number}",
            *([f"event:{kind}"] if kind else []),
            "",
        ]
    wire = ("\ufeff" * bom + "".join(one + newline for one in lines) + "id: cut\ndata: unfinished").encode()
    position = StreamPosition()
    reader = SseParser(limit + 10, position)
    got = [event for chunk in in_chunks(wire, places) for event in reader.feed(chunk)]
    wanted = [((kind or "message").encode(), "\n".join(data).encode()) for kind, data in sent if data != [""]]
    assert [(kind, None if isinstance(data, Oversized) else data) for kind, data in got] == [
        (kind, data if len(data) <= limit + 10 else None) for kind, data in wanted
    ]
    assert position.last_id == (str(len(sent) - 1) if sent else "")


@given(st.lists(st.binary(max_size=40).map(lambda data: data.replace(b"\n", b""))), cuts, st.integers(1, 40))
def test_lines_are_whole_or_marked_as_too_long(sent, places, limit):
    lines = LineSplitter(limit)
    got = [one for chunk in in_chunks(b"".join(one + b"\n" for one in sent), places) for one in lines.feed(chunk)]
    assert [None if isinstance(one, Oversized) else one for one in got] == [
        one if len(one) <= limit else None for one in sent
    ]
