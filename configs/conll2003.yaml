# gen train --config configs/conll2003.yaml
task: ner
model: FacebookAI/roberta-base
output: runs/conll2003
data:
  train: data/conll2003/train.conll
  dev: data/conll2003/dev.conll
training: {minutes: 10}
