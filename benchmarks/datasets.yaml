# The data sets of `make results`, in the order of the tables. docs/data.md says where their files come from.
#   minutes      the budget of each training, if it is not 10. With 3 or less, a score is the mean of three seeds
#   metric       the score, if it is not the task's main one
#   last_rows    in place of a test file: test on this many rows at the end of train, and train on the others
#   train_rows   train on a random sample of this many rows
#   whole_test   score all test rows, because a sample would hold too few of the rare labels
#   baselines    the methods to compare with, if they are not the task's usual ones
#   baseline_models  a checkpoint in place of a baseline's usual one, so that it starts from the same one as gen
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
  minutes: 2
  baseline_models:
    frozen-encoder: sentence-transformers/all-mpnet-base-v2
    setfit: sentence-transformers/all-mpnet-base-v2
banking77:
  title: Banking77 intents
  task: classify
  train: data/banking77/train.csv
  dev: data/banking77/dev.csv
  test: data/banking77/test.csv
  minutes: 3
topics-ja:
  title: Japanese topics (SIB-200)
  task: classify
  train: data/topics-ja/train.csv
  dev: data/topics-ja/dev.csv
  test: data/topics-ja/test.csv
  minutes: 2
goemotions:
  title: Emotions, several for each text (GoEmotions)
  task: classify
  train: data/goemotions/train.jsonl.gz
  dev: data/goemotions/dev.jsonl
  test: data/goemotions/test.jsonl
  metric: macro_f1
  whole_test: true
  baselines: [ngram-svm, frozen-encoder]
chabsa:
  title: Japanese opinions, several or none for each text (chABSA)
  task: classify
  train: data/chabsa/train.jsonl
  dev: data/chabsa/dev.jsonl
  test: data/chabsa/test.jsonl
  minutes: 5
  baselines: [ngram-svm, frozen-encoder]
jsick:
  title: Japanese sentence pairs (JSICK)
  task: classify
  train: data/jsick/train.jsonl
  dev: data/jsick/dev.jsonl
  test: data/jsick/test.jsonl
  whole_test: true
  baselines: [classification-head]
conll2003-short:
  title: CoNLL-2003 entities, in 2.5 minutes
  task: ner
  train: data/conll2003/train.conll
  dev: data/conll2003/dev.conll
  test: data/conll2003/test.conll
  minutes: 2.5
mit-restaurant:
  title: Restaurant entities, ten examples per label
  task: ner
  train: data/mit-restaurant/train-10shot.conll
  test: data/mit-restaurant/test.conll
  minutes: 3
stockmark:
  title: Japanese entities (Stockmark)
  task: ner
  train: data/stockmark/train.jsonl
  dev: data/stockmark/dev.jsonl
  test: data/stockmark/test.jsonl
  minutes: 5
xquad:
  title: English XQuAD questions, 300 to learn from
  task: qa
  train: data/xquad/en.json
  last_rows: 314  # 14 articles
  train_rows: 300
  minutes: 5
  baselines: [squad-untrained, squad-fine-tuned]
subjqa:
  title: Questions on product reviews (SubjQA)
  task: qa
  train: data/subjqa/train.jsonl.gz
  dev: data/subjqa/dev.jsonl.gz
  test: data/subjqa/test.jsonl.gz
  minutes: 5
  baselines: [squad-untrained, squad-fine-tuned]
  baseline_models:
    squad-fine-tuned: deepset/tinyroberta-squad2
jsquad:
  title: Japanese questions (JSQuAD)
  task: qa
  train: data/jsquad/valid.json
  last_rows: 401  # 12 articles
tweets:
  title: The words that carry a tweet's sentiment
  task: qa
  train: data/tweets/train.csv
  dev: data/tweets/dev.csv
  test: data/tweets/test.csv
  metric: jaccard
  baselines: [squad-untrained, squad-fine-tuned]
  baseline_models:
    squad-fine-tuned: deepset/tinyroberta-squad2
bookings:
  title: Five fields of restaurant bookings
  task: extract
  train: data/bookings/train.csv
  dev: data/bookings/dev.csv
  test: data/bookings/test.csv
  minutes: 5
bookings-200:
  title: Five fields of restaurant bookings, 200 rows
  task: extract
  train: data/bookings/train-200.csv
  test: data/bookings/test.csv
  minutes: 2
receipts:
  title: Four fields of scanned receipts (SROIE)
  task: extract
  train: data/receipts/train.jsonl
  dev: data/receipts/dev.jsonl
  test: data/receipts/test.jsonl
amazon-google:
  title: Amazon and Google product pairs
  task: match
  train: data/amazon-google/train.txt
  dev: data/amazon-google/dev.txt
  test: data/amazon-google/test.txt
  minutes: 5
  baseline_models:
    cross-encoder: cross-encoder/ms-marco-MiniLM-L6-v2
