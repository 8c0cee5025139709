"""How fast a finished run predicts, beside its peers on the same rows.

  python benchmarks/speed.py generation RUN FILE   free text, against model.generate and plain CTranslate2
  python benchmarks/speed.py start RUN FILE        from the command to the first prediction
  python benchmarks/speed.py head RUN FILE         labels, entities or answers, against a plain head on the same layers
  python benchmarks/speed.py templates RUN FILE    entities by templates, against the search that goes token by token
  python benchmarks/speed.py serving RUN FILE      gen serve, against the same run in Python
  python benchmarks/speed.py latency RUN FILE      one short request: against ONNX Runtime alone, and beside a 1 MB row
  python benchmarks/speed.py pipeline RUN FILE --export DIR   an export of classify or ner, against transformers
  python benchmarks/speed.py install EXPORT FILE   the size of the small install, which must predict with the export

FILE has labelled rows, of which the first are used. With OMP_NUM_THREADS=1, `generation` and `head` use CPU time.
"""

import argparse
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from random import Random
from select import select
from statistics import fmean, median
from tempfile import TemporaryDirectory
from typing import Any

import psutil
from internals import Corpus, Row, inputs_of, onnx_calls
from measuring import ROOT, Line, print_table, threads, timed
from simple_baselines import DEVICE, Predict, Problem, for_prediction, frozen_encoder, map_batches
from span_baselines import Reader, Tagger
from waits import counted

import gen

WARM_UP_ROWS = 4
STARTS = 5
CLIENTS = 16
SINGLE_CLIENT_ROWS = 50
LONG_ROW_BYTES = 1_000_000
LONG_ROW_SECONDS = 15  # after which its client leaves
SHORT_REQUEST_GAP = 0.05  # seconds
FAULTS = 0.15  # the fraction of the long run's requests that are bad or dropped
_LOADING = (
    "import sys, transformers as t; "
    "getattr(t, sys.argv[1]).from_pretrained(sys.argv[2]); t.AutoTokenizer.from_pretrained(sys.argv[2]); print()"
)
PIPELINE_BATCH = 32
# In bf16 a prediction may depend on the other rows of its batch.
_EXACT = "decoding.precision=fp32"

Write = Callable[[Sequence[str]], list[str]]


def corpus_of(run: str) -> Corpus:
    return Corpus(Path(run, "config.yaml"))


def warmed_up(work: Callable[[Any], list[Any]], rows: Sequence[Any]) -> tuple[float, list[Any]]:
    """Time a function on all rows, after a call that lets it load what it needs."""
    work(rows[:WARM_UP_ROWS])
    return timed(work, rows)


def plain_generate(model: Any, tokenizer: Any) -> Write:
    """Generate with transformers, in batches of similar length, with the run's own generation settings."""

    def generate(batch: Any) -> Any:
        return tokenizer.batch_decode(model.generate(**batch), skip_special_tokens=True)

    return lambda texts: map_batches(generate, tokenizer, list(map(tokenizer, texts)))


def plain_ctranslate2(folder: str, run: gen.Run, compute_type: str) -> Write:
    """Generate as CTranslate2's manual does, with the run's beams and limits."""
    import ctranslate2

    translator = ctranslate2.Translator(folder, compute_type=compute_type, intra_threads=threads())
    settings: Any = run.model.generation_config
    tokenizer: Any = run.tokenizer

    def write(texts: Sequence[str]) -> list[str]:
        results = translator.translate_batch(
            [tokenizer.convert_ids_to_tokens(ids) for ids in tokenizer(list(texts)).input_ids],
            max_batch_size=32,
            beam_size=settings.num_beams,
            no_repeat_ngram_size=settings.no_repeat_ngram_size or 0,
            max_decoding_length=settings.max_new_tokens,
        )
        ids = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
        return list(tokenizer.batch_decode(ids, skip_special_tokens=True))

    return write


def generation(run: str, rows: Sequence[Row]) -> Iterator[Line]:
    """Compare at each precision. The peers are given gen's model inputs, so only gen pays for retrieval."""
    from ctranslate2.converters import TransformersConverter

    corpus = corpus_of(run)
    inputs = inputs_of(rows)
    plain = gen.load(run, ["decoding.engine=transformers", _EXACT])
    with TemporaryDirectory() as folder:
        TransformersConverter(run).convert(folder, force=True)
        generated = None
        for precision, compute_type in {"fp32": "float32", "int8": "int8"}.items():
            settings = [f"decoding.precision={precision}"]
            seconds, explained = warmed_up(partial(gen.load(run, settings).predict, explain=True), inputs)
            texts = [row["model_input"] for row in explained]
            ours = [row["prediction"] for row in explained]
            generated = generated or warmed_up(plain_generate(plain.model, plain.tokenizer), texts)
            narrow = gen.load(run, [*settings, "decoding.num_beams=2"])
            peers = {
                "`model.generate` in fp32": generated,
                f"plain CTranslate2 in {precision}": warmed_up(plain_ctranslate2(folder, plain, compute_type), texts),
                f"gen in {precision} with `decoding.num_beams=2`": warmed_up(narrow.predict, inputs),
            }
            for name, (peer_seconds, theirs) in peers.items():
                same = sum(one == other.strip() for one, other in zip(ours, theirs, strict=True))
                scores = f"{corpus.metric} {corpus.score(rows, ours):.1f} and {corpus.score(rows, theirs):.1f}"
                result = f"{ratio(len(rows), seconds, peer_seconds)}; {scores}; {same} of {len(rows)} the same"
                yield Line(f"gen in {precision}", name, result)


def ratio(rows: int, seconds: float, peer_seconds: float) -> str:
    return f"{peer_seconds / seconds:.2f} × its speed ({rows / seconds:.1f} and {rows / peer_seconds:.1f} rows/s)"


def seconds_to_first_line(arguments: Sequence[str], given: str = "") -> tuple[float, float]:
    """Return the wall time and the CPU time from the start of Python to its first line of output."""
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-u", *arguments], text=True, encoding="utf-8", **pipes) as process:
        assert process.stdin and process.stdout
        process.stdin.write(given)
        process.stdin.close()
        if not process.stdout.readline():
            sys.exit(f"python {' '.join(arguments)} printed nothing. Run it to see why.")
        return time.perf_counter() - start, sum(psutil.Process(process.pid).cpu_times()[:2])


def plain_checkpoint(run: str) -> tuple[str, str]:
    """Return the class and the folder with which transformers loads a run, or else the model that it started from."""
    from huggingface_hub import hf_hub_download
    from transformers import AutoConfig

    model = corpus_of(run).config.model
    folder = model if Path(model).is_dir() else str(Path(hf_hub_download(model, "config.json")).parent)
    if not AutoConfig.from_pretrained(folder).is_encoder_decoder:
        return "AutoModel", folder
    return "AutoModelForSeq2SeqLM", run if Path(run, "config.json").exists() else folder


def start(run: str, rows: Sequence[Row]) -> Iterator[Line]:
    command = ["-m", "gen", "generate", "--run", run, "--input", "-", "--output", "-"]
    loading = ["-c", _LOADING, *plain_checkpoint(run)]
    row = json.dumps(inputs_of(rows)[0])
    starts = [(seconds_to_first_line(command, row), seconds_to_first_line(loading)) for _ in range(STARTS)]
    for index, clock in enumerate(["wall", "CPU"]):
        ours = median(times[index] for times, _ in starts)
        theirs = median(times[index] for _, times in starts)
        result = f"{ours / theirs:.2f} × its {clock} time ({ours:.2f} and {theirs:.2f} s)"
        yield Line("from the command to the first prediction", "loading the model with transformers", result)


def untrained_head(task: str, problem: Problem) -> Predict:
    """Return a classifier, a tagger or a reader. Only its speed is of interest, so it is hardly trained."""
    if task == "classify":
        return frozen_encoder(replace(problem, train=list({row.label: row for row in problem.train}.values())))
    head = Tagger(problem) if task == "ner" else Reader(problem)
    for_prediction(head.model)
    return head.predict


def head(run: str, rows: Sequence[Row], encoder: str | None = None) -> Iterator[Line]:
    corpus = corpus_of(run)
    config = corpus.config
    problem = Problem(rows, language=config.language, model=encoder or config.model, layers=config.training.keep_layers)
    peer_seconds, _ = warmed_up(untrained_head(config.task, problem), rows)
    ways = {"without int8": "decoding.allow_int8=false"}
    if DEVICE == "cpu":
        ways["in int8"] = "decoding.precision=int8"
    for name, setting in ways.items():
        seconds, predictions = warmed_up(gen.load(run, [setting]).predict, inputs_of(rows))
        result = f"{ratio(len(rows), seconds, peer_seconds)}; {corpus.metric} {corpus.score(rows, predictions):.1f}"
        yield Line(f"{config.task}, {name}", f"a head on {problem.model}", result)


def templates(run: str, rows: Sequence[Row]) -> Iterator[Line]:
    """Compare the two fast searches of one run. The search without a proposer has its own default threshold."""
    corpus = corpus_of(run)
    inputs = inputs_of(rows)
    seconds = []
    details = []
    for settings in ([], ["ner.proposer=false", "ner.threshold=0.5"]):
        predict = gen.load(run, settings).predict
        taken, predictions = warmed_up(predict, inputs)
        with counted() as calls:
            predict(inputs)
        seconds.append(taken)
        details.append(f"F1 {corpus.score(rows, predictions):.1f} with {calls.kernels / len(rows):.0f} calls a row")
    yield Line("with the proposer", "without it", f"{ratio(len(rows), *seconds)}; {' and '.join(details)}")


def plain_pipeline(run: str, batch_size: int) -> Callable[[Sequence[Any]], list[Any]]:
    """Return transformers' pipeline on as many layers of the run's encoder. Its head is zero, so it finds nothing."""
    import transformers

    config = corpus_of(run).config
    is_tagger = config.task == "ner"
    kind: Any = getattr(transformers, f"AutoModelFor{'Token' if is_tagger else 'Sequence'}Classification")
    layers = {"num_hidden_layers": config.training.keep_layers} if config.training.keep_layers else {}
    model = kind.from_pretrained(config.model, id2label={0: "O", 1: "B-X"}, ignore_mismatched_sizes=True, **layers)
    for weight in model.classifier.parameters():
        weight.data.zero_()
    options: Any = {"aggregation_strategy": "simple"} if is_tagger else {"truncation": True}
    task: Any = "token-classification" if is_tagger else "text-classification"
    predict = transformers.pipeline(task, model, tokenizer=config.model, device="cpu", **options)
    return lambda rows: list(predict(sorted((row["text"] for row in rows), key=len), batch_size=batch_size))


def pipeline(run: str, rows: Sequence[Row], export: str) -> Iterator[Line]:
    """Compare an export's speed with a pipeline's, and its score with that of its run under transformers."""
    corpus = corpus_of(run)
    inputs = inputs_of(rows)
    seconds, predictions = warmed_up(gen.load(export).predict, inputs)
    work = f"{corpus.config.task}, exported in {json.loads(Path(export, 'export.json').read_bytes())['precision']}"
    for name, batch_size in {"as it comes": 1, f"in sorted batches of {PIPELINE_BATCH}": PIPELINE_BATCH}.items():
        peer_seconds, _ = warmed_up(plain_pipeline(run, batch_size), inputs)
        yield Line(work, f"a transformers pipeline, {name}", ratio(len(rows), seconds, peer_seconds))
    expected = gen.load(run, ["decoding.engine=transformers", _EXACT]).predict(inputs)
    scores = f"{corpus.metric} {corpus.score(rows, predictions):.2f} and {corpus.score(rows, expected):.2f}"
    yield Line(work, "its run in fp32", f"{scores}, on {len(rows):,} rows")


def install(export: str, rows: Sequence[Row]) -> Iterator[Line]:
    """Make the small install in a new environment, predict with it, and add up the sizes of all its files."""
    with TemporaryDirectory() as folder:
        for name in ("gen", "retrieval", "templates", "predict"):
            shutil.copytree(ROOT / name, Path(folder, name), ignore=shutil.ignore_patterns("__pycache__", "build"))
        environment = Path(folder, "environment")
        own = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        run = partial(subprocess.run, check=True, env=own, stdout=subprocess.DEVNULL, text=True, encoding="utf-8")
        run([sys.executable, "-m", "venv", environment])
        run([environment / "bin/pip", "install", "--no-compile", Path(folder, "predict")])
        command = [environment / "bin/gen", "generate", "--run", export, "--input", "-", "--output", "-"]
        run(command, input=json.dumps(inputs_of(rows)[0]))
        size = sum(path.lstat().st_size for path in environment.rglob("*") if not path.is_dir())
    yield Line("the small install, after its first prediction", "", f"{size / 1e6:.0f} MB")


@contextmanager
def server(run: str, *overrides: str) -> Iterator[int]:
    """Start `gen serve` on a free port of this machine, and yield the port."""
    command = [sys.executable, "-m", "gen", "serve", "--run", run, "--port=0", *overrides]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            ports = (int(found[1]) for line in process.stderr or () if (found := re.search(r"http://.*:(\d+)", line)))
            yield next(ports, None) or sys.exit(f"{' '.join(command)} did not start. Run it to see why.")
        finally:
            process.terminate()


def ask(connection: HTTPConnection, row: Any) -> tuple[int, Any]:
    """Send one row, and return the status and the prediction."""
    connection.request("POST", "/predict", json.dumps({"rows": [row]}).encode(), {"Content-Type": "application/json"})
    answer = connection.getresponse()
    return answer.status, json.load(answer).get("predictions", [None])[0]


def drop_request(port: int, row: Any, sent_fraction: float) -> None:
    """Send some or all of a request, and leave without its answer."""
    body = json.dumps({"rows": [row]}).encode()
    head = f"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(head.encode() + body[: int(len(body) * sent_fraction)])


def server_metric(port: int, name: str) -> float:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/metrics")
        return float(re.findall(rf"^{name} (.*)", connection.getresponse().read().decode(), re.MULTILINE)[0])


def is_same(first: Any, second: Any) -> bool:
    """Compare two JSON values, whose scores may differ by rounding."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(is_same(first[key], second[key]) for key in first)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(is_same, first, second))
    return abs(first - second) < 1e-3 if isinstance(first, float) and isinstance(second, float) else first == second


def send_all(port: int, pairs: Sequence[tuple[Any, Any]], clients: int, faults: float = 0) -> tuple[float, int]:
    """Send each row of the pairs, and return the wall time and the number of answers that are not the pair's.

    Of the faulty requests, a third each are bad, dropped while sending and dropped while waiting.
    """
    remaining = iter(pairs)

    def client(seed: int) -> int:
        rng = Random(seed)
        wrong = 0
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            for row, expected in remaining:
                if rng.random() >= faults:
                    status, found = ask(connection, row)
                    wrong += status != 200 or not is_same(found, expected)
                elif rng.random() < 1 / 3:
                    wrong += ask(connection, {"unknown": 1})[0] != 422
                else:
                    drop_request(port, row, rng.choice([0.5, 1]))
        return wrong

    began = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        wrong_answers = sum(pool.map(client, range(clients)))
    return time.perf_counter() - began, wrong_answers


def serving(run: str, rows: Sequence[Row], requests: int) -> Iterator[Line]:
    """Measure many clients, one client, and a long run with faults. The server is another process, so time is wall."""
    inputs = inputs_of(rows)
    loaded = gen.load(run, [_EXACT])
    loaded.predict(inputs[:WARM_UP_ROWS])
    began = time.perf_counter()
    pairs = list(zip(inputs, loaded.predict(inputs), strict=True))
    python_seconds = time.perf_counter() - began
    with server(run, _EXACT) as port:
        send_all(port, pairs[:CLIENTS], CLIENTS)
        seconds, wrong = send_all(port, pairs, CLIENTS)
        yield Line(f"{CLIENTS} clients", "`Run.predict`", f"{ratio(len(rows), seconds, python_seconds)}; {wrong} wrong")

        few = pairs[:SINGLE_CLIENT_ROWS]
        before = server_metric(port, "gen_model_seconds_sum")
        seconds, wrong = send_all(port, few, 1)
        model_seconds = server_metric(port, "gen_model_seconds_sum") - before
        result = f"{1000 * (seconds - model_seconds) / len(few):.1f} ms more; {wrong} wrong"
        yield Line("one client", f"the model's {1000 * model_seconds / len(few):.0f} ms", result)

        if requests:
            memory = []
            wrong = 0
            for part in range(5):
                wrong += send_all(port, Random(part).choices(pairs, k=requests // 5), CLIENTS, FAULTS)[1]
                memory.append(f"{server_metric(port, 'process_resident_memory_bytes') / 1e6:.0f}")
            result = f"{wrong} wrong; after each fifth {', '.join(memory)} MB"
            yield Line(f"{requests:,} requests, {FAULTS:.0%} bad or dropped", "", result)


def seconds_of(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    began = clock()
    work()
    return clock() - began


def request_seconds(connection: HTTPConnection, row: Any) -> float:
    """Return the time from sending one row to having its prediction."""
    began = time.perf_counter()
    status, _ = ask(connection, row)
    if status != 200:
        sys.exit(f"the server refused a row with status {status}.")
    return time.perf_counter() - began


def long_body(inputs: Sequence[dict[str, Any]]) -> bytes:
    """Return a request with one row, whose longest field has the texts of all rows, repeated to 1 MB."""
    field = max(inputs[0], key=lambda name: len(str(inputs[0][name])))
    texts = " ".join(str(row[field]) for row in inputs) + " "
    text_bytes = len(json.dumps(texts, ensure_ascii=False).encode())
    text = (texts * (LONG_ROW_BYTES // text_bytes + 1))[: LONG_ROW_BYTES * len(texts) // text_bytes]
    return json.dumps({"rows": [inputs[0] | {field: text}]}, ensure_ascii=False).encode()


def beside_a_long_row(port: int, inputs: Sequence[dict[str, Any]]) -> str:
    """Send short requests until a row of 1 MB has been answered or `LONG_ROW_SECONDS` are over, and describe them."""
    with closing(HTTPConnection("127.0.0.1", port)) as long, closing(HTTPConnection("127.0.0.1", port)) as short:
        began = time.perf_counter()
        long.request("POST", "/predict", long_body(inputs))
        seconds = []
        outcome = f"was still being predicted after {LONG_ROW_SECONDS} s"
        for row in cycle(inputs):
            seconds.append(request_seconds(short, row))
            if select([long.sock], [], [], SHORT_REQUEST_GAP)[0]:
                outcome = f"got status {long.getresponse().status} after {time.perf_counter() - began:.1f} s"
                break
            if time.perf_counter() - began > LONG_ROW_SECONDS:
                break
    times = f"at most {1000 * max(seconds):.0f} ms, median {1000 * median(seconds):.0f} ms"
    return f"{times}, of {len(seconds)} requests; the long row {outcome}"


def latency(run: str, rows: Sequence[Row]) -> Iterator[Line]:
    """Measure one short request. Its wall time includes the client's work. Other jobs hardly change its CPU time."""
    inputs = inputs_of(rows)
    calls = onnx_calls(gen.load(run), inputs)
    with server(run) as port, closing(HTTPConnection("127.0.0.1", port)) as connection:
        for row in inputs[:WARM_UP_ROWS]:
            request_seconds(connection, row)
        cpu_before = server_metric(port, "process_cpu_seconds_total")
        wall = median(request_seconds(connection, row) for row in inputs)
        cpu = (server_metric(port, "process_cpu_seconds_total") - cpu_before) / len(inputs)
        if calls:
            alone_wall = median(map(seconds_of, calls))
            alone_cpu = fmean(seconds_of(call, time.process_time) for call in calls)
            for name, served, alone in (("median wall", wall, alone_wall), ("mean CPU", cpu, alone_cpu)):
                result = f"{1000 * (served - alone):.1f} ms more ({1000 * served:.1f} and {1000 * alone:.1f} ms)"
                yield Line(f"one short request, {name} time", "ONNX Runtime alone", result)
        alone_text = f"the same requests alone, median {1000 * wall:.0f} ms"
        yield Line("short requests beside a row of 1 MB", alone_text, beside_a_long_row(port, inputs))


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=re.findall(r"speed\.py (\w+)", __doc__))
    parser.add_argument("run")
    parser.add_argument("file")
    parser.add_argument("--rows", type=int, default=300)
    parser.add_argument("--encoder", help="for head: the head's encoder, if the run's model is not an encoder")
    parser.add_argument("--requests", type=int, default=10_000, help="for serving: the length of the run with faults")
    parser.add_argument("--export", help="for pipeline: the export of the run")
    given = parser.parse_args(arguments)
    benchmarks: dict[str, Callable[[str, Sequence[Row]], Iterator[Line]]] = {
        "generation": generation,
        "start": start,
        "head": partial(head, encoder=given.encoder),
        "templates": templates,
        "serving": partial(serving, requests=given.requests),
        "latency": latency,
        "pipeline": partial(pipeline, export=given.export),
        "install": install,
    }
    rows = corpus_of(given.run).read(given.file)[: given.rows]
    print_table(benchmarks[given.benchmark](given.run, rows))


if __name__ == "__main__":
    main(sys.argv[1:])
