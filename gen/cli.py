"""The command line. It only dispatches, and imports a command's code when that command runs."""

import gc
import json
import os
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option, Typer

from gen.errors import BadRowError, GenError
from gen.io.records import STANDARD_STREAM, Flags
from gen.models import processes
from gen.models.memory import owning_the_process
from gen.utils.extras import FULL_INSTALL, is_small_install

app = Typer(
    help="Fine-tune text-to-text models from one YAML file.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

_INTERRUPTED = 130  # the status that typer gives for Ctrl-C
_OBJECTS_BETWEEN_COLLECTIONS = 20_000  # with Python's 700, a start keeps walking all that it has imported

_OUTPUT_FORMATS = "For spans: conll, doccano, label-studio, entities for one row each, or masked to hide them."

Overrides = Annotated[list[str] | None, Argument(metavar="KEY.PATH=VALUE", help="Overrides of config keys.")]
ConfigFile = Annotated[Path, Option(metavar="FILE", help="The YAML file.")]
RunDir = Annotated[Path, Option(metavar="DIR", help="The output folder of `gen train`.")]
RUNS = Option(metavar="DIR", help="The output folder of `gen train`, or hf://team/name. Repeat it for an ensemble.")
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
    """Write a first config for a file. It takes settings such as task=, language= and training.minutes=."""
    from gen.workflows.init import init

    init(data, output, overrides or [], Flags(overwrite))


@app.command()
def check(config: ConfigFile, overwrite: Overwrite = False, skip: Skip = False, overrides: Overrides = None) -> None:
    """Train nothing, and report on the data, the chosen settings, and the time and memory they will take."""
    from gen.workflows.check import check

    _print(report := check(config, overrides or [], overwrite=overwrite, skip_bad_rows=skip))
    if "refused" in report:
        raise GenError(report["refused"])


@app.command()
def train(
    config: ConfigFile,
    folds: Annotated[int | None, Option(min=2, max=100, metavar="N", help="Cross-validate, into an ensemble.")] = None,
    overwrite: Overwrite = False,
    skip: Skip = False,
    overrides: Overrides = None,
) -> None:
    """Train into the config's output folder, or resume there."""
    from gen.workflows.job_config import JobConfig
    from gen.workflows.train import train_and_score

    job = JobConfig(config, overrides or [])
    metrics = train_and_score(job, folds, Flags(overwrite, skip))
    if metrics and sys.stdout.isatty():
        from gen.workflows.score_table import after_training

        _show(after_training(job.load(), metrics))
    elif metrics:
        _print(metrics)
    elif processes.is_first():
        print("There are no scores to print. For some, give a data.dev or a data.test, or --folds 5.", file=sys.stderr)


@app.command()
def generate(
    run: Annotated[list[Path], RUNS],
    input: InputFile,
    output: OutputFile,
    weight: Weights = None,
    output_format: Annotated[str | None, Option(metavar="NAME", help=_OUTPUT_FORMATS)] = None,
    explain: Annotated[bool, Option("--explain", help="Add the neighbours and the text that the model saw.")] = False,
    alternatives: Annotated[int, Option(min=0, max=100, metavar="N", help="Add so many candidates, best first.")] = 0,
    overwrite: Overwrite = False,
    skip: Skip = False,
    overrides: Overrides = None,
) -> None:
    """Write each input row with its prediction."""
    from gen.inference.chosen_runs import ChosenRuns
    from gen.workflows.generate import generate

    runs = ChosenRuns(run, weight or [], overrides or [])
    generate(runs, input, output, output_format, explain, Flags(overwrite, skip), alternatives)


@app.command()
def evaluate(
    run: Annotated[list[Path] | None, RUNS] = None,
    weight: Weights = None,
    input: Annotated[Path | None, INPUT] = None,
    predictions: Annotated[Path | None, Option(metavar="FILE", help="Rows with gold fields and a prediction.")] = None,
    task: Annotated[str | None, Option(metavar="NAME", help="The task of --predictions.")] = None,
    truth: Annotated[str | None, Option(metavar="FIELD|FILE", help="To score the output of `gen dedupe`.")] = None,
    language: Annotated[
        str | None, Option(metavar="CODE", help="The language of --predictions [default: detected].")
    ] = None,
    by: Annotated[str | None, Option(metavar="FIELD", help="Also score the rows of each value of a field.")] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML page of the errors.")] = None,
    overwrite: Overwrite = False,
    skip: Skip = False,
    overrides: Overrides = None,
) -> None:
    """Print metrics for a run on an input, or for a file of predictions."""
    from gen.inference.chosen_runs import ChosenRuns
    from gen.tasks.loading import bare_task, matching_task
    from gen.workflows.evaluate import evaluate

    if truth:
        from gen.workflows.dedupe.truth import evaluate_dedupe

        if not predictions or run or input or by or report:
            raise GenError("--truth goes with --predictions FILE alone, which is the output of `gen dedupe`.")
        _print(evaluate_dedupe(matching_task(overrides or []), predictions, truth, Flags(overwrite, skip)))
        return
    if not (file := input or predictions) or (input and (predictions or task)) or bool(run) == bool(task):
        raise GenError("give --run DIR with --input FILE, or --predictions FILE with either --task NAME or --run DIR.")
    settings = [f"language={language}", *(overrides or [])] if language else overrides or []
    given = ChosenRuns(run, weight or [], settings) if run else bare_task(task, settings)
    metrics = evaluate(given, file, by, report, Flags(overwrite, skip), is_predicted=not input)
    if sys.stdout.isatty():
        from gen.workflows.score_table import after_evaluating

        _show(after_evaluating(given, metrics, report, sys.argv[1:]))
    else:
        _print(metrics)


@app.command()
def pick(
    input: InputFile,
    count: Annotated[int, Option(min=1, max=10_000, metavar="N", help="How many rows to pick.")],
    output: OutputFile,
    run: Annotated[list[Path] | None, RUNS] = None,
    weight: Weights = None,
    exclude: Annotated[list[Path] | None, Option(metavar="FILE", help="Rows that are labelled already.")] = None,
    output_format: Annotated[
        str | None, Option(metavar="NAME", help="With --run: predictions, label-studio, doccano or conll.")
    ] = None,
    field: Annotated[
        list[str] | None, Option(metavar="NAME", help="Without --run: a column with the text [default: guessed].")
    ] = None,
    encoder: Annotated[
        str | None, Option(metavar="NAME", help="Without --run: a sentence encoder, or none [default: by language].")
    ] = None,
    pool: Annotated[int, Option(min=1, metavar="N", help="Choose among at most so many random rows.")] = 20_000,
    overwrite: Overwrite = False,
    skip: Skip = False,
    overrides: Overrides = None,
) -> None:
    """Write the input rows that are most worth labelling: varied ones, and with a run uncertain ones."""
    from gen.inference.chosen_runs import ChosenRuns
    from gen.workflows.pick.command import PickOptions, pick_uncertain, pick_varied

    options = PickOptions(input, output, count, pool, exclude or [], field or [], encoder, output_format)
    if run:
        pick_uncertain(ChosenRuns(run, weight or [], overrides or []), options, Flags(overwrite, skip))
    else:
        pick_varied(options, overrides or [], Flags(overwrite, skip))


@app.command()
def export(
    run: Annotated[Path, Option(metavar="DIR", help="The output folder of `gen train`, or hf://team/name.")],
    output: Annotated[Path, Option(metavar="DIR", help="A new or empty folder.")],
    input: Annotated[
        Path | None, Option(metavar="FILE", help="Labelled rows to compare on [default: the run's dev rows].")
    ] = None,
    with_training_targets: Annotated[
        bool, Option("--with-training-targets", help="Include the rows that the recipe chose to retrieve from.")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier export.")] = False,
    overrides: Overrides = None,
) -> None:
    """Write a run for prediction only. The export needs no torch, and is the way to share a run."""
    from gen.workflows.export.command import export

    options = {"with_training_targets": with_training_targets, "overwrite": overwrite}
    _print(export(run, output, overrides or [], input=input, **options))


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
    from gen.inference.hub import hub_name
    from gen.workflows.extend import extend

    if name := hub_name(run):
        repo, _, revision = name.partition("@")
        download = f"hf download {repo} --revision {revision}" if revision else f"hf download {repo}"
        raise GenError(
            f"gen extend changes a run, and hf://{name} is on the hub. Make a copy with `{download} --local-dir DIR`, "
            "and extend that folder."
        )
    _print(extend(run, input, overrides or [], Flags(overwrite, skip)))


@app.command()
def dedupe(
    input: Annotated[Path, Option(metavar="FILE", help="A table, in any format.")],
    output: OutputFile,
    run: Annotated[
        Path | None, Option(metavar="DIR", help="A run of match, or hf://team/name [default: fit to the table].")
    ] = None,
    field: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A field to compare, or A=B for two tables [default: all but ids]."),
    ] = None,
    same: Annotated[
        list[str] | None, Option(metavar="NAME", help="Compare only rows that agree in this field.")
    ] = None,
    differ: Annotated[
        list[str] | None, Option(metavar="FIELD", help="Never merge rows that conflict in this field.")
    ] = None,
    may_differ: Annotated[
        list[str] | None, Option(metavar="FIELD", help="Do not count a conflict in this field.")
    ] = None,
    kind: Annotated[
        list[str] | None, Option(metavar="FIELD=KIND", help="What a field holds, such as person [default: inferred].")
    ] = None,
    merged: Annotated[Path | None, Option(metavar="FILE", help="Also write one row for each cluster.")] = None,
    against: Annotated[Path | None, Option(metavar="FILE", help="Another table, to link each row to.")] = None,
    one_to_one: Annotated[bool, Option("--one-to-one", help="Link to no row twice.")] = False,
    pairs: Annotated[Path | None, Option(metavar="FILE", help="Also write the pairs most worth labelling.")] = None,
    pair_count: Annotated[int, Option(min=1, metavar="N", help="How many of those.")] = 200,
    labels: Annotated[list[Path] | None, Option(metavar="FILE", help="Labelled pairs to keep to.")] = None,
    previous: Annotated[Path | None, Option(metavar="FILE", help="An earlier output, whose clusters stay.")] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML page.")] = None,
    candidates: Annotated[int | None, Option(min=1, max=1000, metavar="N", help="Like rows to score for each.")] = None,
    overwrite: Overwrite = False,
    skip: Skip = False,
    overrides: Overrides = None,
) -> None:
    """Write each row with its cluster of duplicates, or with its link to another table."""
    from gen.workflows.dedupe.command import DedupeFiles, dedupe_files, matcher
    from gen.workflows.dedupe.selection import DedupeOptions

    files = DedupeFiles(input, output, against, labels or [], previous, pairs, report, merged)
    options = DedupeOptions(field or [], same or [], candidates, one_to_one, differ or [], may_differ or [], kind or [])
    dedupe_files(matcher(run, overrides or []), files, options, pair_count, Flags(overwrite, skip))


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

    options = {"overwrite": overwrite, "skip_bad_rows": skip}
    print(compare(config, vary, overrides or [], seeds=seeds, metric=metric, report=report, **options))


@app.command()
def serve(
    run: Annotated[list[Path], RUNS],
    weight: Weights = None,
    host: Annotated[
        str, Option(metavar="NAME", help="Any but this machine's own needs GEN_SERVE_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 8000,
    max_bytes: Annotated[int, Option(min=1, metavar="N", help="Of a request's body.")] = 2**20,
    max_rows: Annotated[int, Option(min=1, metavar="N", help="Of a request.")] = 10_000,
    max_seconds: Annotated[int, Option(min=1, metavar="N", help="After which the work on a request stops.")] = 300,
    max_queue: Annotated[int, Option(min=1, metavar="N", help="Requests that may wait for their answer.")] = 256,
    explain: Annotated[
        bool, Option("--explain", help="Allow `explain` in requests. It shows training targets to every client.")
    ] = False,
    overrides: Overrides = None,
) -> None:
    """Answer POST /predict, and show a page to try the run."""
    from gen.inference.chosen_runs import ChosenRuns
    from gen.utils.extras import require

    require(("starlette", "uvicorn", "prometheus_client"), "gen serve")
    from gen.serving.admission import Limits
    from gen.serving.server import serve

    limits = Limits(max_bytes, max_queue, max_rows, max_seconds)
    serve(ChosenRuns(run, weight or [], overrides or []), host, port, limits, explain)


def _print(result: dict[str, Any]) -> None:
    _show(json.dumps(result, ensure_ascii=False, indent=2))


def _show(text: str) -> None:
    from gen.io.output import write_text

    if processes.is_first():
        write_text(STANDARD_STREAM, text + "\n")


def main() -> None:
    # transformers' notes would bury ours.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        with owning_the_process():
            app(prog_name="gen")
    except GenError as error:
        other_way = " Or add --skip-bad-rows." if isinstance(error, BadRowError) else ""
        print(f"error: {error}{other_way}", file=sys.stderr)
        sys.exit(2)
    except ModuleNotFoundError as error:
        if not is_small_install():
            raise
        print(f"error: this command needs {error.name}. {FULL_INSTALL}", file=sys.stderr)
        sys.exit(2)
    except SystemExit as stop:
        if stop.code == _INTERRUPTED:
            print(
                "\nStopped. train, compare, generate and dedupe go on if you run the same command again.",
                file=sys.stderr,
            )
        raise
