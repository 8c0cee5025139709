# The data sets of `make results`, in the order of the tables. docs/data.md says where their files come from.
#   train_rows   train on a random sample of this many rows
#   runs         how many trainings a score is the mean of, each with its own seed and sample
reuters:
  title: Reuters headlines
  task: seq2seq
  train: data/reuters/train.jsonl.gz
  dev: data/reuters/dev.jsonl
  test: data/reuters/test.jsonl
wikinews-ja:
  title: Japanese Wikinews headlines
  task: seq2seq
  train: data/wikinews-ja/train.jsonl
  dev: data/wikinews-ja/dev.jsonl
  test: data/wikinews-ja/test.jsonl
banking77-10:
  title: Banking77 intents, ten examples per label
  task: classify
  train: data/banking77/train-10shot.csv
  test: data/banking77/test.csv
topics-ja:
  title: Japanese topics (SIB-200)
  task: classify
  train: data/topics-ja/train.csv
  dev: data/topics-ja/dev.csv
  test: data/topics-ja/test.csv
conll2003:
  title: CoNLL-2003 entities
  task: ner
  train: data/conll2003/train.conll
  dev: data/conll2003/dev.conll
  test: data/conll2003/test.conll
  runs: 2
conll2003-30:
  title: CoNLL-2003 entities, 30 sentences
  task: ner
  train: data/conll2003/train.conll
  test: data/conll2003/test.conll
  train_rows: 30
  runs: 3
mit-restaurant:
  title: Restaurant entities, ten examples per label
  task: ner
  train: data/mit-restaurant/train-10shot.conll
  test: data/mit-restaurant/test.conll
stockmark:
  title: Japanese entities (Stockmark)
  task: ner
  train: data/stockmark/train.jsonl
  dev: data/stockmark/dev.jsonl
  test: data/stockmark/test.jsonl
tweets:
  title: The words that carry a tweet's sentiment
  task: qa
  train: data/tweets/train.csv
  dev: data/tweets/dev.csv
  test: data/tweets/test.csv
amazon-google:
  title: Amazon and Google product pairs
  task: match
  train: data/amazon-google/train.txt
  dev: data/amazon-google/dev.txt
  test: data/amazon-google/test.txt
