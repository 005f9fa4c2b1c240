"""Seeded properties of the line splitter, the event-stream reader and the masking."""

import base64
import html
import json
from itertools import pairwise
from urllib.parse import quote, quote_plus

from hypothesis import assume, given
from hypothesis import strategies as st

from mcp_footbridge._protocol.lines import LineSplitter
from mcp_footbridge._protocol.messages import Oversized
from mcp_footbridge._support.masking import MASK, Secrets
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


secrets = st.text("abcXYZ019-_+/=&<\"'\\ %.é密🙂", min_size=8, max_size=40).filter(lambda one: one == one.strip())
padding = st.text("qrs ,{}\n", max_size=20)
SPELLINGS = [
    str,
    quote,
    quote_plus,
    html.escape,
    lambda one: quote(quote(one, safe=""), safe=""),
    lambda one: json.dumps(one)[1:-1],
    lambda one: json.dumps(one, ensure_ascii=False)[1:-1].replace("/", "\\/"),
    lambda one: json.dumps(json.dumps(one)[1:-1])[1:-1],
    lambda one: one.encode().hex(),
]


def masker_of(*values):
    known = Secrets()
    for value in values:
        assert known.add(value)
    return known.answers


@given(secrets, st.sampled_from(SPELLINGS), padding, padding)
def test_a_secret_is_masked_in_every_spelling_and_place(secret, spell, before, after):
    spelt = before + spell(secret) + after
    masked = masker_of(secret).value({"a": [spelt], spelt: 1})
    for text in (masked["a"][0], list(masked)[1]):
        assert MASK in text and spell(secret) not in text
        assert text.startswith(before) and text.endswith(after)


@given(
    secrets,
    st.binary(max_size=90),
    st.binary(max_size=9),
    st.sampled_from([base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes]),
)
def test_base64_stays_valid_and_loses_the_secret(secret, before, after, encode):
    masked = masker_of(secret).text(encode(before + secret.encode() + after).decode())
    decoded = base64.urlsafe_b64decode(masked)
    assert secret.encode() not in decoded and b"******" in decoded
    assert decoded.startswith(before) and decoded.endswith(after)


@given(
    secrets,
    st.recursive(st.none() | st.integers() | padding, lambda inner: st.lists(inner) | st.dictionaries(padding, inner)),
)
def test_what_holds_no_secret_is_untouched(secret, value):
    assume(not secret.isdigit())
    assert masker_of(secret).value(value) == value


def test_a_secret_within_another_and_one_that_comes_as_a_number():
    masker = masker_of("abcdefgh", "abcdefgh-and-more", "12345678")
    assert masker.value(["abcdefgh-and-more", 12345678, 5]) == [MASK, MASK, 5]
