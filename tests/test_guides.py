"""Runs every command and Python block of the guides and of ja.md, and compares the output with what they show.

The commands are run as written, except that the models are tiny and train for a few steps.
"""

import csv
import io
import json
import os
import re
import shlex
import string
import subprocess
import sys
from contextlib import contextmanager
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import httpx
import pytest
import torch
from transformers import BertConfig, BertForMaskedLM, BertTokenizer

from tests import toy
from tests.manual import ROOT, Manual

pytestmark = pytest.mark.slow

MANUAL = Manual.of_today()
TOKEN = "a-token-for-the-test"


def parse_rows(text, is_csv):
    if is_csv:
        return list(csv.DictReader(io.StringIO(text)))
    return [json.loads(line) for line in text.splitlines()]


def read_rows(name):
    path = Path(name)
    if path.is_dir():
        return [{"file": file.name} for file in sorted(path.iterdir())]
    return parse_rows(path.read_text(encoding="utf-8-sig"), path.suffix == ".csv")


def write_csv(name, rows):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def keys_of(value):
    """Return the nested keys of a value, in order. A list has those of its first item."""
    if isinstance(value, dict):
        return [(key, keys_of(inner)) for key, inner in value.items()]
    return keys_of(value[0]) if isinstance(value, list) and value else None


def header_of(table):
    return table.splitlines()[0].split()


def scores_of(table):
    """Return the scores in the first row of the table that `gen evaluate` prints on a terminal."""
    _, *numbers = table.splitlines()[1].split()
    return dict(zip(header_of(table), map(float, numbers), strict=True))


class Guide:
    """Follows a page from top to bottom."""

    def __init__(self, page, cli, monkeypatch):
        self.page = page
        self.cli = cli
        self.monkeypatch = monkeypatch
        self.commands = [shlex.split(line, comments=True) for line in "".join(self.blocks("sh")).splitlines()]
        self.training = []
        self.model = None

    def blocks(self, language):
        return MANUAL.blocks(self.page, language)

    def rows(self, language, index):
        return parse_rows(self.blocks(language)[index], language == "csv")

    def use(self, model, steps, *overrides):
        """Put a tiny model in the place of those that the page names or that `gen init` writes."""
        self.model = model
        self.training = [f"training={{max_steps: {steps}, learning_rate: 0.005, bf16: false}}", *overrides]
        self.monkeypatch.setattr("gen.workflows.init.pick_model", lambda *_: (str(model), "it is tiny"))

    def save_configs(self, *names):
        for name, text in zip(names, self.blocks("yaml"), strict=True):
            Path(name).write_text(re.sub("model: .*", f"model: {self.model}", text), encoding="utf-8")

    def take(self, *start):
        """Return the next command, which must start with these words."""
        words = self.commands.pop(0)
        assert tuple(words[: len(start)]) == start
        return words

    def run(self, *names):
        """Run the next commands, which must be these commands of `gen`. Return what the last one prints."""
        for name in names:
            _, *words = self.take("gen", name)
            self.monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
            result = self.cli(*words, *(self.training if name in ("train", "compare") else ()))
            assert result.status == 0, result.err
            self._check_output(name, dict(pairwise(words)), result.out)
        return result.out

    def _check_output(self, name, options, printed):
        for option in ("--output", "--report", "--merged", "--pairs"):
            assert option not in options or Path(options[option]).stat().st_size
        if name == "evaluate":
            assert scores_of(printed)["rows"] == len(read_rows(options["--input"]))
        if name in ("generate", "dedupe") and options.get("--output-format") != "masked":
            given = read_rows(options["--input"])
            assert given
            for before, after in zip(given, read_rows(options["--output"]), strict=True):
                assert before.items() <= after.items()

    def run_python(self):
        names = {}
        for code in self.blocks("python"):
            exec(code, names)
        return names

    def check_input(self, name, language, index=0):
        """Check that the rows which the page shows are in the sample file."""
        rows = read_rows(name)
        assert all(row in rows for row in self.rows(language, index))

    def check_output(self, name, language, index):
        """Check that every row of a file has the fields which the page shows, and return the rows."""
        rows = read_rows(name)
        shown = keys_of(self.rows(language, index))
        assert all(keys_of(row) == shown for row in rows)
        return rows

    def check_table(self, printed, index=0):
        assert header_of(printed) == header_of(self.blocks("text")[index])

    @contextmanager
    def serving(self):
        """Run the next command, `gen serve`, as in the small install, on a free port of this machine."""
        _, *words = self.take("gen", "serve")
        command = [sys.executable, "-m", "tests.small_install", *words, "--host=127.0.0.1", "--port=0"]
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
            try:
                url = next(found[0] for line in server.stderr if (found := re.search(r"http://\S+", line)))
                with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                    yield client
            finally:
                server.terminate()

    def curl(self, client):
        """Send the request of the next command, `curl`, and return the response's JSON."""
        words = [os.path.expandvars(word) for word in self.take("curl", "localhost:8000/predict")]
        headers = [value.split(": ") for option, value in pairwise(words) if option == "-H"]
        response = client.post("/predict", content=dict(pairwise(words))["-d"], headers=headers)
        assert response.is_success, response.text
        return response.json()


@pytest.fixture
def follow(cli, tmp_path, monkeypatch):
    """Returns a function that opens a page in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda page: Guide(page, cli, monkeypatch)


@pytest.fixture(scope="module")
def samples():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "examples")
        return import_module("samples")


@pytest.fixture(scope="module")
def encoder(samples, tmp_path_factory):
    """A tiny BERT with a token for each word of the samples, so that it learns them in a few steps."""
    folder = tmp_path_factory.mktemp("encoder")
    words = re.findall(r"\w+", Path(samples.__file__).read_text(encoding="utf-8"))
    letters = string.ascii_letters + string.digits + string.punctuation
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words, *letters, *(f"##{letter}" for letter in letters)]
    (folder / "vocab.txt").write_text("\n".join(dict.fromkeys(pieces)), encoding="utf-8")
    tokenizer = BertTokenizer.from_pretrained(folder, do_lower_case=False)
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4, "intermediate_size": 64}
    torch.manual_seed(0)
    BertForMaskedLM(BertConfig(vocab_size=len(tokenizer), **sizes)).save_pretrained(folder)
    return folder


def test_every_guide_has_a_test():
    guides = [Path(page).stem for page in MANUAL.pages if page.startswith("guides/")]
    assert guides
    assert [name for name in guides if f"test_the_{name}_guide" not in globals()] == []


def test_the_readme_shows_rows_of_its_samples(follow, samples):
    """test_examples.py runs its commands."""
    readme = follow("README.md")
    samples.Samples().readme()
    readme.check_input("train.jsonl", "json")
    (shown,) = readme.rows("json", 1)
    assert read_rows("test.jsonl")[0].items() < shown.items()


def test_the_headlines_guide(follow, samples, encoder):
    guide = follow("guides/headlines.md")
    guide.use(encoder, 2, "decoding={num_beams: 1, max_new_tokens: 4}")
    samples.Samples(0.04).headlines()
    guide.check_input("train.csv", "csv")

    guide.check_table(guide.run("init", "train", "evaluate"))
    guide.run("generate")
    guide.check_output("drafts.csv", "csv", 1)
    table = guide.run("compare")
    first_columns = header_of(guide.blocks("text")[1])
    assert header_of(table)[: len(first_columns)] == first_columns
    assert re.search(r"retrieval.k=3 .*(better|worse|not sure)", table)
    with_headlines = [index.parts[2] for index in Path().glob("runs/*-compare/*/seed-*/index")]
    assert with_headlines == ["retrieval.k=3"] * 2
    assert not guide.commands


def train_on_tickets(follow, samples, encoder, scale):
    guide = follow("guides/tickets.md")
    guide.use(encoder, 2)
    samples.Samples(scale).tickets()
    guide.run("init", "train")
    return guide


def test_the_tickets_guide(follow, samples, encoder):
    guide = train_on_tickets(follow, samples, encoder, 1)
    guide.check_input("train.csv", "csv")
    printed = guide.run("evaluate")
    guide.check_table(printed)
    assert "of the rows need no review" in printed
    guide.run("generate")
    routed = {row["message"]: row for row in guide.check_output("routed.csv", "csv", 1)}
    clear, vague = guide.rows("csv", 1)
    assert routed[clear["message"]]["prediction"] == clear["prediction"]
    assert [routed[row["message"]]["needs_review"] for row in (clear, vague)] == ["false", "true"]
    assert guide.run_python()["queue"] == "accounts"
    assert not guide.commands


def test_the_deploy_guide(follow, samples, encoder, monkeypatch):
    train_on_tickets(follow, samples, encoder, 0.5)
    guide = follow("guides/deploy.md")
    shown_export, shown_response = map(json.loads, guide.blocks("json"))

    assert list(json.loads(guide.run("export"))) == list(shown_export)
    assert (ROOT / guide.take("pip", "install")[-1] / "pyproject.toml").is_file()
    Path("runs").rename("left-on-the-training-machine")
    assert scores_of(guide.run("evaluate"))["accuracy"] > 70
    monkeypatch.setenv(guide.take("export")[1].partition("=")[0], TOKEN)
    with guide.serving() as client:
        response = guide.curl(client)
        assert client.post("/predict", json={"rows": []}).status_code == 401
        assert client.get("/health").is_success
    assert keys_of(response) == keys_of(shown_response)
    assert response["predictions"][0]["label"] == shown_response["predictions"][0]["label"]
    assert guide.run_python()["prediction"]["label"] == response["predictions"][0]["label"]
    assert not guide.commands


def test_the_entities_guide(follow, samples, encoder, monkeypatch):
    guide = follow("guides/entities.md")
    guide.use(encoder, 30)
    default_encoder = import_module("gen.workflows.pick.command").MINILM
    monkeypatch.setattr("gen.workflows.pick.command.MINILM", default_encoder._replace(name=str(encoder)))
    samples.Samples(0.8).entities()
    guide.check_input("all-labels.jsonl", "json")
    labelled = {row["text"]: row for row in read_rows("all-labels.jsonl")}

    def label(picked, name):
        texts = [row["text"] for row in read_rows(picked)]
        toy.write_jsonl(Path(name), [labelled[text] for text in texts])
        return texts

    guide.run("pick", "pick")
    picked = label("sample.jsonl", "test.jsonl") + label("round-1.jsonl", "labelled-1.jsonl")
    guide.check_table(guide.run("init", "train", "evaluate"), 1)
    guide.run("pick")
    assert any(row["label"] for row in read_rows("round-2.jsonl"))
    picked += label("round-2.jsonl", "labelled-2.jsonl")
    assert len(set(picked)) == 250
    guide.run("train", "evaluate", "generate")
    original, _, shown = (block.strip() for block in guide.blocks("text"))
    assert read_rows("masked") == read_rows("notes")
    assert Path("notes/002.txt").read_text() == original
    masked = Path("masked/002.txt").read_text()
    assert masked.split()[:4] == shown.split()[:4]  # the tiny model may also mask some later word
    assert not guide.commands


def test_the_spreadsheet_guide(follow, samples, encoder):
    guide = follow("guides/spreadsheet.md")
    guide.use(encoder, 40)
    samples.Samples(0.3).spreadsheet()
    guide.check_input("invoices.csv", "csv")

    guide.check_table(guide.run("init", "train", "evaluate"))
    guide.run("generate")
    filled = {row["text"]: row for row in guide.check_output("filled.csv", "csv", 1)}
    for shown in guide.rows("csv", 1):
        values = {name: value for name, value in shown.items() if not name.endswith("_score")}
        assert values.items() <= filled[shown["text"]].items()
    assert not guide.commands


def test_the_questions_guide(follow, samples, encoder):
    guide = follow("guides/questions.md")
    guide.use(encoder, 2)
    guide.save_configs("answers.yaml")
    samples.Samples(0.2).questions()
    guide.check_input("train.jsonl", "json")

    guide.check_table(guide.run("train", "evaluate"))
    guide.run("train", "train", "evaluate", "evaluate", "generate")
    assert "model: runs/stage-1" in Path("runs/stage-2/config.yaml").read_text(encoding="utf-8")
    for row in guide.check_output("answered.jsonl", "json", 1):
        answer = row["prediction"]
        assert answer["text"] == row["context"][answer["start"] : answer["end"]] != ""
    assert not guide.commands


def test_the_customers_guide(follow):
    guide = follow("guides/customers.md")
    customers, clusters, labels, clean = (guide.rows("csv", index) for index in range(4))
    write_csv("customers.csv", customers)

    guide.run("dedupe")
    assert [{name: row[name] for name in clusters[0]} for row in read_rows("clusters.csv")] == clusters
    decided = {(row["left_name"], row["right_name"]): row["label"] for row in labels}
    pairs = read_rows("to-label.csv")
    assert pairs[0]["review_reason"]
    write_csv("to-label.csv", [row | {"label": decided.get((row["left_name"], row["right_name"]))} for row in pairs])
    guide.run("dedupe")
    assert read_rows("clean.csv") == clean
    assert not guide.commands


def test_the_japanese_page(follow, tmp_path_factory, cli):
    guide = follow("ja.md")
    examples = guide.blocks("json") + guide.blocks("csv")
    model = toy.save_xlm_roberta(tmp_path_factory.mktemp("japanese"), set("".join(examples)) - set("\n "))
    guide.use(model, 1)
    guide.save_configs("headlines.yaml", "tickets.yaml", "entities.yaml", "answers.yaml", "invoices.yaml", "pairs.yaml")
    names = [
        "articles.jsonl",
        "entities.jsonl",
        "questions.jsonl",
        "tickets.csv",
        "invoices.csv",
        "pairs.csv",
        "firms.csv",
    ]
    for name, text in zip(names, examples, strict=True):
        Path(name).write_text(text, encoding="utf-8")
        Path(name.replace(".", "-test.")).write_text(text, encoding="utf-8")
    write_csv("inbox.csv", [{"text": row["text"]} for row in read_rows("tickets.csv")])
    write_csv("new-invoices.csv", [{"text": row["text"]} for row in read_rows("invoices.csv")])
    write_csv("new-pairs.csv", [{"left": row["left"], "right": row["right"]} for row in read_rows("pairs.csv")])
    Path("notes.txt").write_text(read_rows("entities.jsonl")[0]["text"], encoding="utf-8")

    guide.take("pip", "install")
    guide.run("train", "evaluate", "generate")
    assert all(len(row["prediction"]) <= 13 for row in read_rows("headlines.csv"))
    MANUAL.run_examples(cli, "models.md")
    guide.run("train", "generate")
    assert {row["needs_review"] for row in read_rows("routed.csv")} == {"true"}
    guide.run("train", "evaluate", "generate")
    assert "山田太郎" in Path("errors.html").read_text(encoding="utf-8")
    assert "[人名]" in Path("masked.txt").read_text(encoding="utf-8")
    guide.run("train", "generate")
    for row in read_rows("answers.csv"):
        assert row["prediction"] == row["context"][int(row["prediction_start"]) : int(row["prediction_end"])]
    guide.run("train", "generate")
    assert "prediction_会社名" in read_rows("filled.csv")[0]
    guide.run("train", "generate")
    assert all(0 <= float(row["prediction_score"]) <= 1 for row in read_rows("judged.csv"))
    guide.run("dedupe")
    assert [row["cluster"] for row in read_rows("clusters.csv")] == list("00112")
    assert len(read_rows("merged.csv")) == 3
    guide.run("export")
    with guide.serving() as client:
        assert list(guide.curl(client)["predictions"][0]) == ["labels"]
    assert not guide.commands
