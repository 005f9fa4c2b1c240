"""What the default ranking finds, and how a tool is written as a line."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_footbridge_search import related
from mcp_footbridge_search.definitions import search_tools
from mcp_footbridge_search.lexical import LexicalIndex
from mcp_footbridge_search.summary import LINE_CHARS, line

DESCRIPTIONS = {
    "listHTTPRedirects": "",
    "forecast": "Tell the weather.",
    "remove_folder": "",
    "jira__comment": "",
    "gitlab_star": "Star a project on GitLab.",
    "ru_mail": "Отправляет письма получателям.",
    "ru_files": "Удаляет старые файлы.",
    "ko_books": "도서관에서 책을 검색합니다.",
    "ko_sky": "내일의 날씨를 알려줍니다.",
    "zh_trains": "查询火车票余票信息",
    "ja_meeting": "カレンダーに会議を追加します",
    "fr_events": "Crée un événement.",
    "de_bills": "Zeigt die Rechnungsnummer.",
    "hi_books": "किताबें खोजता है।",
}
TOOLS = [{"name": name, "description": description} for name, description in DESCRIPTIONS.items()]
TOOLS.append({"name": "export", "inputSchema": {"properties": {"paperSize": {"anyOf": [{"enum": ["tabloid"]}]}}}})


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("http redirect", "listHTTPRedirects"),
        ("ＨＴＴＰ", "listHTTPRedirects"),
        ("will it rain", "forecast"),
        ("delete a directory", "remove_folder"),
        ("jira", "jira__comment"),
        ("GitLab", "gitlab_star"),
        ("paper size", "export"),
        ("tabloid", "export"),
        ("отправить письмо", "ru_mail"),
        ("удалить файл", "ru_files"),
        ("책 찾기", "ko_books"),
        ("날씨 예보", "ko_sky"),
        ("买火车票", "zh_trains"),
        ("会議の予定", "ja_meeting"),
        ("evenements", "fr_events"),
        ("Rechnung", "de_bills"),
        ("किताब", "hi_books"),
    ],
)
def test_the_best_tool(query, name):
    scores = LexicalIndex(TOOLS).scores(query)
    assert TOOLS[max(scores, key=scores.get)]["name"] == name


def test_the_word_itself_beats_many_related_ones():
    tools = [{"name": "a", "description": "rain snow climate humid"}, {"name": "b", "description": "weather x y z"}]
    scores = LexicalIndex(tools).scores("weather")
    assert scores[1] > scores[0] > 0


@pytest.mark.parametrize(("query", "best"), [("book a vacation", 0), ("book of poems", 1)])
def test_the_meaning_decides_between_tools_with_the_same_match(query, best, monkeypatch):
    monkeypatch.setattr(related, "neighbours", lambda stem: {})
    tools = [{"name": "x", "description": text} for text in ("book hotel flight", "book author novel")]
    scores = LexicalIndex(tools).scores(query)
    assert scores[best] > scores[1 - best]


def test_a_word_that_says_little_counts_less():
    scores = LexicalIndex([{"name": "want"}, {"name": "invoice"}]).scores("I want an invoice")
    assert scores[1] > scores[0]


def test_a_meaning_has_length_one_however_much_is_added():
    assert math.hypot(*related.meaning(dict.fromkeys(related.load(), 100))) == pytest.approx(1)
    assert related.similarity(related.meaning({"rain": 1}), related.meaning({"rain": 9})) == pytest.approx(1)
    assert related.similarity(related.meaning({"rain": 1}), related.meaning({"дожд": 1})) == 0


def test_a_long_line_keeps_the_required_parameters():
    fields = {f"option_{number}": {"type": ["string", "null"]} for number in range(40)}
    fields["ids"] = {"type": "array", "items": {"$ref": "#/$defs/id"}}
    schema = {"properties": fields, "required": ["ids"], "$defs": {"id": {"type": "integer"}}}
    written = line({"name": "big", "description": "word\n" * 500, "inputSchema": schema})
    assert written.startswith("big(ids: [int], option_0?: str, ") and " ...) [write] word word" in written
    assert len(written) <= LINE_CHARS


def test_the_overview_of_many_upstreams_is_short():
    description = search_tools([f"server{number}__tool" for number in range(500)])[0]["description"]
    assert len(description) < 400 and description.endswith("and more.")


KEYS = st.sampled_from(["properties", "required", "type", "enum", "items", "anyOf", "allOf", "$ref", "description"])
LEAVES = st.none() | st.integers() | st.text(st.characters()) | st.sampled_from(["array", "#", "#/properties"])
ANYTHING = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=8)


@given(ANYTHING, ANYTHING, st.text())
def test_any_definition_is_found_and_makes_one_line(field, description, query):
    tool = {"name": "odd", "description": description, "inputSchema": {"properties": {"a": field}, "allOf": [field]}}
    assert 0 in LexicalIndex([tool]).scores(f"odd {query}")
    assert len(line(tool).splitlines()) == 1


@pytest.mark.parametrize(
    ("identifier", "words"), [("получитьСписокЗаказов", "список заказов"), ("größeÄndern", "ändern")]
)
def test_identifiers_are_split_in_any_script(identifier, words):
    tools = [{"name": "other", "description": "Другое"}, {"name": "wanted", "description": identifier}]
    assert list(LexicalIndex(tools).scores(words)) == [1]
