"""The catalogue of data sets and methods, the file of results, and the tables that are generated from them.

python benchmarks/score_tables.py    # writes the tables into README.md and docs/results.md, and prints every result
python benchmarks/score_chart.py     # draws docs/results.svg
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Literal, NamedTuple

from measuring import ROOT
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from ruamel.yaml import YAML

from gen import GenError

PUBLISHED = ROOT / "benchmarks/results.jsonl"
GEN = "gen"
_SHORT_MINUTES = 3
_CLOCKS: dict[str | None, str] = {"cpu": "CPU time", "wall": "wall time"}
_METRIC_TITLES = {"rouge1": "ROUGE-1", "f1": "F1", "jaccard": "Jaccard", "micro_f1": "micro F1", "macro_f1": "macro F1"}


class Baseline(NamedTuple):
    """A method to compare with. `function` is `module.name`, and is imported late because torch is slow to import."""

    task: str
    title: str
    function: str
    models: tuple[str, str] | None = None  # for English, and for other languages
    learning_rates: tuple[float, ...] = ()  # the first is the one for a data set with no dev rows
    is_usual: bool = True  # if not, it is run only on the data sets that list it


_SENTENCE_ENCODERS = (
    "sentence-transformers/all-MiniLM-L12-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
)
_ENCODERS = ("FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base")
_READERS = ("deepset/roberta-base-squad2", "deepset/xlm-roberta-base-squad2")
_WRITERS = ("facebook/bart-base", "google/mt5-small")
BASELINES = {
    "lead-words": Baseline("seq2seq", "lead words", "simple_baselines.lead_words"),
    "nearest-neighbour": Baseline("seq2seq", "nearest neighbour's target", "simple_baselines.nearest_neighbour"),
    "seq2seq-trainer": Baseline(
        "seq2seq", "`Seq2SeqTrainer`", "fine_tuned_baselines.seq2seq_trainer", _WRITERS, (1e-4, 3e-4, 1e-3)
    ),
    "ngram-svm": Baseline("classify", "n-gram SVM", "simple_baselines.ngram_svm"),
    "frozen-encoder": Baseline(
        "classify", "frozen encoder and logistic regression", "simple_baselines.frozen_encoder", _SENTENCE_ENCODERS
    ),
    "setfit": Baseline("classify", "SetFit", "fine_tuned_baselines.setfit", _SENTENCE_ENCODERS, (2e-5, 5e-5, 1e-4)),
    "classification-head": Baseline(
        "classify",
        "encoder with a classification head",
        "fine_tuned_baselines.classification_head",
        _SENTENCE_ENCODERS,
        (1e-4, 5e-5, 2e-4),
        is_usual=False,
    ),
    "token-tagger": Baseline("ner", "token tagger", "span_baselines.token_tagger", _ENCODERS, (1e-4, 5e-5, 2e-4)),
    "span-scorer": Baseline("ner", "span scorer", "span_baselines.span_scorer", _ENCODERS, (1e-4, 5e-5, 2e-4)),
    "squad-untrained": Baseline("qa", "SQuAD model, untrained", "span_baselines.untrained_reader", _READERS),
    "squad-fine-tuned": Baseline(
        "qa", "SQuAD model, fine-tuned", "span_baselines.fine_tuned_reader", _READERS, (3e-5, 1e-5, 1e-4)
    ),
    "answer-head": Baseline(
        "qa", "encoder with a new answer head", "span_baselines.fine_tuned_reader", _ENCODERS, (1e-4, 5e-5, 2e-4)
    ),
    "question-per-field": Baseline(
        "extract",
        "`task: qa`, one question per field",
        "span_baselines.question_per_field",
        ("deepset/tinyroberta-squad2", _ENCODERS[1]),
        (3e-5, 1e-5, 1e-4),
    ),
    "boosted-trees": Baseline("match", "boosted trees", "simple_baselines.boosted_trees"),
    "cross-encoder": Baseline(
        "match", "cross-encoder", "fine_tuned_baselines.cross_encoder", _ENCODERS, (5e-5, 2e-5, 1e-4)
    ),
}


def methods_of(task: str, data: "DataSet | None" = None) -> list[str]:
    """Return the names of gen and of the baselines that a data set lists, or else of the task's usual ones."""
    usual = [name for name, baseline in BASELINES.items() if baseline.task == task and baseline.is_usual]
    return [GEN, *((data and data.baselines) or usual)]


class DataSet(BaseModel):
    """An entry of datasets.yaml, or a user's own files."""

    model_config = ConfigDict(extra="forbid")

    title: str
    task: str | None = None
    train: Path
    dev: Path | None = None
    test: Path | None = None
    last_rows: int | None = None
    metric: str | None = None
    minutes: float = 10
    train_rows: int | None = None
    whole_test: bool = False
    baselines: list[str] = []
    baseline_models: dict[str, str] = {}

    @property
    def seeds(self) -> range:
        """The seed of each run. Short trainings vary more and cost less, so they get three."""
        return range(3 if self.minutes <= _SHORT_MINUTES else 1)


def named_data_sets() -> dict[str, DataSet]:
    entries = YAML(typ="safe", pure=True).load(ROOT / "benchmarks/datasets.yaml")
    return {name: DataSet(**entry) for name, entry in entries.items()}


def published_titles() -> dict[str, str]:
    return {name: data.title for name, data in named_data_sets().items()}


class Result(BaseModel):
    """One method's result on one data set, which is one line of a results file. What is not known is null."""

    model_config = ConfigDict(extra="forbid")

    format: Literal[1] = 1
    data: str
    task: str
    method: str
    metric: str
    scores: list[float] = Field(min_length=1)  # one for each run
    model: str | None = None
    learning_rate: float | None = None
    minutes: float | None = None  # the budget
    test_rows: int | None = None
    training_seconds: float | None = None
    rows_per_second: float | None = None
    clock: Literal["cpu", "wall"] | None = None
    machine: str | None = None
    cores: int | None = None
    commit: str | None = None
    date: str | None = None
    note: str | None = None

    @property
    def score(self) -> float:
        return fmean(self.scores)


Results = Mapping[tuple[str, str], Result]


def read_results(path: Path) -> Results:
    """Return the latest result of each data set and method. A last line that was only partly written is passed over."""
    *lines, _ = path.read_bytes().split(b"\n") if path.exists() else [b""]
    latest = {}
    for number, line in enumerate(lines, start=1):
        try:
            result = Result.model_validate_json(line)
        except ValidationError as error:
            raise GenError(f"{path}, line {number} is not a result. Correct or delete the line.\n{error}") from None
        latest[result.data, result.method] = result
    return latest


def append_result(path: Path, result: Result) -> None:
    """Add a result to a file, in place of a last line that was only partly written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists():
        os.truncate(path, path.read_bytes().rfind(b"\n") + 1)
    with path.open("a", encoding="utf-8") as file:
        file.write(result.model_dump_json() + "\n")


def summary_table(results: Results, titles: Mapping[str, str]) -> str:
    """Return a row for each data set, with gen beside the strongest baseline. The higher score is in bold."""
    rows = []
    for data, title in titles.items():
        cells = cells_of(results, data)
        if not cells:
            continue
        measured = [result for result in cells.values() if result]
        baselines = [result for result in measured if result.method != GEN]
        best = max(baselines, key=lambda result: result.score, default=None)
        rows.append(
            [
                f"{title}: {metric_title(measured[0])}",
                _summary(cells[GEN], measured),
                _summary(best, measured),
                method_title(best.method) if best else "",
                _not_run(cells),
            ]
        )
    return _table(["data and metric", "`gen`", "strongest baseline", "its method", "not run"], rows)


def full_table(results: Results, titles: Mapping[str, str]) -> str:
    """Return a row for each measured method of each data set, and one that lists those that have not been run."""
    rows = []
    for data, title in titles.items():
        cells = cells_of(results, data)
        measured = [result for result in cells.values() if result]
        for result in measured:
            heading = f"{title}: {metric_title(result)}" if result is measured[0] else ""
            method = _joined([method_title(result.method), _model(result), result.note])
            rows.append([heading, method, _score_of_runs(result, measured), *_details(result)])
        if missing := _not_run(cells):
            rows.append(["", missing, "not run", "", "", ""])
    return _table(["data and metric", "method", "score", "training", "rows/s", "commit"], rows)


def machines(results: Results) -> str:
    """Return a sentence that names each machine on which a result was measured."""
    names = {_joined([result.machine, _cores(result), _CLOCKS.get(result.clock)]) for result in results.values()}
    return f"Measured on: {'; '.join(sorted(names))}.\n"


def cells_of(results: Results, data: str) -> dict[str, Result | None]:
    """Return the result of each method of a data set, or nothing if the data set has no result at all."""
    task = next((result.task for result in results.values() if result.data == data), None)
    return (
        {method: results.get((data, method)) for method in methods_of(task, named_data_sets().get(data))}
        if task
        else {}
    )


def metric_title(result: Result) -> str:
    return _METRIC_TITLES.get(result.metric, result.metric)


def method_title(method: str) -> str:
    return "`gen`" if method == GEN else BASELINES[method].title


def _cores(result: Result) -> str:
    return "one core" if result.cores == 1 else f"{result.cores} cores"


def _model(result: Result) -> str:
    return (result.model or "").rpartition("/")[2]


def _score(result: Result, rivals: Sequence[Result]) -> str:
    """Show a mean score. It is bold if there is another score and none is higher."""
    text = f"{result.score:.1f}"
    is_best = len(rivals) > 1 and text == f"{max(rival.score for rival in rivals):.1f}"
    return f"**{text}**" if is_best else text


def _summary(result: Result | None, rivals: Sequence[Result]) -> str:
    """Show a mean score with its standard deviation, the training time and the model."""
    if not result:
        return "not run"
    text = _score(result, rivals)
    if len(result.scores) > 1:
        text += f" ±{stdev(result.scores):.1f}"
    if result.training_seconds is not None:
        text += f" in {_duration(result.training_seconds)}"
    return _joined([text, _model(result)])


def _not_run(cells: Mapping[str, Result | None]) -> str:
    return "; ".join(method_title(method) for method, result in cells.items() if not result)


def _score_of_runs(result: Result, rivals: Sequence[Result]) -> str:
    runs = f" ({', '.join(f'{score:.1f}' for score in result.scores)})" if len(result.scores) > 1 else ""
    return _score(result, rivals) + runs


def _details(result: Result) -> list[str]:
    rate = result.rows_per_second
    speed = f"{rate:,.{0 if rate >= 10 else 1}f}" if rate else ""
    return [_duration(result.training_seconds), speed, result.commit or ""]


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds:.1f} s" if seconds < 60 else f"{seconds / 60:.1f} min"


def _joined(parts: Iterable[object]) -> str:
    return ", ".join(str(part) for part in parts if part)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def generated_pages() -> dict[Path, str]:
    """Return the text of each page of the docs, with its table generated from the published results.

    The README has the first data set of each task.
    """
    results = read_results(PUBLISHED)
    first_of_task: dict[str | None, tuple[str, str]] = {}
    for name, data in named_data_sets().items():
        first_of_task.setdefault(data.task, (name, data.title))
    tables = {
        "README.md": summary_table(results, dict(first_of_task.values())),
        "docs/results.md": f"{summary_table(results, published_titles())}\n{machines(results)}",
    }
    pages = {}
    for name, table in tables.items():
        text = (ROOT / name).read_text(encoding="utf-8")
        marked = re.search(r"<!-- generated from .*? -->\n(.*?)<!-- end of the table -->", text, re.DOTALL)
        if not marked:
            raise GenError(f"{name} has lost the comments that mark its table. Restore them from git.")
        pages[ROOT / name] = f"{text[: marked.start(1)]}\n{table}\n{text[marked.end(1) :]}"
    return pages


def write_pages() -> None:
    for path, text in generated_pages().items():
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write_pages()
    print(full_table(read_results(PUBLISHED), published_titles()))
