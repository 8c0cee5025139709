# gen train --config configs/names-ja.yaml
task: match
model: FacebookAI/xlm-roberta-base
language: ja
output: runs/names-ja
data:
  train: data/names-ja/train.jsonl
  dev: data/names-ja/dev.jsonl
match: {question: ""}   # an encoder follows no instruction, and it would double the input
training: {epochs: 3, batch_size: 64}
