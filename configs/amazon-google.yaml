# gen train --config configs/amazon-google.yaml
task: match
model: google/flan-t5-small
output: runs/amazon-google
data:
  train: data/amazon-google/train.txt
  dev: data/amazon-google/dev.txt
training: {epochs: 5, batch_size: 32, freeze_embeddings: true}
