"""Reads the XML of a Label Studio project: its controls, their labels, and the texts that they are attached to."""

import re
from collections.abc import Mapping
from typing import Any
from xml.etree import ElementTree

from gen.io.values import as_text
from gen.serving.refusals import HttpError
from gen.utils.console import say_once
from templates.ner.verbalizer import spelled

_VARIABLE = re.compile(r"\$([\w\[\].{}]+)")  # as Label Studio's editor reads a `value`
_PATH_STEP = re.compile(r"[^.\[\]]+")
_TEXT_TAGS = ("Text", "HyperText")
_OTHER_OBJECT_TAGS = ("Audio", "Chat", "Image", "List", "Paragraphs", "Pdf", "Table", "TimeSeries", "Video")
_MISSING = object()


def config_error(problem: str) -> HttpError:
    """Return the refusal of a labeling config. It is logged, so `problem` must not quote the config."""
    return HttpError(422, f"the labeling config {problem}")


class Control:
    """A tag with which a person annotates, such as `<Labels>`, and the object that it is attached to.

    Attributes:
        tag: Its kind, such as `Labels`.
        name: Its name.
        allows_several: Whether several of its choices can be selected.
        names: The `from_name` and `to_name` of its results.
        first_label: The first of its labels, if it lists any.
    """

    def __init__(self, element: ElementTree.Element, root: ElementTree.Element) -> None:
        target = element.attrib["toName"].split(",")[0]
        self.tag = element.tag
        self.name = element.get("name", "")
        self.allows_several = element.get("choice") == "multiple"
        self.names = {"from_name": self.name, "to_name": target}
        self._object = next((other for other in root.iter() if other.get("name") == target), element)
        options = [option for option in element.iter() if option.get("value") and option is not element]
        self.first_label = next((option.get("alias") or option.get("value") for option in options), None)
        self._labels = {
            spelled(name.strip()): option.get("alias") or option.attrib["value"]
            for option in options
            for name in (option.attrib["value"], option.get("alias"), *option.get("predicted_values", "").split(","))
            if name
        }

    def check_text(self) -> None:
        """Refuse an object whose text is not in the task's data, or to which character offsets do not apply."""
        tag = self._object.tag
        if tag in _TEXT_TAGS and _is_address(self._object):
            raise config_error(
                f'has <{tag} valueType="url">, and this server does not download texts. Import the texts themselves, '
                "and remove valueType."
            )
        if self.tag == "Labels" and tag in ("HyperText", *_OTHER_OBJECT_TAGS):
            raise config_error(
                f"attaches <Labels> to <{tag}>, whose regions are not character offsets into a text. Use <Text>."
            )

    def text(self, data: Mapping[str, Any]) -> Any:
        """Return the text that Label Studio shows for a task's data, or None if the data lacks it."""
        return _shown_text(self._object, data)

    def project_label(self, label: str) -> str | None:
        """Return the project's name for a label, or None if it has none: Label Studio refuses unknown labels.

        A control that lists no labels takes them from each task, so any label is sent as it is.
        """
        name = self._labels.get(spelled(label)) if self._labels else label
        if not name:
            say_once(
                f"The labeling config has no label {label}, so it is not sent. Add it, or name it in predicted_values."
            )
        return name


class LabelingXml:
    """The parsed labeling config of a project."""

    def __init__(self, xml: str) -> None:
        if "<!DOCTYPE" in xml:  # its entities may expand to gigabytes
            raise config_error("is not valid: it has a DOCTYPE. Correct it in Label Studio.")
        try:
            self._root = ElementTree.fromstring(xml)
        except (ElementTree.ParseError, ValueError) as error:
            line = f" at line {error.position[0]}" if isinstance(error, ElementTree.ParseError) else ""
            raise config_error(f"is not valid XML{line}. Correct it in Label Studio.") from error

    def controls(self, tag: str) -> list[Control]:
        """Return the controls that have this tag, in order."""
        return [Control(element, self._root) for element in self._root.iter(tag) if element.get("toName")]

    def texts(self, data: Mapping[str, Any]) -> list[Any]:
        """Return the texts that the project shows for a task's data, in order. An address is not a text."""
        elements = (element for element in self._root.iter() if not _is_address(element))
        return [text for element in elements if (text := _shown_text(element, data)) is not None]


def _is_address(element: ElementTree.Element) -> bool:
    return element.get("valueType", "").lower() == "url"


def _shown_text(element: ElementTree.Element, data: Mapping[str, Any]) -> Any:
    """Return an object's `value` with its variables filled in, or None if it is no text or the data lacks one."""
    value = element.get("value", "") if element.tag in _TEXT_TAGS else ""
    if value.startswith("$") and value[1:] in data:  # a column's name may have any character
        return _text_or_empty(data[value[1:]])
    found = {path: _value_at(data, path) for path in _VARIABLE.findall(value)}
    if not found or _MISSING in found.values():
        return None
    if whole := _VARIABLE.fullmatch(value):
        return _text_or_empty(found[whole[1]])
    return _VARIABLE.sub(lambda variable: as_text(found[variable[1]]), value)


def _text_or_empty(value: Any) -> Any:
    return "" if value is None else value


def _value_at(data: Mapping[str, Any], path: str) -> Any:
    """Return the value that a variable names, or `_MISSING`.

    >>> _value_at({"doc": {"pages": ["one", "two"]}}, "doc.pages[1]")
    'two'
    """
    if path in data:
        return data[path]
    value: Any = data
    for step in _PATH_STEP.findall(path):
        children = {str(index): child for index, child in enumerate(value)} if isinstance(value, list) else value
        if not (isinstance(children, Mapping) and step in children):
            return _MISSING
        value = children[step]
    return value
