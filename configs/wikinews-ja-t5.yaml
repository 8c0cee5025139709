# gen train --config configs/wikinews-ja-t5.yaml
# A published set-up, which was tried with retrieval.k of 1, 3 and 5. It needs a GPU, and has not been run at full size.
task: seq2seq
model: sonoisa/t5-base-japanese
language: ja
output: runs/wikinews-ja-t5
data:
  train: data/wikinews-ja/train.jsonl
  dev: data/wikinews-ja/dev.jsonl
  fields: {source: article, target: headline}
retrieval: {k: 3}
lengths: {target: 64}
training: {epochs: 5, batch_size: 16, gradient_accumulation_steps: 4}   # 64 rows per update
decoding: {num_beams: 5, no_repeat_ngram_size: 2}
