# gen train --config configs/banking77.yaml
task: classify
model: sentence-transformers/all-MiniLM-L12-v2
output: runs/banking77
data:
  train: data/banking77/train.csv
  dev: data/banking77/dev.csv
  fields: {label: category}
training: {minutes: 10}
