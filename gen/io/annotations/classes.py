"""Reads labelled texts as other tools store them: fastText, a folder per class, Label Studio, chats and the hub."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gen.io.annotations.label_studio import LABEL_STUDIO, chosen, flat_parts, task_parts, text_of, without_annotator
from gen.io.chat import CHAT, prompt_messages, transcript
from gen.io.layouts import Fields, Layout, LeftOut, Wanted
from gen.io.lines import Line, read_lines, record_of
from gen.io.parallel import JSON_START
from gen.io.plain_text import FOLDER, TEXT_FORMATS, first_lines
from gen.io.records import DataFile, Format, Record, Records
from gen.io.values import from_cell
from gen.utils.console import counted, say_once

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)(?:\s+,(?!\S))?")  # its own scripts put a comma after a label
_UNLABELLED = -1  # in a `ClassLabel` column
_ABOUT_A_CORPUS = ("readme.txt", "license.txt", "changes.txt")


def read_fasttext(source: DataFile) -> Records:
    """Yield each line of fastText's format, in which a word that starts with `__label__` is a label."""
    return (record_of([line], _labelled_line, line) for line in read_lines(source) if line.text.strip())


def _labelled_line(line: Line) -> dict[str, Any]:
    return {
        "text": _FASTTEXT_LABEL.sub("", line.text).strip(),
        "label": _one_or_list(_FASTTEXT_LABEL.findall(line.text)),
    }


def _is_fasttext(source: DataFile) -> bool:
    lines = [line for line in first_lines(source) if line.strip()]
    if not lines or JSON_START.match(lines[0]):
        return False
    return 2 * sum(bool(_FASTTEXT_LABEL.search(line)) for line in lines) > len(lines)


def _one_or_list(labels: Sequence[str]) -> str | list[str]:
    return labels[0] if len(labels) == 1 else list(labels)


def read_class_folders(source: DataFile) -> Records:
    """Yield each text file of a folder. One that is in a subfolder has that subfolder's name as its label."""
    notes = 0
    for record in FOLDER.read(source):
        if isinstance(record, Record):
            *folders, name = record.fields["file"].split("/")
            if name.lower() in _ABOUT_A_CORPUS:
                notes += 1
                continue
            if folders:
                record = record._replace(fields={**record.fields, "label": folders[0]})
        yield record
    if notes:
        say_once(f"{source.name}: {counted(notes, 'file[|s] named README, LICENSE or CHANGES [is|are]')} not read.")


def _from_task(records: list[Fields], wanted: Wanted) -> Iterator[Fields]:
    data, done = task_parts(records[0])
    text = text_of(data, done, wanted)
    fields = {name: value for name, value in data.items() if not (wanted.gold and value is text)} | {wanted.text: text}
    if done:
        results = [[result.get("value") or {} for result in annotation["result"]] for annotation in done]
        choices = [sorted(choice for value in values for choice in value.get("choices", ())) for values in results]
        fields[wanted.answer] = _one_or_list(chosen(done, choices, wanted))
    yield fields


def _from_flat(records: list[Fields], wanted: Wanted) -> Iterator[Fields]:
    """Read a task of JSON-MIN or CSV. One choice is a plain value there, and several are `{"choices": [...]}`."""
    own, done = flat_parts(records)
    text_of(own, done, wanted)
    annotated = [{name: _choices(value) for name, value in without_annotator(given).items()} for given in done]
    yield chosen(done, annotated, wanted)


def _choices(cell: Any) -> Any:
    value = from_cell(cell)
    return _one_or_list(value["choices"]) if isinstance(value, dict) and value.keys() == {"choices"} else cell


def _from_chat(records: list[Fields], wanted: Wanted) -> Iterator[Fields]:
    """Read the user's messages as the text, and the assistant's last answer as the label."""
    for fields in CHAT.rows(records, _as_writing(wanted)):
        if "source" not in fields:
            yield fields
            continue
        own = {name: value for name, value in fields.items() if name not in ("source", "target")}
        messages = [message for message in prompt_messages(fields["messages"]) if message["role"] != "system"]
        yield (
            own
            | {wanted.text: transcript(messages)}
            | ({wanted.answer: fields["target"]} if "target" in fields else {})
        )


def _as_writing(wanted: Wanted) -> Wanted:
    return wanted._replace(renamed={})


def _is_chat(fields: Fields, wanted: Wanted) -> bool:
    return not fields.keys() & {wanted.text, wanted.answer} and bool(CHAT.recognises(fields, _as_writing(wanted)))


def class_label_layout(keeps_numbers: Callable[[Wanted, Sequence[str]], bool]) -> Layout:
    """Return the layout of the `ClassLabel` columns of Hugging Face's `datasets`, in which -1 means "no label".

    Args:
        keeps_numbers: tells whether a column with these classes is to keep its numbers, rather than get their names.
    """

    def rows(records: list[Fields], wanted: Wanted) -> Iterator[Fields]:
        fields = dict(records[0])
        for column, classes in wanted.source.class_names.items():
            if fields.get(column) == _UNLABELLED:
                if wanted.gold and (column == wanted.answer or wanted.answer not in fields):
                    raise LeftOut("[its|their] label is -1, which means that [it has|they have] none")
                fields[column] = None
            elif column in fields and not keeps_numbers(wanted, classes):
                fields[column] = _named(fields[column], classes)
        yield fields

    return Layout("", lambda _, wanted: wanted.source.class_names, rows)


def _named(value: Any, classes: Sequence[str]) -> Any:
    if isinstance(value, list):
        return [_named(number, classes) for number in value]
    return classes[value] if isinstance(value, int) and 0 <= value < len(classes) else value


CLASS_FORMATS = {
    "fasttext": Format(read_fasttext, recognises=_is_fasttext, names_its_fields=True),
    **TEXT_FORMATS,
    "folder": FOLDER._replace(read=read_class_folders),
}
CLASS_LAYOUTS = (
    Layout("Label Studio's JSON", LABEL_STUDIO.recognises, _from_task),
    Layout(
        "Label Studio's JSON-MIN or CSV",
        lambda fields, wanted: wanted.gold and {"id", "annotation_id"} <= fields.keys(),
        _from_flat,
        lambda fields: fields.get("id"),
    ),
    Layout(CHAT.name, _is_chat, _from_chat),
)
