"""Converting HTML does not change what a number or a word means."""

import pytest

from mcp_footbridge_truncate.html import to_markdown
from support import text


def converted(html):
    return to_markdown(text(html))["content"][0]["text"]


@pytest.mark.parametrize(
    ("html", "markdown"),
    [
        ("10<sup>2</sup> H<sub>2</sub>O", "10<sup>2</sup> H<sub>2</sub>O"),
        ("<code>2<sup>8</sup> <del>1</del>2</code>", "`2<sup>8</sup> ~~1~~2`"),
        ("<del>10</del><ins>12</ins>", "~~10~~<ins>12</ins>"),
        ("<span style='text-decoration: line-through'>8</span>9", "~~8~~9"),
        ("5<span style='vertical-align:super'>3</span>", "5<sup>3</sup>"),
        ("<span class=price>19</span><span class=cents>99</span>", "19 99"),
        ("<div style='display:flex'><span>1</span><span>2</span></div>", "1 2"),
        ("<span class=first>W</span>ord", "Word"),
        ("1<span hidden>2<b hidden>3</b></span><span style='display:none'>000</span>", "1"),
        ("<ol reversed><li>x<li>y</ol>", "- 2. x\n- 1. y"),
        ("<ol start=5><li>x<li value=9>y<li>z</ol>", "- 5. x\n- 9. y\n- 10. z"),
        ("<ol type=A start=27><li>x<ol type=i start=4><li>y</ol></ol>", "- AA. x\n  - iv. y"),
        ("<p>\\\\srv\\_a\\*</p><p>2020. A</p><a href='a\\b'>c</a>", "\\\\srv\\_a\\*\n\n2020. A\n\n[c](a\\b)"),
        ("&minus;5 &amp;amp; &lt;b&gt;", "\u22125 &amp; <b>"),
        ("<pre>\n\n a  1\\.\n\n\n\tb</pre>", "```\n a  1\\.\n\n\n\tb\n```"),
        ("<math><msqrt><mn>2</mn></msqrt></math>", "<math><msqrt><mn>2</mn></msqrt></math>"),
        ("<math alttext='\\sqrt 2'><msqrt><mn>2</mn></msqrt></math>", "$\\sqrt 2$"),
        ("1<svg><title>to</title></svg>3", "1 (to) 3"),
        ("<input value=7><input type=checkbox checked><input type=password value=p>", "7 [x]"),
    ],
)
def test_text_keeps_its_meaning(html, markdown):
    assert converted(f"<body>{html}</body>") == markdown


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("<tr><td rowspan=2>North<td>1<td>2<tr><td>3<td>4", ["North|1|2", "North|3|4"]),
        ("<tr><td colspan=2>7<td rowspan=0>x<tr><td>3", ["7|7 (merged)|x", "3||x"]),
        ("<tr><td>1<br>200<td style='visibility:hidden'>2<td hidden>0<td>3", ["1<br>200||3"]),
    ],
)
def test_a_cell_stays_in_its_column(rows, expected):
    lines = converted(f"<table><tr><th>a<th>b<th>c{rows}</table>").splitlines()[2:]
    assert ["|".join(cell.strip() for cell in line.split("|")[1:-1]) for line in lines] == expected


def test_a_table_within_a_table_keeps_its_rows():
    inner = "<table><tr><td>2<td>3<tr><td>4<td>5</table>"
    assert "| 2 | 3 |\n| --- | --- |\n| 4 | 5 |" in converted(f"<table><tr><td>1<td>{inner}</table>")


@pytest.mark.parametrize(
    "html",
    [
        "Return a List<String>.<br>Ask <ann@example.com>.",
        "<td><b>1</b></td><td><b>2</b></td>",
        "<table><tr><td colspan=1000 rowspan=0>1" + "<tr>" * 100 + "</table>",
    ],
    ids=["prose", "loose cells", "too many cells"],
)
def test_what_converting_would_damage_stays(html):
    assert converted(html) == html
