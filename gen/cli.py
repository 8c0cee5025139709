"""The command line. It only dispatches, and imports a command's code when that command runs."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from gen.errors import GenError

app = Typer(
    help="Fine-tune text-to-text models from one YAML file.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Overrides = Annotated[list[str] | None, Argument(metavar="[KEY.PATH=VALUE]...", help="Overrides of config keys.")]
CONFIG = Option(metavar="FILE", help="The YAML file.")
RUN = Option(metavar="DIR", help="The output folder of `gen train`.")
INPUT = Option(metavar="FILE", help="JSONL or another format of the task, which may be gzipped; - is stdin.")
OUTPUT = Option(metavar="FILE", help="JSONL; - is stdout.")
OVERWRITE = Option("--overwrite", help="Replace the output if it exists.")


@app.command()
def train(config: Annotated[Path, CONFIG], overrides: Overrides = None) -> None:
    """Train into the config's output folder, or resume there."""
    from gen.commands.train import train

    _print(train(config, overrides or []))


@app.command()
def generate(
    run: Annotated[Path, RUN],
    input: Annotated[Path, INPUT],
    output: Annotated[Path, OUTPUT],
    explain: Annotated[bool, Option("--explain", help="Add the neighbours and the text that the model saw.")] = False,
    overwrite: Annotated[bool, OVERWRITE] = False,
    overrides: Overrides = None,
) -> None:
    """Write each input row with its prediction."""
    from gen.commands.generate import generate

    generate(run, input, output, overrides or [], explain=explain, overwrite=overwrite)


@app.command()
def evaluate(
    run: Annotated[Path | None, RUN] = None,
    input: Annotated[Path | None, INPUT] = None,
    predictions: Annotated[Path | None, Option(metavar="FILE", help="Rows with gold fields and a prediction.")] = None,
    task: Annotated[str | None, Option(metavar="NAME", help="The task of --predictions.")] = None,
    language: Annotated[str | None, Option(metavar="CODE", help="The language of --predictions [default: en].")] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML page of the errors.")] = None,
    overwrite: Annotated[bool, OVERWRITE] = False,
    overrides: Overrides = None,
) -> None:
    """Print metrics for a run on an input, or for a file of predictions."""
    from gen.commands.evaluate import evaluate

    _print(evaluate(run, input, predictions, task, language, overrides or [], report=report, overwrite=overwrite))


@app.command()
def retrieve(
    config: Annotated[Path, CONFIG],
    output: Annotated[Path, OUTPUT],
    input: Annotated[Path | None, INPUT] = None,
    overwrite: Annotated[bool, OVERWRITE] = False,
    overrides: Overrides = None,
) -> None:
    """Write each input row, or each training row, with its neighbours."""
    from gen.commands.retrieve import retrieve

    retrieve(config, input, output, overrides or [], overwrite=overwrite)


@app.command()
def extend(run: Annotated[Path, RUN], input: Annotated[Path, INPUT]) -> None:
    """Add rows to those that a run retrieves from, without training again."""
    from gen.commands.extend import extend

    _print(extend(run, input))


@app.command()
def compare(
    config: Annotated[Path, CONFIG],
    vary: Annotated[list[str], Option(metavar="KEY.PATH=A,B", help="A key and its values. Repeat it for a grid.")],
    seeds: Annotated[int, Option(min=1, metavar="N", help="How many runs each setting gets.")] = 3,
    metric: Annotated[str | None, Option(metavar="NAME", help="The one to compare [default: the task's].")] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML page.")] = None,
    overwrite: Annotated[bool, OVERWRITE] = False,
    overrides: Overrides = None,
) -> None:
    """Train each setting with several seeds, and print how it differs from the first."""
    from gen.commands.compare import compare

    compare(config, vary, seeds, overrides or [], metric=metric, report=report, overwrite=overwrite)


def _print(result: dict[str, Any]) -> None:
    print(json.dumps(result, ensure_ascii=False, indent=2))


def main() -> None:
    # transformers' notes would bury ours.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    try:
        app(prog_name="gen")
    except GenError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
