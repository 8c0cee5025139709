"""Reads questions in MRQA's layout, and answers that an annotation tool has stored as spans."""

from collections.abc import Iterator
from typing import Any

from gen.io.annotations.spans import ANSWER_NAMES, SPAN_NAMES
from gen.io.layouts import Fields, Layout, Wanted
from gen.io.values import from_cell

ANSWER = "Answer"  # the label of its span, as in Label Studio's template
_TOKENISED = ("context_tokens", "question_tokens", "detected_answers", "qas")


def _is_mrqa(fields: Fields, _: Wanted) -> bool:
    return fields.keys() == {"header"} or ("context" in fields and isinstance(from_cell(fields.get("qas")), list))


def _from_mrqa(records: list[Fields], wanted: Wanted) -> Iterator[Fields]:
    """Yield one record for each question of a paragraph. The file's header record gives none."""
    (paragraph,) = records
    for question in [] if paragraph.keys() == {"header"} else from_cell(paragraph["qas"]):
        fields = {name: value for name, value in {**paragraph, **question}.items() if name not in _TOKENISED}
        if detected := question.get("detected_answers"):
            # MRQA's end offsets are inclusive. Its answer texts may differ in case from the context.
            spans = [answer["char_spans"][0] for answer in detected]
            texts = [paragraph["context"][first : last + 1] for first, last in spans]
            others = [text for text in question.get("answers", []) if text not in texts]
            fields |= {wanted.name("answer"): texts + others, "answer_start": [first for first, _ in spans]}
        yield fields


def _has_spans(fields: Fields, wanted: Wanted) -> bool:
    is_annotated = wanted.name("entities") in fields or isinstance(fields.get("label"), list)
    has_answer = bool(fields.keys() & {wanted.name("answer"), *ANSWER_NAMES})
    return bool(fields.keys() & {wanted.text, "text"}) and is_annotated and not has_answer


def _from_spans(records: list[Fields], wanted: Wanted) -> Iterator[Fields]:
    """Yield the record with the texts of its spans as the answers."""
    (fields,) = records
    text = fields[wanted.text if wanted.text in fields else "text"]
    given: list[Any] = next((fields[name] for name in SPAN_NAMES if name in fields), [])
    spans = [(span["start"], span["end"]) if isinstance(span, dict) else span[:2] for span in given]
    answers = {wanted.name("answer"): [text[start:end] for start, end in spans], "answer_start": [s for s, _ in spans]}
    question = {wanted.name("question"): fields["question"]} if "question" in fields else {}
    yield {**fields, **question, wanted.text: text, **answers}


MRQA = Layout("MRQA's paragraphs", _is_mrqa, _from_mrqa)
ANSWER_SPANS = Layout("questions whose answers are spans", _has_spans, _from_spans)
