# make demo (writes the data, then: gen train --config examples/demo.yaml)
task: seq2seq
model: google-t5/t5-small
output: runs/demo/trained
data:
  train: runs/demo/train.jsonl
  fields: {source: body, target: summary}
  hold_out: 0
retrieval: {k: 2, separator: " | "}
lengths: {source: 64, target: 32}
training: {epochs: 1, learning_rate: 1e-3, dropout: 0, logging_steps: 25}
decoding: {num_beams: 1, no_repeat_ngram_size: 3}
