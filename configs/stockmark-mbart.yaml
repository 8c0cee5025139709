# gen train --config configs/stockmark-mbart.yaml
# A published set-up. It needs a GPU, and has not been run at full size.
task: ner
model: facebook/mbart-large-cc25
language: ja
output: runs/stockmark-mbart
data:
  train: data/stockmark/train.jsonl
  dev: data/stockmark/dev.jsonl
ner:
  templates: {entity: "{span}は{label}です。", none: "{span}は固有表現ではありません。"}
  max_words: 9
  loss: paper
