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

# `make reference` writes the help texts and the commands' docstrings into docs/commands.md.
_RUN_HELP = "The output folder of `gen train` or `gen export`, or `hf://team/name`. Repeat it for an ensemble."
_FORMAT_HELP = (
    "Write pre-annotations (`conll`, `doccano`, `label-studio`), one row for each entity (`entities`), "
    "or the text with its entities hidden (`masked`)."
)
_KIND_HELP = (
    "Say what a column holds: `person`, `organisation`, `address`, `date`, `phone`, `amount`, `code`, `list` or "
    "`text`. By default, it is inferred."
)

Overrides = Annotated[list[str] | None, Argument(metavar="KEY.PATH=VALUE", help="Change a setting of the config.")]
ConfigFile = Annotated[Path, Option(metavar="FILE", help="The YAML config.")]
RunDir = Annotated[Path, Option(metavar="DIR", help="The output folder of `gen train`.")]
RUNS = Option(metavar="DIR", help=_RUN_HELP)
Weights = Annotated[
    list[float] | None, Option(metavar="N", help="The weight of a run in an ensemble. Give one for each `--run`.")
]
INPUT = Option(metavar="FILE", help="The rows to read, such as a JSONL, CSV or Excel file. `-` is stdin.")
InputFile = Annotated[Path, INPUT]


def _output_file(given: str) -> Path:
    from gen.io.output import output_file

    return output_file(given)


_OUTPUT_HELP = "The file to write. Its extension sets the format. `-` is stdout."
OutputFile = Annotated[Path, Option(metavar="FILE", parser=_output_file, help=_OUTPUT_HELP)]
Report = Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML report.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an existing output file. A run is never replaced.")]
Skip = Annotated[
    bool, Option("--skip-bad-rows", help="Write invalid rows to a separate file, with the reason, and continue.")
]


@app.callback()
def _on_one_process_unless_shared(context: Context) -> None:
    if processes.launched() > 1 and context.invoked_subcommand not in ("train", "generate"):
        raise GenError(f"gen {context.invoked_subcommand} runs in one process. Start it without torchrun.")


@app.command()
def init(
    data: Annotated[Path, Argument(help="A file of labelled rows.")],
    output: Annotated[Path, Option(metavar="FILE", help="The config to write. `-` is stdout.")] = Path("-"),
    overwrite: Overwrite = False,
    overrides: Overrides = None,
) -> None:
    """Write a first config for a data file.

    It guesses the task, the fields, the language and a model from up to 1,000 rows, and explains the guesses in
    comments. It also finds dev and test files with similar names. To correct a guess, add a setting such as `task=`,
    `language=`, `data.fields.text=` or `data.encoding=`. `training.minutes=` and `device=` affect the choice of the
    model.
    """
    from gen.workflows.init import init

    init(data, output, overrides or [], Flags(overwrite))


@app.command()
def check(config: ConfigFile, overwrite: Overwrite = False, skip: Skip = False, overrides: Overrides = None) -> None:
    """Check a config and its data without training.

    It prints JSON with what the model will see (`first_row`, `model_inputs`), statistics (`train`, `dev`, `test`), the
    chosen settings and their reasons (`choices`), the time and memory (`estimate`), and warnings (`notes`). If training
    would fail, `refused` says why and the exit status is 2.
    """
    from gen.workflows.check import check

    _print(report := check(config, overrides or [], overwrite=overwrite, skip_bad_rows=skip))
    if "refused" in report:
        raise GenError(report["refused"])


@app.command()
def train(
    config: ConfigFile,
    folds: Annotated[
        int | None,
        Option(min=2, max=100, metavar="N", help="Cross-validate with N folds, which then form an ensemble."),
    ] = None,
    overwrite: Overwrite = False,
    skip: Skip = False,
    overrides: Overrides = None,
) -> None:
    """Train a model, or resume its training, and print its scores."""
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
    output: Annotated[str, Option(metavar="FILE", help=_OUTPUT_HELP)],  # a Path would lose a final slash
    weight: Weights = None,
    output_format: Annotated[str | None, Option(metavar="NAME", help=_FORMAT_HELP)] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add the retrieved rows and the text that the model saw.")
    ] = False,
    alternatives: Annotated[int, Option(min=0, max=100, metavar="N", help="Add up to N candidates, best first.")] = 0,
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
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="Score rows that already have a `prediction`. No model is loaded.")
    ] = None,
    task: Annotated[
        str | None, Option(metavar="NAME", help="The task of `--predictions`, if you give no `--run`.")
    ] = None,
    truth: Annotated[
        str | None,
        Option(metavar="FIELD|FILE", help="The correct clusters or links, if `--predictions` is from `gen dedupe`."),
    ] = None,
    language: Annotated[
        str | None, Option(metavar="CODE", help="The language of `--predictions`. By default, it is detected.")
    ] = None,
    by: Annotated[
        str | None, Option(metavar="FIELD", help="Also give the scores for each value of this field.")
    ] = None,
    report: Report = None,
    overwrite: Overwrite = False,
    skip: Skip = False,
    overrides: Overrides = None,
) -> None:
    """Score a run on labelled rows, or score a file of predictions."""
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
    exclude: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Never pick a text that is in this file.")
    ] = None,
    output_format: Annotated[
        str | None,
        Option(
            metavar="NAME", help="Add the run's predictions as `predictions`, `label-studio`, `doccano` or `conll`."
        ),
    ] = None,
    field: Annotated[
        list[str] | None, Option(metavar="NAME", help="The text column, if there is no run. By default, it is guessed.")
    ] = None,
    encoder: Annotated[
        str | None, Option(metavar="NAME", help="The sentence encoder to use without a run, or `none` for n-grams.")
    ] = None,
    pool: Annotated[int, Option(min=1, metavar="N", help="Choose from at most N random rows.")] = 20_000,
    overwrite: Overwrite = False,
    skip: Skip = False,
    overrides: Overrides = None,
) -> None:
    """Write the input rows that are most worth labelling.

    It picks varied rows. With `--run`, it prefers those that the run is uncertain about.
    """
    from gen.inference.chosen_runs import ChosenRuns
    from gen.workflows.pick.command import PickOptions, pick_uncertain, pick_varied

    options = PickOptions(input, output, count, pool, exclude or [], field or [], encoder, output_format)
    if run:
        pick_uncertain(ChosenRuns(run, weight or [], overrides or []), options, Flags(overwrite, skip))
    else:
        pick_varied(options, overrides or [], Flags(overwrite, skip))


@app.command()
def export(
    run: Annotated[Path, Option(metavar="DIR", help="The output folder of `gen train`, or `hf://team/name`.")],
    output: Annotated[Path, Option(metavar="DIR", help="A new or empty folder.")],
    input: Annotated[
        Path | None,
        Option(metavar="FILE", help="Labelled rows to test the export on. The default is the run's dev rows."),
    ] = None,
    with_training_targets: Annotated[
        bool, Option("--with-training-targets", help="Allow the export to contain the targets that it retrieves.")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier export.")] = False,
    overrides: Overrides = None,
) -> None:
    """Write a copy of a run that predicts without torch."""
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
    """Write each row with the similar rows that a run would retrieve.

    Without `--input`, it writes the training rows. No model is loaded.
    """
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
    input: Annotated[Path, Option(metavar="FILE", help="The table to search for duplicates.")],
    output: OutputFile,
    run: Annotated[
        Path | None, Option(metavar="DIR", help="A trained `match` run. By default, a scorer is fitted to the table.")
    ] = None,
    field: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A column to compare, or `A=B` for two tables. The default is all but the ids."),
    ] = None,
    same: Annotated[
        list[str] | None, Option(metavar="NAME", help="Compare only rows that agree in this column.")
    ] = None,
    differ: Annotated[
        list[str] | None, Option(metavar="FIELD", help="Never merge rows that conflict in this column.")
    ] = None,
    may_differ: Annotated[list[str] | None, Option(metavar="FIELD", help="Ignore conflicts in this column.")] = None,
    kind: Annotated[list[str] | None, Option(metavar="FIELD=KIND", help=_KIND_HELP)] = None,
    merged: Annotated[Path | None, Option(metavar="FILE", help="Also write one row for each cluster.")] = None,
    against: Annotated[Path | None, Option(metavar="FILE", help="Link each row to a row of this table.")] = None,
    one_to_one: Annotated[bool, Option("--one-to-one", help="Link at most one row to each row of that table.")] = False,
    pairs: Annotated[Path | None, Option(metavar="FILE", help="Also write the pairs most worth labelling.")] = None,
    pair_count: Annotated[int, Option(min=1, metavar="N", help="How many pairs `--pairs` writes.")] = 200,
    labels: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Labelled pairs that the result must agree with.")
    ] = None,
    previous: Annotated[Path | None, Option(metavar="FILE", help="Keep the clusters of this earlier output.")] = None,
    report: Report = None,
    candidates: Annotated[
        int | None, Option(min=1, max=1000, metavar="N", help="How many similar rows are scored for each row.")
    ] = None,
    overwrite: Overwrite = False,
    skip: Skip = False,
    overrides: Overrides = None,
) -> None:
    """Find the duplicates in a table, or link it to another table."""
    from gen.workflows.dedupe.command import DedupeFiles, dedupe_files, matcher
    from gen.workflows.dedupe.selection import DedupeOptions

    files = DedupeFiles(input, output, against, labels or [], previous, pairs, report, merged)
    options = DedupeOptions(field or [], same or [], candidates, one_to_one, differ or [], may_differ or [], kind or [])
    dedupe_files(matcher(run, overrides or []), files, options, pair_count, Flags(overwrite, skip))


@app.command()
def compare(
    config: ConfigFile,
    vary: Annotated[
        list[str], Option(metavar="KEY.PATH=A,B", help="A config key and the values to try. Repeat it for a grid.")
    ],
    seeds: Annotated[int, Option(min=1, metavar="N", help="How many runs each setting gets.")] = 3,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="The metric to compare. The default is the task's main one.")
    ] = None,
    report: Report = None,
    overwrite: Overwrite = False,
    skip: Skip = False,
    overrides: Overrides = None,
) -> None:
    """Train with different settings and seeds, and compare the scores."""
    from gen.workflows.compare.command import compare

    options = {"overwrite": overwrite, "skip_bad_rows": skip}
    print(compare(config, vary, overrides or [], seeds=seeds, metric=metric, report=report, **options))


@app.command()
def serve(
    run: Annotated[list[Path], RUNS],
    weight: Weights = None,
    host: Annotated[
        str,
        Option(metavar="NAME", help="The address to listen on. Any but a loopback address needs `GEN_SERVE_TOKEN`."),
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="The port. 0 chooses a free one.")] = 8000,
    max_bytes: Annotated[int, Option(min=1, metavar="N", help="The maximum size of a request.")] = 2**20,
    max_rows: Annotated[int, Option(min=1, metavar="N", help="The maximum number of rows in a request.")] = 10_000,
    max_seconds: Annotated[int, Option(min=1, metavar="N", help="The time limit for a request.")] = 300,
    max_queue: Annotated[int, Option(min=1, metavar="N", help="How many requests may wait for an answer.")] = 256,
    explain: Annotated[
        bool, Option("--explain", help="Allow `explain` in requests. It shows training targets to every client.")
    ] = False,
    overrides: Overrides = None,
) -> None:
    """Serve predictions over HTTP, with a page for trying the run."""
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
        print(
            f"error: this command needs libraries for training, such as {error.name}. {FULL_INSTALL}", file=sys.stderr
        )
        sys.exit(2)
    except SystemExit as stop:
        if stop.code == _INTERRUPTED:
            print(
                "\nStopped. train, compare, generate and dedupe go on if you run the same command again.",
                file=sys.stderr,
            )
        raise
