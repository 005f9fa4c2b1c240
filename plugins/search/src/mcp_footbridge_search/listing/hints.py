"""Picks the few words of a tool's descriptions that its name and signature do not already say."""

import re

from mcp_footbridge import Json, subschemas

from ..definitions import member, text_at
from ..notation import parameters, types_in, word
from ..summary import first_sentence

MAX_CHARS = 70
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")
_EXAMPLE = re.compile(r"""(?:e\.g\.|for example|such as|example:)[,: ]*(["'`])(.{1,40}?)\1""", re.IGNORECASE)
_QUOTED_WORD = re.compile(r"""(?<!\w)["'`]([\w-]{1,20})["'`]""")
_FORMAT = re.compile(r"(?i:\b(format\b|separated|syntax|regex|glob\b|absolute))|\b(ISO|RFC|YYYY)")


def stems(text: str) -> set[str]:
    """Return the words of a name or a sentence, cut so that most forms of a word are the same."""
    return {found.lower().removesuffix("s")[:4] for found in _WORD.findall(text)}


_FILLERS = stems("a an the to of in on for and or with from between this given specific specified")


def is_deprecated(tool: Json) -> bool:
    return re.search(r"^\W*[Dd]eprecated\b|\bDEPRECATED\b", text_at(tool, "description")[:200]) is not None


def is_unclear(name_stems: set[str], tool: Json) -> bool:
    """Tell whether a tool's first sentence explains it in other words than those of its name."""
    return not name_stems & stems(first_sentence(tool))


def meaning(tool: Json) -> str:
    return _inert(first_sentence(tool))


def adds_to(names: str, words: str) -> bool:
    """Tell whether an explanation has a word that is neither a filler nor in the names that it explains."""
    return bool(stems(words) - stems(names) - _FILLERS)


def formats(tool: Json) -> dict[str, str]:
    """Return, by argument, a few words on each text that has to be written in a certain way."""
    root = member(tool, "inputSchema")
    hints = {name: _format(list(subschemas(schema, root))) for name, schema in parameters(tool)[0].items()}
    return {word(name): hint for name, hint in hints.items() if hint}


def _format(forms: list[Json]) -> str:
    if not any("string" in types_in(form) and "enum" not in form for form in forms):
        return ""
    description = " ".join(text_at(form, "description")[:1000] for form in forms)
    example, sentence = _EXAMPLE.search(description), first_sentence({"description": description})
    if example:
        return _inert(f"e.g. {example[2]}")
    if len(choices := dict.fromkeys(_QUOTED_WORD.findall(sentence))) > 1:
        return _inert("|".join(choices))
    return _inert(sentence if _FORMAT.search(sentence) else " ".join(text_at(form, "format") for form in forms))


def _inert(text: str) -> str:
    """Return a short piece of one line without round brackets, so that it cannot pass for a signature."""
    shown = "".join(char if char.isprintable() and char not in "()\uff08\uff09" else " " for char in text[:500])
    line = " ".join(shown.split()).rstrip(" .")
    return line if len(line) <= MAX_CHARS else line[:MAX_CHARS].rsplit(" ", 1)[0] + "..."
