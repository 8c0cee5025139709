"""Keeps the names and numbers of other rows out of a prediction whose source lacks them.

Start with `facts.Facts`. `usage` learns it from the training rows, and `words.SourceText` says what a source supports.
An unsupported word is treated by its kind:

- A name, an address or an identifying number is deleted from neighbours. It is deleted from a prediction if another
  row has it, and otherwise only flagged.
- A rare word is deleted from neighbours. It may be an ordinary word, so a prediction is flagged only for a pair of
  such words that a training target has.
- An implied name (`U.K.` in a report from London), a derived number (a sum) and a link that targets supply are deleted
  from neighbours, but never from a prediction.
- House style, such as a signature, is always kept and never flagged.
"""
