"""Runs gen as in the small install: other libraries cannot be imported, and no file or connection can be made.

Give it JSON on stdin: a list of an export's folder, a file of labelled rows, and the same rows. It prints the
predictions and the scores of each. Or give it the arguments of a `gen` command.
"""

import json
import os
import re
import sys
import tomllib
from contextlib import redirect_stdout
from importlib.machinery import PathFinder
from importlib.metadata import packages_distributions
from io import BytesIO, TextIOWrapper
from pathlib import Path

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
ROOT = Path(__file__).parent.parent


def left_out():
    """Return the modules of the libraries that only the full install has."""

    def names(folder):
        project = tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]
        return {re.match(r"[\w.-]+", pin)[0] for pin in project["dependencies"]}

    libraries = names(".") - names("predict") - {"protobuf"}  # which ONNX Runtime brings
    return [module for module, owners in packages_distributions().items() if libraries.intersection(owners)]


def refuse_writing(event, arguments):
    is_writing = event == "open" and arguments[2] & WRITING and arguments[0] != os.devnull
    is_lookup = event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1"  # on which a server listens
    if is_writing or is_lookup or event in ("os.mkdir", "socket.connect"):
        sys.exit(f"{event} {arguments}")


def command(*arguments):
    from gen.cli import app

    with redirect_stdout(TextIOWrapper(BytesIO(), "utf-8")) as out:
        app(list(arguments), standalone_mode=False)
        out.flush()
        return out.buffer.getvalue()


def results(folder, file, rows):
    import gen

    written = command("generate", "--run", folder, "--input", file, "--output", "-")
    return {
        "loaded": gen.load(folder).predict(rows),
        "generated": [json.loads(line)["prediction"] for line in written.splitlines()],
        "scored_rows": json.loads(command("evaluate", "--run", folder, "--input", file))["rows"],
    }


if __name__ == "__main__":
    sys.dont_write_bytecode = True
    hidden = left_out()
    find_spec = PathFinder.find_spec
    PathFinder.find_spec = lambda name, *more: None if name in hidden else find_spec(name, *more)
    sys.addaudithook(refuse_writing)
    if sys.argv[1:]:
        command(*sys.argv[1:])
    else:
        print(json.dumps([results(*case) for case in json.load(sys.stdin)]))
