"""Spells out, as text, the meaning that the converter to Markdown would drop from HTML.

Without this, `10<sup>2</sup>` would read 102, and the items of a reversed list would get the wrong numbers.
"""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

from mcp_footbridge import raise_if_cancelled

MOST_MERGED_CELLS = 50_000
LONGEST_REPEATED_CELL = 200
"""The content of a merged cell is repeated only if its HTML has no more characters than this."""

_STYLES = {
    r"vertical-align\s*:\s*super": ("<sup>", "</sup>"),
    r"vertical-align\s*:\s*sub": ("<sub>", "</sub>"),
    r"text-decoration[^;]*line-through": ("~~", "~~"),
    r"display\s*:\s*(block|flex|grid|table|list-item|inline-)": (" ", " "),
}
_HIDDEN = re.compile(r"display\s*:\s*none", re.I)
_INVISIBLE = re.compile(r"visibility\s*:\s*hidden|font-size\s*:\s*0(?![.\d])", re.I)
_LAYS_OUT_CHILDREN = re.compile(r"display\s*:\s*(inline-)?(flex|grid)", re.I)
_INTEGER = re.compile(r"\s*([-+]?[0-9]{1,9})")
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}


class TooManyCellsError(Exception):
    """The merged cells of the tables cover too many places to fill them all."""


def spelled_out(html: str) -> str:
    """Return HTML that reads the same, and that keeps its meaning as Markdown. Raises `TooManyCellsError`."""
    tree = LexborHTMLParser(html)
    _drop_hidden(tree)
    _replace_non_text(tree)
    _separate_numbers(tree)
    _mark_inline(tree)
    for numbered in reversed(tree.css("ol")):  # An inner list comes first, since the outer one is copied.
        _label_items(numbered)
    cells_left = MOST_MERGED_CELLS
    for table in tree.css("table"):
        raise_if_cancelled()
        if len(table.css("table")) > 1:  # The table itself is one match.
            _keep_tags(table)
        elif table.css_first("[colspan], [rowspan]"):
            cells_left = _fill_merged_cells(table, cells_left)
    return tree.html or ""


def _attribute(node: LexborNode, name: str) -> str:
    return node.attributes.get(name) or ""


def _integer(node: LexborNode, name: str, default: int) -> int:
    found = _INTEGER.match(_attribute(node, name))
    return int(found[1]) if found else default


def _children(node: LexborNode, *tags: str) -> list[LexborNode]:
    return [child for child in node.iter() if child.tag in tags]


def _enclose(node: LexborNode, before: str, after: str) -> None:
    """Put text at the start and the end of an element's content."""
    if node.first_child is not None:
        node.first_child.insert_before(before)
        node.insert_child(after)


def _replace(node: LexborNode, text: str) -> None:
    node.insert_before(text)
    node.decompose(recursive=False)


def _drop_hidden(tree: LexborHTMLParser) -> None:
    """Drop what a browser does not show. A hidden cell takes up no column, but an invisible one does."""
    for cell in tree.css("td[style], th[style]"):
        if _INVISIBLE.search(_attribute(cell, "style")):
            cell.replace_with(tree.create_node("td"))
    styled = [node for node in tree.css("body [style]") if _HIDDEN.search(_attribute(node, "style"))]
    # KaTeX draws a second copy of each formula, whose digits would run together.
    for node in [*styled, *tree.css("body [hidden], .katex-html")]:
        node.decompose(recursive=False)


def _replace_non_text(tree: LexborHTMLParser) -> None:
    """Replace formulas, drawings and the fields of forms by what they say."""
    for formula in tree.css("math"):
        annotation = formula.css_first('annotation[encoding="application/x-tex"]')
        tex = annotation.text() if annotation else _attribute(formula, "alttext")
        _replace(formula, f"${tex.strip()}$" if tex else formula.html or "")
    for drawing in tree.css("svg"):
        title = drawing.css_first("title")
        label = _attribute(drawing, "aria-label") or (title.text() if title else "")
        _replace(drawing, f" ({label}) " if label else " ")
    for field in tree.css("input"):
        kind = _attribute(field, "type").lower()
        if kind in ("checkbox", "radio"):
            _replace(field, " [x] " if "checked" in field.attributes else " [ ] ")
        elif kind not in ("hidden", "password"):
            _replace(field, f" {_attribute(field, 'value')} ")
    for option in tree.css("option[selected]"):
        option.insert_child(" (selected)")


def _separate_numbers(tree: LexborHTMLParser) -> None:
    """Put a space between two numbers that only a style sheet keeps apart, such as a price and its cents."""
    for node in tree.css(":is(span[class], small, time, data, label):not(pre *, code *)"):
        before, after = node.prev, node.next
        if before is not None and _digits_meet(before, node):
            node.insert_before(" ")
        if after is not None and after.tag not in ("sup", "sub") and _digits_meet(node, after):
            node.insert_after(" ")


def _digits_meet(left: LexborNode, right: LexborNode) -> bool:
    return left.text()[-1:].isdigit() and right.text()[:1].isdigit()


def _mark_inline(tree: LexborHTMLParser) -> None:
    """Mark the text that is raised, lowered, inserted, struck out or set apart."""
    for node in tree.css("sup, sub, ins"):
        _enclose(node, f"<{node.tag}>", f"</{node.tag}>")
    for node in tree.css(":is(pre, code, kbd, samp) :is(del, s, strike)"):
        _enclose(node, "~~", "~~")
        node.unwrap()
    for node in tree.css("[style]"):
        style = _attribute(node, "style")
        for pattern, marks in _STYLES.items():
            if re.search(pattern, style, re.I):
                is_group = node.tag in ("table", "thead", "tbody", "tfoot", "tr", "ul", "ol")
                for holder in node.css("td, th, li") if is_group else [node]:
                    _enclose(holder, *marks)
        if _LAYS_OUT_CHILDREN.search(style):
            for child in list(node.iter()):
                child.insert_after(" ")


def _label_items(numbered: LexborNode) -> None:
    """Write each item's label into its text, unless the list counts upwards in digits, as Markdown's lists do."""
    items = _children(numbered, "li")
    step = -1 if "reversed" in numbered.attributes else 1
    number = _integer(numbered, "start", len(items) if step < 0 else 1)
    kind = _attribute(numbered, "type") or "1"
    if step > 0 and number >= 0 and kind == "1" and not any("value" in item.attributes for item in items):
        return
    for item in items:
        number = _integer(item, "value", number)
        label = f"{_label(number, kind)}. "
        if item.first_child is None:
            item.insert_child(label)
        else:
            item.first_child.insert_before(label)
        number += step
    bullets = numbered.parser.create_node("ul")
    for child in numbered.iter(include_text=True):
        bullets.insert_child(child)
    numbered.replace_with(bullets)


def _label(number: int, kind: str) -> str:
    """Return an item's number in the letters or the numerals that the list's `type` asks for."""
    if kind not in ("a", "A", "i", "I") or not 0 < number < 4000:
        return str(number)
    label = ""
    if kind in "aA":
        while number:
            number, letter = divmod(number - 1, 26)
            label = chr(ord("a") + letter) + label
    else:
        for numeral, value in _ROMAN.items():
            count, number = divmod(number, value)
            label += numeral * count
    return label.upper() if kind.isupper() else label


def _row_groups(table: LexborNode) -> Iterator[list[LexborNode]]:
    for group in _children(table, "thead", "tbody", "tfoot"):
        yield _children(group, "tr")


def _keep_tags(table: LexborNode) -> None:
    """Turn a table's own tags into text, because a table in Markdown cannot hold another."""
    rows = [row for group in _row_groups(table) for row in group]
    cells = [cell for row in rows for cell in _children(row, "td", "th")]
    for node in [*cells, *rows, *_children(table, "caption"), table]:
        spans = "".join(f" {name}={_integer(node, name, 1)}" for name in ("colspan", "rowspan") if name in node.attrs)
        node.insert_before(f"<{node.tag}{spans}>")
        node.insert_after(f"</{node.tag}>")
        node.unwrap(delete_empty=True)


def _fill_merged_cells(table: LexborNode, cells_left: int) -> int:
    """Give each place that a merged cell covers a cell of its own, and return how many more may be added."""
    for rows in _row_groups(table):
        covered: list[dict[int, LexborNode]] = [{} for _ in rows]
        for index, row in enumerate(rows):
            column = 0
            for cell in _children(row, "td", "th"):
                while column in covered[index]:
                    cell.insert_before(covered[index].pop(column))
                    column += 1
                width = max(1, _integer(cell, "colspan", 1))
                height = _integer(cell, "rowspan", 1)
                places = covered[index : index + max(1, height)] if height else covered[index:]  # 0 means all rows.
                cells_left = _spend(cells_left, width * len(places) - 1)
                for name in cell.attributes.keys() & {"colspan", "rowspan"}:
                    del cell.attrs[name]
                if width * len(places) > 1:
                    copy = _copy_of_merged(cell)
                    for place in places:
                        place.update(dict.fromkeys(range(column, column + width), copy))
                    del covered[index][column]
                column += 1
            for last in range(column, max(covered[index], default=-1) + 1):
                cells_left = _spend(cells_left, 1)
                row.insert_child(covered[index].get(last) or table.parser.create_node("td"))
    return cells_left


def _spend(cells_left: int, count: int) -> int:
    if count > cells_left:
        raise TooManyCellsError
    return cells_left - count


def _copy_of_merged(cell: LexborNode) -> LexborNode:
    """Return the cell for a covered place. A repeated number is marked, so that nobody counts it twice."""
    copy = cell.parser.create_node(cell.tag or "td")
    is_short = len(cell.inner_html or "") <= LONGEST_REPEATED_CELL
    if is_short:
        for child in cell.iter(include_text=True):
            copy.insert_child(child)
    if not is_short or (cell.tag == "td" and re.search(r"\d", cell.text())):
        copy.insert_child(" (merged)")
    return copy
