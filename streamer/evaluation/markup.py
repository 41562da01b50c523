"""HTML and SVG built as a tree, so that no label from a user's table can become markup."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, tostring

Content = Element | str


def tag(name: str, /, *children: Content, **attributes: str | float) -> Element:
    """`class_` is written class, and `text_anchor` text-anchor."""
    element = Element(name)
    for key, value in attributes.items():
        element.set(key.rstrip("_").replace("_", "-"), value if isinstance(value, str) else f"{value:.1f}")
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + child
        else:
            element.text = (element.text or "") + child
    return element


def table(header: Sequence[str], rows: Iterable[Sequence[Content]], above: Sequence[tuple[str, int]] = ()) -> Element:
    """The first cell of each row is its heading. `above` are headings that each span some of the columns.

    Each cell carries its column's name, which a narrow screen shows in place of the table's head.
    """
    spanning = [name for name, span in above for _ in range(span)] or [""] * len(header)
    names = [", ".join(filter(None, pair)) for pair in zip(spanning, header, strict=True)]

    def row(first: Content, *rest: Content) -> Element:
        cells = (
            tag("td", tag("small", name, class_="column"), cell) for name, cell in zip(names[1:], rest, strict=True)
        )
        return tag("tr", tag("th", first, scope="row"), *cells)

    head = tag("thead", tag("tr", *(tag("th", name, scope="col") for name in header)))
    if above:
        head.insert(0, tag("tr", *(tag("th", name, colspan=str(span), scope="colgroup") for name, span in above)))
    return tag("div", tag("table", head, tag("tbody", *(row(*cells) for cells in rows))), class_="table")


def document(root: Element) -> str:
    return "<!doctype html>\n" + tostring(root, encoding="unicode", method="html")
