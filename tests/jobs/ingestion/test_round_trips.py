"""Random questions, written by common tools, are read back equal. Mutated files give rows or a QtagError."""

import csv
import json
import random
from contextlib import suppress

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from ingest_support import MISREAD, parse_content, parse_files

from qtag.jobs.ingestion.dates import parse_date
from qtag.jobs.ingestion.labels import split_labels
from qtag.schemas.errors import QtagError

SEED_COUNT = 12
COLUMNS = ["id", "title", "body", "tags"]
WORDS = [*"wok why is 面包 café 🙂 NULL 007 1.0 id title <b> &amp; C:\\dir __label__x #".split(), *"\"',;|\t\n\\", '""']
TAGS = ["c++", "c#", "cast iron", "baker's yeast", "知乎", ".net", "6502", "null", 'the "best"', "a\\b"]


def generate_questions(seed):
    generator = random.Random(seed)

    def generate_text():
        words = generator.choices(WORDS, k=generator.randint(2, 6))
        return generator.choice(["", " "]).join(words).strip() + generator.choice(["?", ' x"', " x\\", " x"])

    ids = generator.sample(range(1, 10**9), generator.randint(1, 6))
    rows = [
        [
            key,
            generate_text().strip(),
            generator.choice(["", generate_text().strip()]),
            generator.sample(TAGS, generator.randint(0, 3)),
        ]
        for key in ids
    ]
    rows[0][3] = generator.sample(TAGS, 2)  # without a separator in any cell, `cast iron` is ambiguous
    return rows


def format_labels(rows, format_cell="|".join):
    return [[*row[:3], format_cell(row[3])] for row in rows]


def build_frame(rows):
    return pd.DataFrame(rows, columns=COLUMNS).replace({"body": {"": None}})


def create_csv_writer(encoding="utf-8", format_cell="|".join, **dialect):
    def write_file(rows, path):
        with open(path, "w", encoding=encoding, newline="") as file:
            csv.writer(file, **dialect).writerows([COLUMNS, *format_labels(rows, format_cell)])

    return write_file


def create_duckdb_writer(options):
    def write_file(rows, path):
        table = pa.Table.from_pylist([dict(zip(COLUMNS, row, strict=True)) for row in rows])
        duckdb.register("questions", table)
        duckdb.execute(f"copy (from questions) to '{path}' ({options})")

    return write_file


def write_workbook(rows, path):
    workbook = openpyxl.Workbook()
    for row in [COLUMNS, *format_labels(rows, ";".join)]:
        workbook.active.append(row)
    workbook.save(path)


WRITERS = {
    "excel.csv": create_csv_writer("utf-8-sig"),
    "unix.csv": create_csv_writer(dialect="unix", format_cell=", ".join),
    "semicolon.csv": create_csv_writer(delimiter=";", format_cell=json.dumps),
    "pipe.csv": create_csv_writer(delimiter="|", format_cell=lambda tags: "".join(f"<{tag}>" for tag in tags)),
    "nonnumeric.csv": create_csv_writer(quoting=csv.QUOTE_NONNUMERIC, format_cell=lambda tags: repr(tuple(tags))),
    "backslashes.csv": create_csv_writer(quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\"),
    "utf16.txt": create_csv_writer("utf-16", dialect="excel-tab"),
    "pandas.csv": lambda rows, path: build_frame(rows).to_csv(path),
    "pandas_floats.tsv": lambda rows, path: (
        build_frame(rows).astype({"id": float}).to_csv(path, sep="\t", na_rep="NULL")
    ),
    "pandas_numpy.csv.zip": lambda rows, path: build_frame(format_labels(rows, np.array)).to_csv(path, index=False),
    "pandas_scalars.csv.tar.gz": lambda rows, path: build_frame(
        format_labels(rows, lambda tags: list(np.array(tags)))
    ).to_csv(path),
    "pandas.jsonl.xz": lambda rows, path: build_frame(rows).to_json(path, orient="records", lines=True),
    **{
        f"pandas_{orient}.json": lambda rows, path, orient=orient: build_frame(rows).to_json(path, orient=orient)
        for orient in ("records", "columns", "index", "split", "table")
    },
    "pandas.xlsx": lambda rows, path: build_frame(rows).to_excel(path),
    "duckdb.csv": create_duckdb_writer("format csv"),
    "duckdb.tsv.zst": create_duckdb_writer("format csv, delimiter '\t', nullstr '\\N'"),
    "duckdb.jsonl.gz": create_duckdb_writer("format json"),
    "duckdb.json": create_duckdb_writer("format json, array true"),
    "openpyxl.xlsx": write_workbook,
}


@pytest.mark.parametrize("name", WRITERS)
def test_round_trip(tmp_path, name):
    for seed in range(SEED_COUNT):
        rows, path = generate_questions(seed), tmp_path / f"{seed}_{name}"
        WRITERS[name](rows, path)
        parsed = parse_files(path)
        actual = [[int(row["question_id"]), row["title"], row["description"], row["tags"]] for row in parsed.rows]
        assert (actual, parsed.rejects) == (rows, []), f"seed {seed}"


def mutate_bytes(content, generator):
    fragments = [
        b'"',
        b"\n",
        b"\r",
        b"\t",
        b",",
        b"\0",
        b"\xff",
        b"{",
        b"[",
        b"]",
        b"<",
        b"null",
        b"{}",
        b"[]",
        b"\\",
        b"1",
    ]
    for _ in range(generator.randint(1, 4)):
        start = generator.randrange(len(content) + 1)
        end = start + generator.choice([0, 0, 1, 8, 40])
        content = content[:start] + generator.choice([*fragments, b"", content[start:end] * 2]) + content[end:]
    return content


def test_mutated_files_raise_only_qtag_errors(tmp_path):
    generator = random.Random(0)
    paths = sorted(path for path in MISREAD.rglob("*.*") if path.suffix != ".md" and path.stat().st_size < 800)
    parsed_count = 0
    for path in paths * SEED_COUNT:
        is_tags = path.stem.startswith(("tags", "synonyms", "vocab", "subjects", "labels"))
        with suppress(QtagError):
            parse_content(tmp_path / f"{'tags' * is_tags}-{path.name}", mutate_bytes(path.read_bytes(), generator))
            parsed_count += 1
    assert 0 < parsed_count < len(paths) * SEED_COUNT


def test_mutated_cells_raise_only_qtag_errors():
    generator = random.Random(0)
    cells = [b"[{'id': 1, 'name': 'a'}]", b'[np.str_(\'a\'), "b\\""]', b"{a,b}", b"2025/06/10 09:00:00 UTC+5:30"]
    for cell in cells * 20 * SEED_COUNT:
        text = mutate_bytes(cell, generator).decode(errors="replace")
        assert (time := parse_date(text, False)) is None or time.utcoffset().total_seconds() == 0
        with suppress(QtagError):
            assert all(label and isinstance(label, str) for label in split_labels(text, "list"))
