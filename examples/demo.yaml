# make demo (writes the data, then: gen train --config examples/demo.yaml)
task: seq2seq
model: google-t5/t5-small
output: runs/tickets/trained
data:
  train: runs/tickets/train.jsonl
  fields: {source: ticket, target: subject}
  hold_out: 0   # the demo scores its own test rows
training: {epochs: 1}   # a fixed amount, so that a slow machine gets the same model
