"""Masking finds a secret in every spelling, and touches nothing else."""

import base64
import hashlib
import html
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, quote_plus

import psutil
from hypothesis import assume, given
from hypothesis import strategies as st

from mcp_footbridge._support.masking import MASK, Secrets
from mcp_footbridge._support.masking.windows import WINDOW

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
    decoded = base64.b64decode(masked.replace("-", "+").replace("_", "/"))
    assert secret.encode() not in decoded and MASK.encode() in decoded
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


def test_long_data_is_ruled_out_wherever_a_character_crosses_a_window_unless_it_is_not_utf8():
    masker = masker_of("key-0123456789")
    for shift in range(4):
        data = (" " * shift + "😀" * (WINDOW // 2)).encode()
        assert not masker.suspects(data)
        assert masker.suspects(data + b"key-0123456789")
        assert masker.suspects(data[:WINDOW] + b"\x80" + data[WINDOW:])


def test_a_secret_is_masked_wherever_it_crosses_a_window():
    secret = "/key-0123456789é"
    masker = masker_of(secret, *(f"another{n}secret" for n in range(50)))
    for spelt in (secret, quote(secret, safe=""), secret.encode().hex(), f"&#{'0' * 2000}47;{secret[1:]}"):
        for shift in range(0, 40, 3):
            before, after = " " * (WINDOW - shift), "\ud800" + " " * 3000
            assert masker.suspects((before + spelt).encode())
            assert masker.text(before + spelt + after + spelt) == before + MASK + after + MASK


def many_tokens(count):
    return [base64.b32encode(hashlib.sha256(b"%d" % number).digest()).decode()[:43] for number in range(count)]


def test_each_of_many_secrets_is_found_in_short_and_in_long_data():
    tokens = many_tokens(40)
    masker, long = masker_of(*tokens), " " * (WINDOW + 1)
    assert not masker.suspects(long.encode()) and masker.suspects(long.encode() + rb"\u0041")
    for token in tokens:
        assert masker.text(f"<{token}> {token.encode().hex()}") == f"<{MASK}> {MASK}"
        assert masker.suspects(token.encode()) and masker.suspects((long + token).encode())


def test_secrets_that_come_one_by_one_take_little_memory():
    masker, before = masker_of(), psutil.Process().memory_info().rss
    for token in many_tokens(32):
        masker.add(token)
        assert masker.text("plain") == "plain" and not masker.suspects(b"{}")
    assert psutil.Process().memory_info().rss - before < 50e6


def test_only_the_batch_that_holds_a_secret_is_searched():
    rows = [{"id": n} for n in range(5000)]
    masked = masker_of("key-0123456789").mask_all({"rows": [*rows, "key-0123456789"], **dict.fromkeys(map(str, rows))})
    assert masked["rows"] == [*rows, MASK] and len(masked) == 5001
    assert masked["rows"][0] is rows[0]


def test_masking_in_a_thread_is_safe_while_secrets_come_and_go():
    masker = masker_of("key-0123456789")
    with ThreadPoolExecutor(1) as pool:
        masking = pool.submit(masker.mask_all, ["key-0123456789"] * 300)
        while not masking.done():
            masker.add("another-secret")
            masker.forget("another-secret")
    assert masking.result() == [MASK] * 300
