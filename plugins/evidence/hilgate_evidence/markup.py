"""Building HTML and SVG so that everything is text unless this module made it markup."""

from __future__ import annotations

import html
import json
from collections.abc import Iterable, Mapping

from hilgate_sdk.text import printable

MAX_BLOCK = 6000


class Markup(str):
    pass


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """`"td.mono"` has the class mono. A child is text, markup, None, or a sequence of these."""
    name, *classes = name.split(".")
    if classes:
        attributes["class"] = " ".join(classes)
    written = "".join(
        f' {key.replace("_", "-")}="{_text(round(value, 1) if type(value) is float else value)}"'
        for key, value in attributes.items()
    )
    return Markup(f"<{name}{written}>{_content(children)}</{name}>")


def bullets(items: Iterable[object]) -> Markup:
    return tag("ul", (tag("li", str(item)) for item in items))


def facts(texts: Mapping[str, str]) -> Markup:
    return tag("dl", ([tag("dt", key), tag("dd", text)] for key, text in texts.items()))


def json_block(value: object) -> Markup:
    return tag("pre", shortened(json.dumps(value, indent=2, ensure_ascii=False), MAX_BLOCK))


def shortened(text: str, length: int) -> str:
    return text[:length] + "…" * (len(text) > length)


def _content(child: object) -> str:
    if isinstance(child, Markup):
        return child
    if isinstance(child, Iterable) and not isinstance(child, str):
        return "".join(map(_content, child))
    return "" if child is None else _text(child)


def _text(value: object) -> str:
    return html.escape(printable(str(value), lines=True))
