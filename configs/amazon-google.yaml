# gen train --config configs/amazon-google.yaml
task: match
model: cross-encoder/ms-marco-MiniLM-L6-v2
output: runs/amazon-google
data:
  train: data/amazon-google/train.txt
  dev: data/amazon-google/dev.txt
training: {minutes: 5}
