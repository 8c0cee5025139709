# gen train --config configs/tweets.yaml
task: qa
model: deepset/tinyroberta-squad2
output: runs/tweets
data:
  train: data/tweets/train.csv
  dev: data/tweets/dev.csv
  fields: {question: sentiment, context: text, answer: selected_text}
training: {minutes: 10}
