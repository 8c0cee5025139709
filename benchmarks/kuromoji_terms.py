"""How near the Japanese analyzer's terms are to those of Lucene's kuromoji analyzer.

python benchmarks/kuromoji_terms.py data/kuromoji/terms.jsonl.gz
"""

import sys
from collections import Counter
from pathlib import Path

from gen.io.json_files import read_json
from gen.io.records import BadRows, DataFile
from retrieval.analyzers import analyzer_for

SHOWN = 15


def main(file: str) -> None:
    analyze = analyzer_for("ja")
    shared, extra, missed = Counter[str](), Counter[str](), Counter[str]()
    for record in BadRows().without(read_json(DataFile(Path(file)))):
        ours, theirs = Counter(analyze(record.fields["text"])), Counter(record.fields["terms"])
        shared.update(ours & theirs)
        extra.update(ours - theirs)
        missed.update(theirs - ours)
    print(f"term F1 {2 * shared.total() / (2 * shared.total() + extra.total() + missed.total()):.4f}")
    for name, terms in (("only ours", extra), ("only kuromoji's", missed)):
        print(f"{name}: {terms.total():,}, most often", *(f"{term} ({n})" for term, n in terms.most_common(SHOWN)))


if __name__ == "__main__":
    main(*sys.argv[1:])
