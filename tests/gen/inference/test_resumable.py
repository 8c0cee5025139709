import gzip

import pytest

from gen.inference import resumable
from gen.inference.predictor import Predictor
from tests import toy

pytestmark = pytest.mark.slow

ROWS = [{"id": number, "source": row["source"]} for number, row in enumerate(toy.rows(14, seed=2))]


class Killed(BaseException):
    pass


@pytest.fixture
def generate(cli, run_folder, tmp_path, monkeypatch):
    """`killed` is the write that is cut in half: journal and output take turns."""
    monkeypatch.setattr("gen.datasets.input._MOST_ROWS", 4)
    monkeypatch.chdir(tmp_path)
    write = resumable._write_through

    def generate(output, *more, rows=ROWS, killed=None):
        file, writes = toy.write_jsonl(tmp_path / "in.jsonl", rows), iter(range(100))

        def failing(path, mode, data):
            is_last = next(writes) == killed
            write(path, mode, data[: len(data) // 2] if is_last else data)
            if is_last:
                raise Killed

        monkeypatch.setattr(resumable, "_write_through", failing)
        try:
            return cli("generate", "--run", run_folder, "--input", file, "--output", output, *more)
        except Killed:
            return None

    return generate


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv.gz"])
@pytest.mark.parametrize("killed", [0, 1, 2, 3, 7])
def test_a_kill_at_any_write_loses_and_doubles_no_row(generate, tmp_path, name, killed):
    generate(f"whole/{name}")
    assert generate(name, killed=killed) is None
    assert generate(name).status == 0
    unpacked = gzip.decompress if name.endswith(".gz") else bytes
    assert unpacked((tmp_path / name).read_bytes()) == unpacked((tmp_path / "whole" / name).read_bytes())
    assert not list(tmp_path.glob(".*"))


def test_written_rows_are_not_predicted_again(generate, monkeypatch):
    generate("out.jsonl", killed=4)
    outcomes, sizes = Predictor.outcomes, []
    monkeypatch.setattr(
        Predictor, "outcomes", lambda self, items, job: sizes.append(len(items)) or outcomes(self, items, job)
    )
    assert "Going on after the 8 rows" in generate("out.jsonl").err
    assert sum(sizes) == 6


@pytest.mark.parametrize(
    ("more", "rows", "edit", "message"),
    [
        (["decoding.num_beams=2"], ROWS, bytes, "other settings"),
        (["--explain"], ROWS, bytes, "other settings"),
        ([], ROWS[1:], bytes, "first 8 rows"),
        ([], ROWS[:3], bytes, "first 8 rows"),
        ([], ROWS, lambda data: data.replace(b"0", b"9"), "has been changed"),
        ([], ROWS, lambda data: data + b"mine", "has been changed"),
        ([], ROWS, lambda data: b"mine", "has been changed"),
    ],
)
def test_anything_else_is_refused_and_left_alone(generate, tmp_path, more, rows, edit, message):
    generate(output := tmp_path / "out.jsonl", killed=4)
    output.write_bytes(before := edit(output.read_bytes()))
    assert message in generate(output, *more, rows=rows).error
    assert output.read_bytes() == before
    assert generate(output, *more, "--overwrite", rows=rows).status == 0
    assert [row["id"] for row in toy.read_jsonl(output)] == [row["id"] for row in rows]
