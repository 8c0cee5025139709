"""Lists the formats that every task reads, and detects the format of a file."""

from collections.abc import Mapping
from functools import partial
from itertools import chain

from gen.errors import GenError
from gen.io.csv_files import is_own_table, read_csv
from gen.io.json_files import read_json
from gen.io.parquet import read_parquet
from gen.io.records import DataFile, Format, ending
from gen.io.workbooks import read_workbook
from gen.utils.inputs import register_input

FORMATS = {
    "jsonl": Format(read_json, (".jsonl", ".ndjson")),
    "json": Format(read_json),
    "csv": Format(read_csv, (".csv",)),
    "tsv": Format(read_csv, (), (".tsv", ".tab")),
    "plain-tsv": Format(partial(read_csv, separators="\t", quoted=False)),
    "parquet": Format(read_parquet, (".parquet", ".pq")),
    "xlsx": Format(read_workbook, (".xlsx", ".xlsm")),
}
NOT_READ = (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".bz2", ".xz", ".zst")


def format_of(source: DataFile, formats: Mapping[str, Format] = FORMATS, setting: str | None = None) -> Format:
    """Return the format that the file's ending names, or else that of the setting, or else the likeliest."""
    register_input(source.path)  # a pipe is opened only after the model has loaded, which is late for a refusal
    if (suffix := ending(source.path)) in NOT_READ:
        raise GenError(f"{source.path}: {suffix} files are not read. Save it as .xlsx, .csv or .jsonl, or use gzip.")
    if is_own_table(source.path):
        return FORMATS["csv"]
    named = [name for name, format in formats.items() if suffix in format.endings]
    recognised = (name for name, format in formats.items() if format.recognises and format.recognises(source))
    likely = [name for name, format in formats.items() if suffix in format.likely_endings]
    return formats[next(filter(None, chain(named, [setting], recognised, likely)), "jsonl")]
