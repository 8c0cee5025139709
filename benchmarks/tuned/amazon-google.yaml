# gen train --config benchmarks/tuned/amazon-google.yaml
task: match
model: google/flan-t5-base
output: runs/amazon-google
data:
  train: data/amazon-google/train.txt
  dev: data/amazon-google/dev.txt
match: {hints: [numbers], easy_share: 1}
training: {epochs: 2, learning_rate: 3e-4, dropout: 0, freeze_embeddings: true, freeze_layers: 4, batch_size: 16}
