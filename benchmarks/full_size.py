"""Training and prediction of every task on a GPU, with models of full size and random weights. It downloads nothing.

  python benchmarks/full_size.py [NAMES]               rates, beside those of the peers
  python benchmarks/full_size.py --estimates [NAMES]   the time and memory that gen estimates, against what it takes

Rates are those of the steady state, and the start-up is given apart. Without a GPU the models are so narrow that the
time is mostly the host's. They then get a GPU's batches, and their kernel calls and waits are counted.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from copy import deepcopy
from functools import cache, partial
from itertools import chain, combinations, islice, product
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch
from internals import gpu_batches_on_cpu, inputs_of
from measuring import Line, in_fresh_process, peak_gigabytes, print_table, timed
from simple_baselines import DEVICE, Problem, for_prediction
from speed import corpus_of, plain_generate, untrained_head, warmed_up
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from torch.nn.functional import cross_entropy
from torch.optim.optimizer import register_optimizer_step_post_hook
from transformers import (
    AutoModel,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    BartConfig,
    DataCollatorForSeq2Seq,
    MBartConfig,
    PreTrainedConfig,
    PreTrainedTokenizerFast,
    PrinterCallback,
    RobertaConfig,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    T5Config,
    set_seed,
)
from waits import Calls, counted

import gen
from templates import Scorer

HAS_GPU = torch.cuda.is_available()
WIDTH = 768 if HAS_GPU else 32
HEADS = 12 if HAS_GPU else 2
WARM_UP_STEPS = 10
COUNTED_STEPS = 4
BATCH_SIZE = 16
LEARNING_RATE = 2e-4 if HAS_GPU else 3e-3
SOURCE_TOKENS = 256

_VOCABULARY = {} if HAS_GPU else {"vocab_size": 4000}
_T5 = {"d_model": WIDTH, "d_ff": 4 * WIDTH, "d_kv": WIDTH // HEADS, "num_layers": 12, "num_heads": HEADS}
_BART = {"d_model": WIDTH} | {
    f"{side}_{key}": value
    for side in ("encoder", "decoder")
    for key, value in {"layers": 6, "attention_heads": HEADS, "ffn_dim": 4 * WIDTH}.items()
}
_ENCODER = {
    "hidden_size": WIDTH,
    "intermediate_size": 4 * WIDTH,
    "num_attention_heads": HEADS,
    "max_position_embeddings": 514,
}
MODELS: dict[str, Any] = {
    "T5-base": T5Config.from_dict(_T5 | _VOCABULARY),
    "BART-base": BartConfig.from_dict(_BART | _VOCABULARY),
    "RoBERTa-base": RobertaConfig.from_dict(_ENCODER | _VOCABULARY),
}
_SYLLABLES = ["".join(letters) for letters in product("bdfghklmnprstvz", "aeiou")]
WORDS = ["".join(syllables) for syllables in islice(product(_SYLLABLES, repeat=3), 0, None, 211)]


class Job(NamedTuple):
    task: str
    model: str
    steps: int
    predicted_rows: int
    overrides: Sequence[str] = ()


_WRITING = (
    "decoding={num_beams: 5, no_repeat_ngram_size: 2, max_new_tokens: 32}",
    f"lengths={{source: {SOURCE_TOKENS}, target: 128}}",
)
JOBS = {
    "seq2seq": Job("seq2seq", "T5-base", 200 if HAS_GPU else 2 * COUNTED_STEPS, 1024, _WRITING),
    "classify": Job("classify", "T5-base", 100, 2048),
    "ner": Job("ner", "RoBERTa-base", 150, 4096),
    "ner-bart": Job("ner", "BART-base", 150, 4096),
    "qa": Job("qa", "RoBERTa-base", 100, 1024),
    "match": Job("match", "T5-base", 60, 4096, ["match.cascade=false"]),
}
SCORER = "scorer"


def save_model(config: PreTrainedConfig, folder: Path) -> str:
    """Save a random model. Its vocabulary is `WORDS` and letters, filled up with tokens that no text has."""
    config = deepcopy(config)
    pieces = ["<pad>", "</s>", "<unk>", "▁yes", "▁no", "▁", *map(chr, range(33, 127)), *(f"▁{word}" for word in WORDS)]
    pieces += [f"▁▁{number}" for number in range(config.vocab_size - len(pieces))]
    backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=2))
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    backend.decoder = decoders.Metaspace()
    backend.post_processor = processors.TemplateProcessing("$A </s>", "$A </s> $B </s>", special_tokens=[("</s>", 1)])
    special = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    PreTrainedTokenizerFast(tokenizer_object=backend, **special).save_pretrained(folder)
    config.update({"pad_token_id": 0, "eos_token_id": 1, "decoder_start_token_id": 0, "forced_eos_token_id": None})
    set_seed(0)
    kind: Any = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModel
    kind.from_config(config).save_pretrained(folder)
    return str(folder)


def made_up_rows(task: str, count: int, seed: int = 0) -> list[dict[str, Any]]:
    """Return rows of usual lengths, so easy that a random model learns to propose about as many spans as a real one."""
    rng = Random(seed)
    names = WORDS[:40]
    plain = WORDS[40:]

    def words(fewest: int, most: int) -> str:
        return " ".join(rng.choices(plain, k=rng.randint(fewest, most)))

    def with_entities() -> dict[str, Any]:
        text = words(1, 10)
        entities = []
        for name in rng.choices(names, k=rng.randint(0, 3)):
            start = len(text) + 1
            entities.append({"start": start, "end": start + len(name), "label": plain[names.index(name) % 4]})
            text += f" {name} {words(1, 10)}"
        return {"text": text, "entities": entities}

    def row(name: str) -> dict[str, Any]:
        if task == "ner":
            return with_entities()
        if task == "qa":
            return {"question": words(5, 15), "context": f"{words(20, 100)} {name} {words(20, 100)}", "answer": name}
        if task == "match":
            return {"left": f"{name} {words(5, 30)}", "right": words(5, 30), "label": name in names[:10]}
        if task == "classify":
            return {"text": f"{name} {words(5, 40)}", "label": name}
        return {"source": words(30, 520), "target": words(5, 25)}

    return [row(rng.choice(names)) for _ in range(count)]


class SteadyState:
    """Times the optimiser's steps after the first few or, without a GPU, counts the calls of the last few."""

    def __init__(self, steps: int) -> None:
        self._first = WARM_UP_STEPS if HAS_GPU else steps - COUNTED_STEPS
        self._last = steps
        self._stack = ExitStack()
        self._calls = Calls()
        self._start = 0.0
        self._optimizer: object = None
        self._step = 0
        self.step_seconds = 0.0

    def measure(self, train: Callable[[], object]) -> str:
        """Run a training, and describe its speed."""
        with register_optimizer_step_post_hook(self._after_step), self._stack:
            total, _ = timed(train)
        if not HAS_GPU:
            calls = self._calls
            return f"{calls.kernels // COUNTED_STEPS:,} calls and {calls.waits / COUNTED_STEPS:.1f} waits a step"
        fixed = total - self._last * self.step_seconds
        return f"{BATCH_SIZE / self.step_seconds:.0f} rows/s, and {fixed:.1f} s beside the steps"

    def _after_step(self, optimizer: object, *_: Any) -> None:
        # The steps with which gen estimates its time have an optimiser of their own.
        self._step = self._step + 1 if optimizer is self._optimizer else 1
        self._optimizer = optimizer
        if HAS_GPU and self._step in (self._first, self._last):
            torch.cuda.synchronize()
        if self._step == self._first:
            self._stack.close()
            if not HAS_GPU:
                self._calls = self._stack.enter_context(counted())
            self._start = time.perf_counter()
        elif self._step == self._last:
            self.step_seconds = (time.perf_counter() - self._start) / (self._last - self._first)
            self._stack.close()


def train_plainly(checkpoint: str, rows: Sequence[dict[str, Any]], folder: Path) -> None:
    """Train for one epoch with the defaults of `Seq2SeqTrainer`, in bf16 on a GPU."""
    model = AutoModelForSeq2SeqLM.from_pretrained(checkpoint)
    tokenizer = AutoTokenizer.from_pretrained(checkpoint)
    examples: Any = [
        tokenizer(row["source"], text_target=row["target"], truncation=True, max_length=SOURCE_TOKENS) for row in rows
    ]
    arguments = Seq2SeqTrainingArguments(
        str(folder),
        num_train_epochs=1,
        per_device_train_batch_size=BATCH_SIZE,
        learning_rate=LEARNING_RATE,
        bf16=HAS_GPU,
        disable_tqdm=True,
    )
    trainer = Seq2SeqTrainer(model, arguments, DataCollatorForSeq2Seq(tokenizer, model), examples)
    trainer.remove_callback(PrinterCallback)
    trainer.train()


def training(name: str, model: str, run: Path) -> Line:
    job = JOBS[name]
    rows = made_up_rows(job.task, job.steps * BATCH_SIZE)
    config = {
        "task": job.task,
        "model": model,
        "output": str(run),
        "data": {"train": rows, "hold_out": 0},
        "retrieval": {"k": 0},
        "training": {
            "max_steps": job.steps,
            "batch_size": BATCH_SIZE,
            "learning_rate": LEARNING_RATE,
            "warmup_steps": WARM_UP_STEPS,
        },
    }
    ours = SteadyState(job.steps)
    result = ours.measure(lambda: gen.train(config, job.overrides))
    if job.task != "seq2seq":
        return Line(f"{name}: training", "", result)
    theirs = SteadyState(job.steps)
    result += "; " + theirs.measure(lambda: train_plainly(model, rows, run.with_name("peer")))
    ratio = f"{theirs.step_seconds / ours.step_seconds:.2f} ×: " if HAS_GPU else ""
    return Line(f"{name}: training", "`Seq2SeqTrainer`", ratio + result)


def prediction(name: str, encoder: str, folder: Path) -> Line:
    job = JOBS[name]
    loading_seconds, run = timed(gen.load, folder)
    count = job.predicted_rows if HAS_GPU else job.predicted_rows // 8
    rows = corpus_of(str(folder)).parse(made_up_rows(job.task, count, seed=1))
    ways: dict[str, Callable[[Sequence[Any]], list[Any]]] = {"gen": lambda some: run.predict(inputs_of(some))}
    if job.task == "seq2seq":
        for precision, model in {"fp32": run.model, "bf16": for_prediction(deepcopy(run.model))}.items():
            ways[f"`model.generate` in {precision}"] = partial(_generated, plain_generate(model, run.tokenizer))
    elif job.task in ("ner", "qa"):
        ways["a head on RoBERTa-base"] = untrained_head(job.task, Problem(rows, model=encoder))
    result = _compared(ways, rows) + (f"; {loading_seconds:.1f} s to load" if HAS_GPU else "")
    return Line(f"{name}: predicting {len(rows):,} rows", " and ".join(list(ways)[1:]), result)


def scoring(checkpoint: str) -> Iterator[Line]:
    """Score every span of up to eight words in five templates, as the published method of NER does."""
    sources = [row["text"] for row in made_up_rows("ner", 256 if HAS_GPU else 8)]
    kinds = [f"{WORDS[0]} {WORDS[1]} {label} {WORDS[2]} ." for label in WORDS[3:7]] + [
        f"{WORDS[0]} {' '.join(WORDS[7:11])} ."
    ]
    rows = []
    for source in sources:
        words = source.split()
        spans = (
            " ".join(words[start:end]) for start, end in combinations(range(len(words) + 1), 2) if end - start <= 8
        )
        rows.append((source, [f"{span} {kind}" for span in spans for kind in kinds]))
    for dtype in (torch.float32, torch.bfloat16) if HAS_GPU else (torch.float32,):
        scorer = Scorer.from_pretrained(checkpoint, dtype=dtype)
        torch.nn.Module.to(scorer.model, DEVICE)
        ways = {"gen": partial(_scored, scorer), "peer": partial(_scored_in_rows, scorer.model, scorer.tokenizer)}
        ours, theirs = (torch.tensor([*chain(*way(rows[:8]))]) for way in ways.values())
        result = f"{_compared(ways, rows)}; scores differ by up to {(ours - theirs).abs().max():.1e}"
        yield Line(f"`Scorer`, {len(rows)} sentences, {dtype}", "one batched row per candidate", result)


def _scored(scorer: Scorer, rows: Sequence[tuple[str, list[str]]]) -> list[list[float]]:
    return scorer.score_batch([source for source, _ in rows], [candidates for _, candidates in rows])


@torch.inference_mode()
def _scored_in_rows(model: Any, tokenizer: Any, rows: Sequence[tuple[str, list[str]]]) -> list[list[float]]:
    """Score all candidates of a source in one batch, each in a row of its own."""
    scores = []
    for source, candidates in rows:
        ids = torch.tensor([tokenizer(source).input_ids], device=DEVICE).expand(len(candidates), -1)
        targets = tokenizer(text_target=candidates, padding=True, return_tensors="pt").to(DEVICE)
        labels = targets.input_ids.masked_fill(targets.attention_mask == 0, -100)
        logits = model(
            ids, decoder_input_ids=model.prepare_decoder_input_ids_from_labels(labels), use_cache=False
        ).logits
        losses = cross_entropy(logits.flatten(0, 1).float(), labels.flatten(), reduction="none").view_as(labels)
        scores.append(-losses.sum(dim=1) / targets.attention_mask.sum(dim=1))
    return [own.tolist() for own in scores]


def _compared(ways: Mapping[str, Callable[[Sequence[Any]], list[Any]]], rows: Sequence[Any]) -> str:
    """Describe the speed of the first way against each of the others."""
    if not HAS_GPU:
        return "; ".join(_calls_of(way, rows) for way in ways.values())
    seconds = [min(warmed_up(way, rows)[0] for _ in range(2)) for way in ways.values()]
    ratios = " and ".join(f"{peer / seconds[0]:.2f} ×" for peer in seconds[1:])
    rates = ", ".join(f"{len(rows) / taken:.0f}" for taken in seconds)
    return f"{ratios}: {rates} rows/s".removeprefix(": ")


def _generated(generate: Callable[[Sequence[str]], list[str]], rows: Sequence[Any]) -> list[str]:
    return generate([_truncated(row.source) for row in rows])


def _truncated(source: str) -> str:
    """Return as much of a source as gen reads. Each made-up word is one token."""
    return " ".join(source.split()[: SOURCE_TOKENS - 1])


def _calls_of(way: Callable[[Sequence[Any]], list[Any]], rows: Sequence[Any]) -> str:
    seconds, _ = warmed_up(way, rows)
    with counted() as calls:
        way(rows)
    return f"{len(rows) / seconds:,.0f} rows/s, with {calls.kernels:,} calls and {calls.waits:,} waits"


def memory_with_lora(folder: Path) -> Line:
    model = save_model(MBartConfig(vocab_size=250_027, scale_embedding=True), folder / "mbart")
    config = {
        "task": "seq2seq",
        "model": model,
        "output": str(folder / "lora"),
        "data": {"train": made_up_rows("seq2seq", 64), "hold_out": 0},
        "lengths": {"source": 512},
        "training": {"max_steps": 3, "batch_size": 4, "gradient_checkpointing": True, "lora": {"r": 16}},
    }
    torch.cuda.reset_peak_memory_stats()
    gen.train(config)
    return Line("mBART-large: LoRA, 4 × 512 tokens", "16 GB", f"{torch.cuda.max_memory_allocated() / 1e9:.1f} GB")


def rates(names: Sequence[str], folder: Path) -> Iterator[Line]:
    if HAS_GPU and not names:
        yield memory_with_lora(folder)
    saved = cache(lambda name: save_model(MODELS[name], folder / name))
    with nullcontext() if HAS_GPU else gpu_batches_on_cpu():
        for name in names or [*JOBS, SCORER]:
            if name == SCORER:
                yield from scoring(saved("BART-base"))
            else:
                yield training(name, saved(JOBS[name].model), folder / name)
                yield prediction(name, saved("RoBERTa-base"), folder / name)


def _config(task: str, model: str, length: dict[str, float], output: Path) -> dict[str, Any]:
    data = {"train": made_up_rows(task, 10_000), "dev": made_up_rows(task, 500, seed=1)}
    return {"task": task, "model": model, "output": str(output), "data": data, "training": length}


def _train_and_measure(config: dict[str, Any]) -> str:
    began = time.perf_counter()
    gen.train(config)
    peak = torch.cuda.max_memory_reserved() / 1e9 if HAS_GPU else peak_gigabytes()
    return f"took {(time.perf_counter() - began) / 60:.2f} min and {peak:.1f} GB"


def _estimate(config: dict[str, Any]) -> str:
    estimate = gen.check(config)["estimate"]
    return f"`gen check` said {estimate['minutes']} min and {estimate['memory_gb']} GB"


def estimates(names: Sequence[str], folder: Path) -> Iterator[Line]:
    """Train each job for some steps and for some time, each in a process of its own."""
    lengths: dict[str, dict[str, float]] = {"300 steps": {"max_steps": 300}, "0.6 minutes": {"minutes": 0.6}}
    for name in names or JOBS:
        job = JOBS[name]
        model = save_model(MODELS[job.model], folder / job.model)
        for title, length in lengths.items():
            config = _config(job.task, model, length, folder / name / title)
            said = in_fresh_process(_estimate, config)
            yield Line(f"{name}, {title}", said, in_fresh_process(_train_and_measure, config))


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(JOBS)} and {SCORER}")
    parser.add_argument("--estimates", action="store_true")
    given = parser.parse_args(arguments)
    known = [*JOBS] if given.estimates else [*JOBS, SCORER]
    if unknown := [name for name in given.names if name not in known]:
        parser.error(f"there is no job {unknown[0]!r}. Choose from {', '.join(known)}.")
    with TemporaryDirectory() as folder:
        print_table((estimates if given.estimates else rates)(given.names, Path(folder)))


if __name__ == "__main__":
    main(sys.argv[1:])
