"""The command line. It only dispatches, and imports a command's code when that command runs."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option, Typer

from gen import ranks
from gen.errors import BadRowError, GenError

app = Typer(
    help="Fine-tune text-to-text models from one YAML file.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

_INTERRUPTED = 130  # the status that typer gives for Ctrl-C

Overrides = Annotated[list[str] | None, Argument(metavar="KEY.PATH=VALUE", help="Overrides of config keys.")]
CONFIG = Option(metavar="FILE", help="The YAML file.")
RUN = Option(metavar="DIR", help="The output folder of `gen train`.")
RUNS = Option(metavar="DIR", help="The output folder of `gen train`. Repeat it for an ensemble.")
Weights = Annotated[list[float] | None, Option(metavar="N", help="One for each --run of an ensemble.")]
INPUT = Option(metavar="FILE", help="JSONL, JSON, CSV, TSV, Parquet, xlsx or a format of the task; - is stdin.")
OUTPUT = Option(metavar="FILE", help="JSONL, or by its ending CSV or TSV; - is stdout.")
OVERWRITE = Option("--overwrite", help="Replace the output if it exists.")
OVERWRITE_SIDE = Option("--overwrite", help="Replace the side file of --skip-bad-rows if it exists.")
Skip = Annotated[bool, Option("--skip-bad-rows", help="Put bad rows in a side file, with the reason, and go on.")]


@app.callback()
def _on_one_process_unless_shared(context: Context) -> None:
    if ranks.launched() > 1 and context.invoked_subcommand not in ("train", "generate"):
        raise GenError(f"gen {context.invoked_subcommand} runs in one process. Start it without torchrun.")


@app.command()
def init(
    data: Annotated[Path, Argument(help="A file of labelled rows.")],
    output: Annotated[Path, Option(metavar="FILE", help="The config to write; - is stdout.")] = Path("-"),
    overwrite: Annotated[bool, OVERWRITE] = False,
    overrides: Overrides = None,
) -> None:
    """Write a first config for a file. It takes task=, language=, data.encoding= and data.format=."""
    from gen.commands.init import init

    init(data, output, overrides or [], overwrite=overwrite)


@app.command()
def check(
    config: Annotated[Path, CONFIG],
    overwrite: Annotated[bool, OVERWRITE_SIDE] = False,
    skip: Skip = False,
    overrides: Overrides = None,
) -> None:
    """Train nothing, and report on the data as the model will see it."""
    from gen.commands.check import check

    _print(report := check(config, overrides or [], overwrite=overwrite, skip=skip))
    if "refused" in report:
        raise GenError(report["refused"])


@app.command()
def train(
    config: Annotated[Path, CONFIG],
    overwrite: Annotated[bool, OVERWRITE_SIDE] = False,
    skip: Skip = False,
    overrides: Overrides = None,
) -> None:
    """Train into the config's output folder, or resume there."""
    from gen.commands.train import train

    if metrics := train(config, overrides or [], overwrite=overwrite, skip=skip):
        _print(metrics)
    elif ranks.is_first():
        print("There are no scores to print. For some, give a data.dev or a data.test.", file=sys.stderr)


@app.command()
def generate(
    run: Annotated[list[Path], RUNS],
    input: Annotated[Path, INPUT],
    output: Annotated[Path, OUTPUT],
    weight: Weights = None,
    explain: Annotated[bool, Option("--explain", help="Add the neighbours and the text that the model saw.")] = False,
    overwrite: Annotated[bool, OVERWRITE] = False,
    skip: Skip = False,
    overrides: Overrides = None,
) -> None:
    """Write each input row with its prediction."""
    from gen.chosen_runs import ChosenRuns
    from gen.commands.generate import generate

    generate(
        ChosenRuns(run, weight or [], overrides or []), input, output, explain=explain, overwrite=overwrite, skip=skip
    )


@app.command()
def evaluate(
    run: Annotated[list[Path] | None, RUNS] = None,
    weight: Weights = None,
    input: Annotated[Path | None, INPUT] = None,
    predictions: Annotated[Path | None, Option(metavar="FILE", help="Rows with gold fields and a prediction.")] = None,
    task: Annotated[str | None, Option(metavar="NAME", help="The task of --predictions.")] = None,
    language: Annotated[str | None, Option(metavar="CODE", help="The language of --predictions [default: en].")] = None,
    by: Annotated[str | None, Option(metavar="FIELD", help="Also score the rows of each value of a field.")] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML page of the errors.")] = None,
    overwrite: Annotated[bool, OVERWRITE] = False,
    skip: Skip = False,
    overrides: Overrides = None,
) -> None:
    """Print metrics for a run on an input, or for a file of predictions."""
    from gen.commands.evaluate import evaluate

    settings = [f"language={language}"] * bool(language) + (overrides or [])
    _print(
        evaluate(
            run or [],
            weight or [],
            input,
            predictions,
            task,
            settings,
            by=by,
            report=report,
            overwrite=overwrite,
            skip=skip,
        )
    )


@app.command()
def retrieve(
    config: Annotated[Path, CONFIG],
    output: Annotated[Path, OUTPUT],
    input: Annotated[Path | None, INPUT] = None,
    overwrite: Annotated[bool, OVERWRITE] = False,
    skip: Skip = False,
    overrides: Overrides = None,
) -> None:
    """Write each input row, or each training row, with its neighbours."""
    from gen.commands.retrieve import retrieve

    retrieve(config, input, output, overrides or [], overwrite=overwrite, skip=skip)


@app.command()
def extend(
    run: Annotated[Path, RUN],
    input: Annotated[Path, INPUT],
    overwrite: Annotated[bool, OVERWRITE_SIDE] = False,
    skip: Skip = False,
    overrides: Overrides = None,
) -> None:
    """Add rows to those that a run retrieves from, without training again."""
    from gen.commands.extend import extend

    _print(extend(run, input, overrides or [], overwrite=overwrite, skip=skip))


@app.command()
def dedupe(
    run: Annotated[Path, RUN],
    input: Annotated[Path, Option(metavar="FILE", help="A table, in any format.")],
    output: Annotated[Path, OUTPUT],
    field: Annotated[list[str] | None, Option(metavar="NAME", help="A field to compare [default: all but id].")] = None,
    against: Annotated[Path | None, Option(metavar="FILE", help="Another table, to link each row to.")] = None,
    candidates: Annotated[int, Option(min=1, max=1000, metavar="N", help="Like rows to score for each row.")] = 5,
    overwrite: Annotated[bool, OVERWRITE] = False,
    skip: Skip = False,
    overrides: Overrides = None,
) -> None:
    """Write each row with its cluster of duplicates, or with its link to another table."""
    from gen.chosen_runs import ChosenRuns
    from gen.commands.dedupe import dedupe

    dedupe(
        ChosenRuns([run], [], overrides or []),
        input,
        output,
        field or [],
        against,
        candidates,
        overwrite=overwrite,
        skip=skip,
    )


@app.command()
def compare(
    config: Annotated[Path, CONFIG],
    vary: Annotated[list[str], Option(metavar="KEY.PATH=A,B", help="A key and its values. Repeat it for a grid.")],
    seeds: Annotated[int, Option(min=1, metavar="N", help="How many runs each setting gets.")] = 3,
    metric: Annotated[str | None, Option(metavar="NAME", help="The one to compare [default: the task's].")] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML page.")] = None,
    overwrite: Annotated[bool, OVERWRITE] = False,
    skip: Skip = False,
    overrides: Overrides = None,
) -> None:
    """Train each setting with several seeds, and print how it differs from the first."""
    from gen.commands.compare import compare

    compare(config, vary, seeds, overrides or [], metric=metric, report=report, overwrite=overwrite, skip=skip)


def _print(result: dict[str, Any]) -> None:
    from gen.reading.records import STANDARD_STREAM
    from gen.writing.output import write_text

    if ranks.is_first():
        write_text(STANDARD_STREAM, json.dumps(result, ensure_ascii=False, indent=2) + "\n")


def main() -> None:
    # transformers' notes would bury ours.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    try:
        app(prog_name="gen")
    except GenError as error:
        other_way = " Or add --skip-bad-rows." * isinstance(error, BadRowError)
        print(f"error: {error}{other_way}", file=sys.stderr)
        sys.exit(2)
    except SystemExit as stop:
        if stop.code == _INTERRUPTED:
            print("\nStopped. train, compare and generate go on if you run the same command again.", file=sys.stderr)
        raise
