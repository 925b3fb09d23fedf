"""Builds HTML and SVG as a tree, so that no name or label can become markup."""

from __future__ import annotations

from xml.etree.ElementTree import Element

Child = Element | str


def tag(name: str, /, *children: Child, **attributes: str | float) -> Element:
    """In an attribute's name, `_` is a hyphen, and a last one is dropped."""
    element = Element(
        name,
        {
            key.rstrip("_").replace("_", "-"): each if isinstance(each, str) else number(each)
            for key, each in attributes.items()
        },
    )
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + child
        else:
            element.text = (element.text or "") + child
    return element


def number(value: float) -> str:
    return f"{value:.1f}".removesuffix(".0")
