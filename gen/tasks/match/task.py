"""What the frame needs to know about matching."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from math import sqrt
from typing import TYPE_CHECKING, Any, ClassVar

from gen.console import log
from gen.entries import arranged, entry_key, entry_text, is_row_id
from gen.errors import GenError
from gen.guessing.columns import Columns, Guess
from gen.metrics import labels
from gen.reading.formats import FORMATS
from gen.reading.records import Format
from gen.tasks.base import Described, Item, Metrics, Outcome, Pair, Task, Vote
from gen.tasks.match import calibration
from gen.tasks.match.config import MATCH, NO_MATCH, MatchConfig
from gen.tasks.match.formats import read_ditto, with_records
from gen.tasks.match.guessing import guess_pairs
from gen.tasks.match.rows import Row, Verdict
from gen.tasks.match.sounds import consonants, romanised
from gen.thresholds import NEEDS, best_threshold, carries_tuning
from retrieval.documents import Document

if TYPE_CHECKING:
    from gen.decoding import Generator
    from gen.training.objective import Split
    from gen.training.pairs import PairObjective

_MOST_REPEATS = 10
_NEAR_CHANCE = 0.6


class Match(Task[Row, Verdict, MatchConfig]):
    config_type = MatchConfig
    row_type = Row
    prediction_type = Verdict
    input_fields = ("left", "right")
    gold_fields = scoring_fields = ("label",)
    metric_names = labels.NAMES
    main_metric = "f1"
    english_model = "google/flan-t5-small"
    encoder_settings: ClassVar[Mapping[str, str]] = {
        "match": '{question: "", hints: [abbreviation, sound]}   # for names. Without hints it may stay at chance',
        "training": "{epochs: 2, freeze_layers: 8, decoder_learning_rate: 2e-4}",
    }
    combines = True
    formats: ClassVar[Mapping[str, Format]] = FORMATS | {
        "ditto": Format(read_ditto, (), (".txt",), names_its_fields=True),
    }

    def guess(self, columns: Columns) -> Guess | None:
        return guess_pairs(columns)

    def labels(self, row: Row) -> list[str]:
        return [MATCH if row.label else NO_MATCH]

    def reshaped(self, fields: Mapping[str, Any]) -> Mapping[str, Any]:
        return with_records(fields)

    def resolved(self, rows: Sequence[Row]) -> MatchConfig:
        """The rarer label is repeated by the root of its rarity: enough to be learned, and not so often as by heart."""
        counts, settings = Counter(row.label for row in rows), self.config.match
        if len(counts) < 2:
            raise GenError("data.train needs both pairs that match and pairs that do not. Check the label field.")
        repeats = {
            key: getattr(settings, key) or min(round(sqrt(max(counts.values()) / counts[label])), _MOST_REPEATS)
            for key, label in (("repeat_matches", True), ("repeat_others", False))
        }
        names = (name for row in rows for side in (row.left, row.right) if isinstance(side, dict) for name in side)
        fields = settings.fields or [name for name in dict.fromkeys(names) if not is_row_id(name)]
        return self.config.with_values("match", **repeats, fields=fields)

    def input_texts(self, row: Row) -> dict[str, str]:
        return {"left": entry_text(row.left, names=False), "right": entry_text(row.right, names=False)}

    def group_keys(self, row: Row) -> list[Sequence[str]]:
        """Records that stand in many pairs may link all rows. Then at least one side is new to the model."""
        left, right = (entry_key(arranged(side, ())) for side in (row.left, row.right))
        return [[left, right], [left], [right], ["\0".join(sorted([left.lower(), right.lower()]))]]

    def document(self, row: Row) -> Document:
        first, second = map(entry_text, row.sides(self.config.match.fields))
        target = f"A: {first} B: {second} {self.config.match.word(row.label)}"
        return Document(f"{first} {second}", target, *row.scope(), label=MATCH if row.label else NO_MATCH)

    def other_spellings(self, text: str) -> list[str]:
        """Only a model that is told how names sound can judge a pair that was found that way."""
        if "sound" not in self.config.match.hints:
            return []
        roman = romanised(text, self.config.language)
        return [roman, consonants(roman)]

    def objective(self, generator: Generator) -> PairObjective:
        from gen.tasks.match.asking import Asker
        from gen.training.pairs import PairObjective

        asker, settings = Asker(generator, self.config), self.config.match

        def pairs(item: Item[Row], split: Split) -> list[Pair]:
            repeats = settings.repeats(item.row.label) if split == "train" else 1
            return [Pair(asker.prompt(item), settings.word(item.row.label))] * repeats

        return PairObjective(generator, self.config, pairs)

    def predict(self, items: Sequence[Item[Row]], generator: Generator) -> list[Outcome[Verdict]]:
        from gen.tasks.match.asking import Asker

        asker = Asker(generator, self.config)
        inputs = generator.inputs(list(map(asker.prompt, items)))
        found = zip(items, inputs, asker.log_odds([each.ids for each in inputs]), strict=True)
        return [Outcome(self.decide(item.row, log_odds), shown.text, log_odds) for item, shown, log_odds in found]

    def decide(self, row: Row, evidence: float) -> Verdict:
        score = calibration.probability(evidence, self.config.match)
        return Verdict(match=score > self.config.match.cut_off, score=score)

    def tuned(self, rows: Sequence[Row], evidence: Sequence[float]) -> dict[str, float]:
        settings, gold, tuned = self.config.match, [row.label for row in rows], dict[str, float]()
        if len(set(gold)) < 2:
            log.warning("Scores are not calibrated: for that, dev needs pairs that match and pairs that do not.")
            return {}
        if (separation := calibration.separation(evidence, gold)) < _NEAR_CHANCE:
            log.warning(
                f"The model is hardly better than chance: on dev, a match scores above another pair {separation:.0%} "
                "of the time. For names, set match.hints=[abbreviation,sound]. Or train for longer."
            )
        if not carries_tuning(gold):
            log.warning(f"Scores are not calibrated, nor the threshold tuned: {NEEDS}, matches and others.")
            return {}
        if settings.scale is None and settings.bias is None:
            tuned["scale"], tuned["bias"] = calibration.fit(evidence, gold)
        if settings.threshold is None:
            scores = [calibration.probability(each, settings.model_copy(update=tuned)) for each in evidence]
            under, over = ([labels.fractions(label, verdict)["f1"] for label in gold] for verdict in (False, True))
            tuned["threshold"] = best_threshold(scores, under, over)
        return {f"match.{key}": value for key, value in tuned.items()}

    def combine(self, row: Row, votes: Sequence[Vote[Verdict, MatchConfig]]) -> Outcome[Verdict]:
        score = sum(vote.weight * (vote.outcome.prediction.score or 0) for vote in votes)
        threshold = sum(vote.weight * vote.config.match.cut_off for vote in votes)
        return Outcome(Verdict(match=score > threshold, score=score), votes[0].outcome.model_input)

    def score(self, rows: Sequence[Row], predictions: Sequence[Verdict]) -> Metrics:
        return labels.label_scores([row.label for row in rows], [verdict.match for verdict in predictions])

    def tally(self, rows: Sequence[Row], predictions: Sequence[Verdict], metric: str) -> list[tuple[float, float]]:
        return [labels.fractions(row.label, each.match)[metric] for row, each in zip(rows, predictions, strict=True)]

    def describe(self, row: Row, prediction: Verdict) -> Described:
        word = self.config.match.word
        return Described(f"{entry_text(row.left)} | {entry_text(row.right)}", word(row.label), word(prediction.match))

    def signature(self) -> str:
        return labels.SIGNATURE

    def baselines(self, items: Sequence[Item[Row]]) -> dict[str, list[Verdict]]:
        if not any(item.neighbours for item in items):
            return {}
        nearest = (bool(item.neighbours) and self.config.match.label_of(item.neighbours[0]) for item in items)
        return {"nearest_neighbour": [Verdict(match=label) for label in nearest]}
