"""Whether a file's columns are questions, contexts and answers."""

from itertools import permutations

from gen.guessing.columns import Columns, Guess


def guess_answers(columns: Columns) -> Guess | None:
    question, context = columns.named("question", "query", "質問"), columns.named("context", "passage", "文脈", "本文")
    if question and context and (answer := columns.named("answer", "answers", "answer_text", "回答", "答え")):
        return Guess({"question": question, "context": context, "answer": answer}, "the fields have those names")
    texts = columns.texts()
    for answer, context in permutations(texts[:4], 2):
        others = [name for name in texts if name not in (answer, context)]
        if others and columns.length(answer) < columns.length(context) and columns.lies_within(answer, context):
            fields = {"question": question or others[0], "context": context, "answer": answer}
            return Guess(fields, "one field is a slice of another, and a third may say which")
    return None
