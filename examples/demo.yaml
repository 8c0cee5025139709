# make demo (writes the data, then: gen train --config examples/demo.yaml)
task: seq2seq
model: google-t5/t5-small
output: runs/demo/trained
data:
  train: runs/demo/train.jsonl
  fields: {source: body, target: summary}
  hold_out: 0   # the demo scores its own test rows
training: {minutes: 3}
