"""The command line. It only dispatches, and imports a command's code when that command runs."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option, Typer

from gen.errors import BadRowError, GenError
from gen.io.records import STANDARD_STREAM, Flags
from gen.models import processes

app = Typer(
    help="Fine-tune text-to-text models from one YAML file.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

_INTERRUPTED = 130  # the status that typer gives for Ctrl-C

_OUTPUT_FORMATS = "For spans: conll, doccano, label-studio, or entities for one row each."

Overrides = Annotated[list[str] | None, Argument(metavar="KEY.PATH=VALUE", help="Overrides of config keys.")]
ConfigFile = Annotated[Path, Option(metavar="FILE", help="The YAML file.")]
RunDir = Annotated[Path, Option(metavar="DIR", help="The output folder of `gen train`.")]
RUNS = Option(metavar="DIR", help="The output folder of `gen train`. Repeat it for an ensemble.")
Weights = Annotated[list[float] | None, Option(metavar="N", help="One for each --run of an ensemble.")]
INPUT = Option(metavar="FILE", help="JSONL, JSON, CSV, TSV, Parquet, xlsx or a format of the task; - is stdin.")
InputFile = Annotated[Path, INPUT]
OutputFile = Annotated[
    Path, Option(metavar="FILE", help="JSONL, or by its ending CSV, TSV, xlsx or Parquet; - is stdout.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output, or the side file of bad rows.")]
Skip = Annotated[bool, Option("--skip-bad-rows", help="Put bad rows in a side file, with the reason, and go on.")]


@app.callback()
def _on_one_process_unless_shared(context: Context) -> None:
    if processes.launched() > 1 and context.invoked_subcommand not in ("train", "generate"):
        raise GenError(f"gen {context.invoked_subcommand} runs in one process. Start it without torchrun.")


@app.command()
def init(
    data: Annotated[Path, Argument(help="A file of labelled rows.")],
    output: Annotated[Path, Option(metavar="FILE", help="The config to write; - is stdout.")] = Path("-"),
    overwrite: Overwrite = False,
    overrides: Overrides = None,
) -> None:
    """Write a first config for a file. It takes settings such as task=, language= and data.encoding=."""
    from gen.workflows.init import init

    init(data, output, overrides or [], Flags(overwrite))


@app.command()
def check(config: ConfigFile, overwrite: Overwrite = False, skip: Skip = False, overrides: Overrides = None) -> None:
    """Train nothing, and report on the data as the model will see it."""
    from gen.workflows.check import check

    _print(report := check(config, overrides or [], Flags(overwrite, skip)))
    if "refused" in report:
        raise GenError(report["refused"])


@app.command()
def train(config: ConfigFile, overwrite: Overwrite = False, skip: Skip = False, overrides: Overrides = None) -> None:
    """Train into the config's output folder, or resume there."""
    from gen.workflows.train import train

    if metrics := train(config, overrides or [], Flags(overwrite, skip)):
        _print(metrics)
    elif processes.is_first():
        print("There are no scores to print. For some, give a data.dev or a data.test.", file=sys.stderr)


@app.command()
def generate(
    run: Annotated[list[Path], RUNS],
    input: InputFile,
    output: OutputFile,
    weight: Weights = None,
    output_format: Annotated[str | None, Option(metavar="NAME", help=_OUTPUT_FORMATS)] = None,
    explain: Annotated[bool, Option("--explain", help="Add the neighbours and the text that the model saw.")] = False,
    overwrite: Overwrite = False,
    skip: Skip = False,
    overrides: Overrides = None,
) -> None:
    """Write each input row with its prediction."""
    from gen.inference.chosen_runs import ChosenRuns
    from gen.workflows.generate import generate

    generate(
        ChosenRuns(run, weight or [], overrides or []), input, output, output_format, explain, Flags(overwrite, skip)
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
    overwrite: Overwrite = False,
    skip: Skip = False,
    overrides: Overrides = None,
) -> None:
    """Print metrics for a run on an input, or for a file of predictions."""
    from gen.inference.chosen_runs import ChosenRuns
    from gen.tasks.loading import bare_task
    from gen.workflows.evaluate import evaluate

    if not (file := input or predictions) or (input and (predictions or task)) or bool(run) == bool(task):
        raise GenError("give --run DIR with --input FILE, or --predictions FILE with either --task NAME or --run DIR.")
    settings = [f"language={language}", *(overrides or [])] if language else overrides or []
    given = ChosenRuns(run, weight or [], settings) if run else bare_task(task, settings)
    _print(evaluate(given, file, by, report, Flags(overwrite, skip), is_predicted=not input))


@app.command()
def retrieve(
    config: ConfigFile,
    output: OutputFile,
    input: Annotated[Path | None, INPUT] = None,
    overwrite: Overwrite = False,
    skip: Skip = False,
    overrides: Overrides = None,
) -> None:
    """Write each input row, or each training row, with its neighbours."""
    from gen.workflows.retrieve import retrieve

    retrieve(config, input, output, overrides or [], Flags(overwrite, skip))


@app.command()
def extend(
    run: RunDir, input: InputFile, overwrite: Overwrite = False, skip: Skip = False, overrides: Overrides = None
) -> None:
    """Add rows to those that a run retrieves from, without training again."""
    from gen.workflows.extend import extend

    _print(extend(run, input, overrides or [], Flags(overwrite, skip)))


@app.command()
def dedupe(
    run: RunDir,
    input: Annotated[Path, Option(metavar="FILE", help="A table, in any format.")],
    output: OutputFile,
    field: Annotated[list[str] | None, Option(metavar="NAME", help="A field to compare [default: all but id].")] = None,
    against: Annotated[Path | None, Option(metavar="FILE", help="Another table, to link each row to.")] = None,
    candidates: Annotated[int, Option(min=1, max=1000, metavar="N", help="Like rows to score for each row.")] = 5,
    overwrite: Overwrite = False,
    skip: Skip = False,
    overrides: Overrides = None,
) -> None:
    """Write each row with its cluster of duplicates, or with its link to another table."""
    from gen.inference.chosen_runs import ChosenRuns
    from gen.workflows.dedupe.command import dedupe

    runs = ChosenRuns([run], [], overrides or [])
    dedupe(runs, input, output, field or [], against, candidates, Flags(overwrite, skip))


@app.command()
def compare(
    config: ConfigFile,
    vary: Annotated[list[str], Option(metavar="KEY.PATH=A,B", help="A key and its values. Repeat it for a grid.")],
    seeds: Annotated[int, Option(min=1, metavar="N", help="How many runs each setting gets.")] = 3,
    metric: Annotated[str | None, Option(metavar="NAME", help="The one to compare [default: the task's].")] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML page.")] = None,
    overwrite: Overwrite = False,
    skip: Skip = False,
    overrides: Overrides = None,
) -> None:
    """Train each setting with several seeds, and print how it differs from the first."""
    from gen.workflows.compare.command import compare

    print(compare(config, vary, seeds, overrides or [], metric, report, Flags(overwrite, skip)))


def _print(result: dict[str, Any]) -> None:
    from gen.io.output import write_text

    if processes.is_first():
        write_text(STANDARD_STREAM, json.dumps(result, ensure_ascii=False, indent=2) + "\n")


def main() -> None:
    # transformers' notes would bury ours.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    try:
        app(prog_name="gen")
    except GenError as error:
        other_way = " Or add --skip-bad-rows." if isinstance(error, BadRowError) else ""
        print(f"error: {error}{other_way}", file=sys.stderr)
        sys.exit(2)
    except SystemExit as stop:
        if stop.code == _INTERRUPTED:
            print("\nStopped. train, compare and generate go on if you run the same command again.", file=sys.stderr)
        raise
