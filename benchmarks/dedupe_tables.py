"""Measures the scores and the speed of `gen dedupe`.

  python benchmarks/dedupe_tables.py tables DATA             public tables with no run, beside TF-IDF and Splink
  python benchmarks/dedupe_tables.py neighbours DATA         tables that have near neighbours, but no duplicates
  python benchmarks/dedupe_tables.py scale PEOPLE ROWS ...   made-up people, whose fields are drawn from Febrl's table
  python benchmarks/dedupe_tables.py awkward PEOPLE ROWS     the same, with very common values
  python benchmarks/dedupe_tables.py names RUN PAIRS ...     the names of some JSONL pairs, with a run

Splink is left out unless it is installed. `names` is scored on the pairs of its first file.
"""

import csv
import json
import runpy
import string
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from internals import cluster_scores, command, link_scores
from measuring import ROOT, Line, in_fresh_process, peak_gigabytes, run_named, timed
from scipy.sparse.csgraph import connected_components
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import precision_score, recall_score

import gen

LINKED = {
    "tables-abt-buy": ("abt.csv", "buy.csv", "matches.csv"),
    "tables-amazon-google": ("amazon.csv.gz", "google.csv.gz", "matches.csv.gz"),
}
FIRMS = ("filers.csv", "register.csv", "matches.csv")
FIRM_FIELDS = {"by address alone": ("所在地", "本店所在地"), "readings against names": ("ヨミ", "法人名")}
# Splink compares all pairs that agree in one of these. In a large table, a single name is shared by too many.
BLOCKS = [("given_name",), ("surname",), ("date_of_birth",), ("soc_sec_id",), ("postcode",)]
NARROW_BLOCKS = [("given_name", "surname"), ("date_of_birth", "state"), ("soc_sec_id",), ("postcode", "address_1")]
UNSEEN_SEED = 7  # no test uses it
NAMES = 10_000


def read(path: Path) -> Any:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def by_gen(inputs: list[str], column: str, is_match: Callable[[int, int], bool]) -> tuple[float, list[str], list[str]]:
    """Return the time, a column of the output, and that column after the truth has labelled one round of `--pairs`."""
    with TemporaryDirectory() as folder:
        output = Path(folder, "out.csv")
        pairs = Path(folder, "pairs.csv")

        def run(option: str) -> list[str]:
            command("dedupe", *inputs, f"--output={output}", "--overwrite", option)
            return list(read(output)[column])

        seconds, found = timed(run, f"--pairs={pairs}")
        asked = read(pairs)
        asked["label"] = list(map(is_match, map(int, asked["left_row"]), map(int, asked["right_row"])))
        asked.to_csv(pairs, index=False)
        return seconds, found, run(f"--labels={pairs}")


def cosines(*tables: Any) -> np.ndarray:
    """Return the TF-IDF cosine of each row of the first table with each row of the last."""
    texts = [table.drop(columns="id").agg(" ".join, axis=1) for table in tables]
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True).fit(pd.concat(texts))
    return np.asarray((vectorizer.transform(texts[0]) @ vectorizer.transform(texts[-1]).T).toarray())


def mutual_best(left: Any, right: Any) -> list[str]:
    """Link each left row to its nearest right row, if it is also that row's nearest."""
    similarity = cosines(left, right)
    back = similarity.argmax(axis=0)
    return [right["id"][other] if back[other] == row else "" for row, other in enumerate(similarity.argmax(axis=1))]


def by_splink(people: Any, blocks: Sequence[Sequence[str]] = BLOCKS) -> list[Any]:
    """Cluster as Splink's manual does for such data: with a comparison for each field."""
    from splink import DuckDBAPI, Linker, SettingsCreator, block_on
    from splink import comparison_library as compare

    names = [compare.NameComparison(name) for name in ("given_name", "surname")]
    spelled = ("date_of_birth", "soc_sec_id", "postcode", "address_1", "address_2", "suburb")
    exact = [compare.ExactMatch(name).configure(term_frequency_adjustments=True) for name in ("street_number", "state")]
    settings = SettingsCreator(
        link_type="dedupe_only",
        unique_id_column_name="id",
        comparisons=[*names, *(compare.DamerauLevenshteinAtThresholds(name, [1, 2]) for name in spelled), *exact],
        blocking_rules_to_generate_predictions=[block_on(*names) for names in blocks],
    )
    linker = Linker(DuckDBAPI().register(people.replace("", None)), settings)
    linker.training.estimate_probability_two_random_records_match([block_on("soc_sec_id")], recall=0.8)
    linker.training.estimate_u_using_random_sampling(max_pairs=1e6, seed=0)
    for block in (blocks[-3], blocks[-1]):
        linker.training.estimate_parameters_using_expectation_maximisation(block_on(*block))
    found = linker.clustering.cluster_pairwise_predictions_at_threshold(linker.inference.predict(), 0.5)
    clusters = {row["id"]: row["cluster_id"] for row in found.as_record_list()}
    return [clusters[person] for person in people["id"]]


def duplicates(table: Path) -> Line:
    folder = table.parent
    people = read(table)
    true = list(read(folder / "clusters.csv")["cluster"])
    seconds, found, labelled = by_gen([f"--input={table}"], "cluster", lambda a, b: true[a] == true[b])

    def f1(clusters: Any) -> float:
        return float(cluster_scores(true, clusters)["f1"])

    similarity = cosines(people)
    tfidf = max(f1(connected_components(similarity > threshold)[1]) for threshold in np.arange(0.3, 0.8, 0.05))
    against = f"TF-IDF at its best threshold {tfidf:.1f}"
    if find_spec("splink") and "soc_sec_id" in people:
        splink_seconds, splink = timed(by_splink, people)
        against += f"; Splink {f1(splink):.1f}, in {splink_seconds / seconds:.1f} × the time"
    return Line(f"{folder.name}, pairwise F1", against, f"{f1(found):.1f}; with labels {f1(labelled):.1f}")


def true_links(left: Any, matches: Any) -> list[set[str]]:
    """Return the ids that each left row matches."""
    matches_of = matches.groupby(matches.columns[0])[matches.columns[1]].agg(set)
    return [matches_of.get(key, set()) for key in left["id"]]


def links(folder: Path, files: Sequence[str]) -> Line:
    left, right, matches = (read(folder / name) for name in files)
    true = true_links(left, matches)
    inputs = [f"--input={folder / files[0]}", f"--against={folder / files[1]}"]
    _, found, labelled = by_gen(inputs, "link", lambda a, b: right["id"][b] in true[a])

    def f1(linked: list[str]) -> str:
        return f"{link_scores(true, linked)['f1']:.1f}"

    by_names = mutual_best(left.iloc[:, :2], right.iloc[:, :2])
    against = f"TF-IDF with mutual best matches {f1(mutual_best(left, right))}; on the names alone {f1(by_names)}"
    return Line(f"{folder.name}, F1 of the links", against, f"{f1(found)}; with labels {f1(labelled)}")


def firms(folder: Path) -> Iterator[Line]:
    """Link Japanese companies by one column. Many share an address, so a link is also scored by its value alone."""
    left, right, matches = (read(folder / name) for name in FIRMS)
    true = true_links(left, matches)
    for name, (ours, theirs) in FIRM_FIELDS.items():
        value_of = dict(zip(right["id"], right[theirs], strict=True))
        known = [row for row, ids in enumerate(true) if ids]

        def scores(linked: list[str], value_of: dict[str, str] = value_of, known: list[int] = known) -> str:
            values = [set(map(value_of.__getitem__, true[row])) for row in known]
            by_value = link_scores(values, [value_of.get(linked[row], "") for row in known])["f1"]
            return f"{link_scores(true, linked)['f1']:.1f}; by value, on the rows with a match, {by_value:.1f}"

        found = gen.dedupe(left, against=right, fields=f"{ours}={theirs}")["link"].fillna("")
        by_tfidf = mutual_best(left[["id", ours]], right[["id", theirs]])
        yield Line(f"{folder.name}, {name}, F1", f"TF-IDF {scores(by_tfidf)}", scores(list(found)))


def tables(data: str) -> Iterator[Line]:
    yield duplicates(Path(data, "febrl", "people.csv"))
    yield duplicates(Path(data, "patstat", "applicants.csv"))
    for name, files in LINKED.items():
        yield links(Path(data, name), files)
    yield from firms(Path(data, "tables-firms-ja"))


def neighbours(data: str) -> Iterator[Line]:
    """Count the rows that are merged in tables without duplicates. Most come from the generator of the tests."""
    made_up = runpy.run_path(str(ROOT / "tests" / "tables.py"))
    make = made_up["without_duplicates"]
    sources = {group.__name__: make(group, 600, UNSEEN_SEED) for group in made_up["GROUPS"]}
    sources |= {name: Path(data, name) for name in ("tables-abt-buy/abt.csv", "tables-firms-ja/register.csv")}
    for name, source in sources.items():
        rows = gen.dedupe(source)
        sizes = Counter(row["cluster"] for row in rows)
        merged = sum(size for size in sizes.values() if size > 1) / len(rows)
        for_review = sum(row["needs_review"] for row in rows) / len(rows)
        yield Line(f"{name}, {len(rows):,} rows", "", f"{merged:.1%} merged, {for_review:.0%} for review")
    people, true = made_up["with_duplicates"](make(made_up["household"], 832, UNSEEN_SEED), 150, UNSEEN_SEED)
    f1 = cluster_scores(true, [row["cluster"] for row in gen.dedupe(people)])["f1"]
    yield Line("832 people in households, and 150 duplicates", "", f"F1 {f1:.1f}")


class Person(NamedTuple):
    identity: int
    cells: list[str]


def made_up_people(sample: str, count: int) -> list[Person]:
    """Return people whose cells are drawn from a table's columns. A third are mistyped copies of earlier ones."""
    columns = read(Path(sample)).drop(columns="id").to_numpy().T.tolist()
    rng = Random(0)
    people: list[Person] = []

    def mistyped(cell: str) -> str:
        index = rng.randrange(len(cell) + 1)
        characters = string.digits if cell.isdecimal() else string.ascii_lowercase
        return "" if rng.random() < 0.15 else cell[:index] + rng.choice(characters) + cell[index + 1 :]

    for number in range(count):
        if people and rng.random() < 1 / 3:
            identity, cells = rng.choice(people)
            people.append(Person(identity, [mistyped(cell) if rng.random() < 0.2 else cell for cell in cells]))
        else:
            born = f"{rng.randint(1920, 2010)}{rng.randint(1, 12):02}{rng.randint(1, 28):02}"
            people.append(Person(number, [*map(rng.choice, columns[:-2]), born, f"{rng.randrange(10**7):07}"]))
    return people


def _dedupe(table: Path, output: Path) -> tuple[float, float]:
    seconds, _ = timed(command, "dedupe", f"--input={table}", f"--output={output}")
    return seconds, peak_gigabytes()


def _splink(table: Path, output: Path) -> tuple[float, float]:
    def cluster() -> None:
        people = read(table)
        people["cluster"] = by_splink(people.rename_axis("id").reset_index(), NARROW_BLOCKS)
        people.to_csv(output, index=False)

    seconds, _ = timed(cluster)
    return seconds, peak_gigabytes()


def measure_people(
    sample: str, people: Sequence[Person], method: Callable[[Path, Path], tuple[float, float]] = _dedupe
) -> tuple[float, str]:
    """Return the seconds that a method takes from file to file, and a description of its result."""
    with TemporaryDirectory() as folder:
        table = Path(folder, "people.csv")
        output = Path(folder, "clusters.csv")
        with table.open("w", encoding="utf-8", newline="") as file:
            header = read(Path(sample)).columns.drop("id")
            csv.writer(file).writerows([header, *(person.cells for person in people)])
        seconds, gigabytes = in_fresh_process(method, table, output)
        found = list(read(output)["cluster"])
    f1 = cluster_scores([person.identity for person in people], found)["b_cubed"]["f1"]
    return seconds, f"{seconds:.0f} s, {gigabytes:.2f} GB, B-cubed F1 {f1:.1f}"


def scale(sample: str, *sizes: str) -> Iterator[Line]:
    for size in map(int, sizes):
        people = made_up_people(sample, size)
        against = f"Splink {measure_people(sample, people, _splink)[1]}" if find_spec("splink") else ""
        yield Line(f"{size:,} people", against, measure_people(sample, people)[1])


def awkward(sample: str, size: str) -> Iterator[Line]:
    usual = made_up_people(sample, int(size))
    half = len(usual) // 2
    variants = {
        "half of them copies of one row": [usual[0]] * half + usual[:half],
        "half of them with one surname": [
            Person(identity, [given, surname if identity % 2 else "smith", *rest])
            for identity, (given, surname, *rest) in usual
        ],
    }
    usual_seconds, _ = measure_people(sample, usual)
    for name, people in variants.items():
        seconds, result = measure_people(sample, people)
        yield Line(f"{len(people):,} people, {name}", f"{seconds / usual_seconds:.1f} × the time of usual ones", result)


def _read_pairs(file: str) -> list[tuple[str, str, bool]]:
    rows = map(json.loads, Path(file).read_bytes().splitlines())
    return [(" ".join(row["left"].split()), " ".join(row["right"].split()), bool(row["label"])) for row in rows]


def names(run: str, *files: str) -> Iterator[Line]:
    scored = _read_pairs(files[0])
    every_name = list(dict.fromkeys(name for file in files for *pair, _ in _read_pairs(file) for name in pair))
    table = every_name[: max(NAMES, 2 * len(scored))]
    seconds, rows = timed(lambda: gen.dedupe(table, run=run))
    cluster = {name: row["cluster"] for name, row in zip(table, rows, strict=True)}
    gold = [label for *_, label in scored]
    found = [cluster[left] == cluster[right] for left, right, _ in scored]
    result = f"precision {100 * precision_score(gold, found):.1f}, recall {100 * recall_score(gold, found):.1f}"
    yield Line(f"{len(table):,} names", "", f"{result}, in {seconds:.0f} s")


def main(arguments: Sequence[str]) -> None:
    benchmarks: list[Callable[..., Iterator[Line]]] = [tables, neighbours, scale, awkward, names]
    run_named({benchmark.__name__: benchmark for benchmark in benchmarks}, arguments, __doc__)


if __name__ == "__main__":
    main(sys.argv[1:])
