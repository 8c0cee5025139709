"""What an untrained decoder-only model scores with and without examples, and how fast each engine runs it.

python benchmarks/decoder_only.py headlines MODEL ROWS   on the first ROWS dev rows of Reuters
python benchmarks/decoder_only.py scorer MODEL           `templates.Scorer`, against the model's own loss
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from internals import Corpus
from measuring import ROOT, Line, run_named, timed

import gen
from templates import Scorer

EXAMPLE_ROWS = 3000  # of the training rows, from which the examples are retrieved
TIMED_ROWS = 8
ENGINES = {
    "transformers in fp32": ["decoding.engine=transformers", "decoding.precision=fp32"],
    "CTranslate2 in fp32": ["decoding.engine=ctranslate2", "decoding.precision=fp32"],
    "CTranslate2 in int8": ["decoding.engine=ctranslate2", "decoding.precision=int8"],
}
SENTENCE = "Ann Lee flew from Oslo to Bangkok on Monday, to meet the board of Norvik."
KINDS = ("a person", "a location", "an organization", "not a named")


def headlines(model: str, count: str) -> Iterator[Line]:
    corpus = Corpus(ROOT / "configs/reuters.yaml")
    rows = [row.model_dump() for row in corpus.split("dev")[: int(count)]]
    with TemporaryDirectory() as folder:
        config = {
            "task": "seq2seq",
            "model": model,
            "output": Path(folder, "run"),
            "data": {"train": [row.model_dump() for row in corpus.split("train")[:EXAMPLE_ROWS]], "hold_out": 0},
            "lengths": {"source": 64, "target": 24},
            "seq2seq": {"prefix": "Write a headline: "},
            "training": {"epochs": 0},
        }
        gen.train(config)
        for k in (0, 3):
            run = gen.load(Path(folder, "run"), [f"retrieval.k={k}", *ENGINES["CTranslate2 in int8"]])
            seconds, metrics = timed(run.evaluate, rows)
            result = f"ROUGE-1 {metrics['rouge1']:.1f}, at {len(rows) / seconds:.1f} rows/s in int8"
            nearest = metrics["baselines"]["nearest_neighbour"]["rouge1"]
            yield Line(f"{k} examples", f"the nearest row's target: {nearest:.1f}", result)
        expected: list[str] = []
        for name, overrides in ENGINES.items():
            run = gen.load(Path(folder, "run"), overrides)
            run.predict("warm up")
            seconds, texts = timed(run.predict, [row["source"] for row in rows[:TIMED_ROWS]])
            expected = expected or texts
            same = sum(text == other for text, other in zip(texts, expected, strict=True))
            yield Line(
                name, "transformers", f"{len(texts) / seconds:.2f} rows/s; {same} of {len(texts)} texts the same"
            )


def scorer(model: str) -> Iterator[Line]:
    tree = Scorer.from_pretrained(model)
    tokenizer = tree.tokenizer
    candidates = [f"{word} is {kind} entity." for word in SENTENCE.split()[:6] for kind in KINDS]
    prompt: Any = tokenizer.apply_chat_template([{"role": "user", "content": SENTENCE}], add_generation_prompt=True)
    prompt_ids = torch.tensor(prompt["input_ids"])

    def own_score(candidate: str) -> float:
        ids = torch.cat([prompt_ids, torch.tensor([*tokenizer.encode(candidate), tokenizer.eos_token_id])])
        labels = ids.masked_fill(torch.arange(len(ids)) < len(prompt_ids), -100)
        with torch.no_grad():
            return -float(tree.model(input_ids=ids[None], labels=labels[None]).loss)

    tree.score(SENTENCE, candidates[:1])
    seconds, scores = timed(tree.score, SENTENCE, candidates)
    own_seconds, own_scores = timed(lambda: list(map(own_score, candidates)))
    error = max(abs(score - own) for score, own in zip(scores, own_scores, strict=True))
    result = f"{own_seconds / seconds:.1f} × its speed; the scores differ by at most {error:.0e}"
    yield Line(f"{len(candidates)} templates for one sentence", "the model's own loss on each", result)


def main(arguments: Sequence[str]) -> None:
    run_named({"headlines": headlines, "scorer": scorer}, arguments, __doc__)


if __name__ == "__main__":
    main(sys.argv[1:])
