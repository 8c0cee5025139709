"""Generation and training with T5-base and mBART-large at full size. It is meant for a GPU, and downloads nothing.

python benchmarks/full_size.py [ROWS TO GENERATE] [ROWS TO TRAIN ON]

The weights are random, so every prediction runs to its limit, and ROUGE and the loss mean nothing.
"""

import json
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import generation
import torch
import training
from made_up import save_model, texts, write_rows
from measuring import Line, print_table
from transformers import MBartConfig, T5Config

import gen

MODELS = {
    "T5-base": T5Config(d_model=768, d_ff=3072, num_layers=12, num_heads=12),
    "mBART-large": MBartConfig(vocab_size=250_027, scale_embedding=True),
}
SAVING = ["training={max_steps: 3, batch_size: 4, gradient_checkpointing: true, lora: {r: 16}}", "lengths.source=512"]


def made_up_file(folder: Path, count: int) -> str:
    pairs = zip(texts(count, 30, 520), texts(count, 5, 25), strict=True)
    return write_rows(folder / f"{count}.jsonl", ({"source": source, "target": target} for source, target in pairs))


def lines(generated: str = "256", trained: str = "1024") -> Iterator[Line]:
    for name, model_config in MODELS.items():
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            train, dev = made_up_file(folder, int(trained)), made_up_file(folder, int(generated))
            config: dict[str, Any] = {
                "task": "seq2seq",
                "model": save_model(model_config, folder / "model"),
                "output": str(folder / "run"),
                "data": {"train": train, "dev": dev},
                "decoding": {"num_beams": 5, "no_repeat_ngram_size": 2, "max_new_tokens": 32},
            }
            (folder / "config.yaml").write_text(json.dumps(config), encoding="utf-8")
            if has_gpu := torch.cuda.is_available():
                torch.cuda.reset_peak_memory_stats()
            gen.train(config, [*SAVING, "data.dev=null", "data.hold_out=0"])
            if has_gpu:
                yield Line(
                    f"{name}: LoRA, 4 × 512 tokens", "16 GB", f"{torch.cuda.max_memory_allocated() / 1e9:.1f} GB"
                )
            measured = chain(
                generation.lines(config["output"], dev), training.lines(str(folder / "config.yaml"), trained)
            )
            yield from (line._replace(work=f"{name}: {line.work}") for line in measured)


if __name__ == "__main__":
    print_table(lines(*sys.argv[1:]))
