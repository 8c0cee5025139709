"""`gen generate`"""

from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from gen.chosen_runs import ChosenRuns
from gen.input import Chunk, Input
from gen.output import check_output, write_rows
from gen.retrieving.items import listed


def generate(runs: ChosenRuns, input: Path, output: Path, *, explain: bool, overwrite: bool) -> None:
    check_output(output, [input], overwrite)
    added = ["prediction", "neighbours", "model_input"] if explain else ["prediction"]
    source = Input(input, runs.task, added)
    predictor = runs.load()

    def with_predictions(chunk: Chunk[Any]) -> list[dict[str, Any]]:
        items, results = predictor.items(chunk.rows), []
        for record, item, outcome in zip(chunk.records, items, predictor.outcomes(items), strict=True):
            result = {**record.fields, "prediction": to_jsonable_python(outcome.prediction)}
            if explain:
                result["neighbours"] = listed(item.neighbours)
                result["model_input"] = outcome.model_input
            results.append(result)
        return results

    with predictor.job("Generating", source.total):
        write_rows(output, map(with_predictions, source.chunks()))
