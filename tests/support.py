"""A small synthetic site, and helpers that train on it and run the command line."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from qtag.model.analysis.comparison import LabelledQuestions
from qtag.model.runtime.runner import Runner
from qtag.model.synthetic.site import SyntheticSite
from qtag.model.taxonomy.catalogue import Catalogue
from qtag.model.training import train_model
from qtag.schemas.settings import Settings

ROOT = Path(__file__).resolve().parents[1]
BIN = Path(sys.executable).parent
DATA = ROOT.parent / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data is absent")

QUICK_VALUES = {
    "vectors.width": 32,
    "vectors.tokens": 200_000,
    "train.epochs": 3,
    "network.filters": 16,
    "network.hidden": 32,
    "blend.held_out_questions": 400,
}
QUICK_SETTINGS = Settings().with_overrides(QUICK_VALUES)
QUICK_FLAGS = [f"--set={key}={value}" for key, value in QUICK_VALUES.items()]
MARKUP = "<script>window.hacked=1</script>"


@dataclass
class Site:
    questions: pa.Table
    catalogue: Catalogue

    def get_split(self, name):
        rows = self.questions.filter(pc.field("split") == name)
        labels = self.catalogue.resolve_labels(rows["tag_ids"])
        return LabelledQuestions(rows["title"].to_pylist(), rows["description"].to_pylist(), labels)

    def write_files(self, directory):
        pq.write_table(self.questions, directory / "questions.parquet")
        pq.write_table(self.catalogue.to_table(), directory / "tags.parquet")
        return str(directory / "questions.parquet"), str(directory / "tags.parquet")


def generate_site(questions, tags):
    generator = SyntheticSite(tags, "mixed", seed=1)
    rows = generator.generate_block(0, questions).to_pylist()
    for index, row in enumerate(rows):
        row["split"] = {0: "test", 1: "test", 2: "validation"}.get(index % 10, "train")
        row["title"] = MARKUP + row["title"] if index % 20 == 0 else row["title"]
    first, *others = generator.build_catalogue().tags
    with_markup = replace(first, name=MARKUP, aliases=[first.name, *first.aliases])
    return Site(pa.Table.from_pylist(rows), Catalogue(sorted([with_markup, *others], key=lambda tag: tag.tag_id)))


def train_test_model(dataset, directory, model, runner=None, **values):
    overrides = {"train.model": model, **{key.replace("__", "."): value for key, value in values.items()}}
    return train_model(dataset, runner or Runner(), QUICK_SETTINGS.with_overrides(overrides), str(directory))


def run_qtag(*arguments, **options):
    return subprocess.run([BIN / "qtag", *map(str, arguments)], capture_output=True, text=True, timeout=900, **options)


def run_qtag_json(*arguments, **options):
    process = run_qtag(*arguments, "--json", **options)
    assert process.returncode == 0, process.stderr[-3000:]
    return json.loads(process.stdout)


def get_error_message(process):
    """Assert that the command refused its input with one message, and return that message."""
    assert process.returncode == 2, process.stderr[-3000:]
    assert "Traceback" not in process.stderr and not process.stdout
    return process.stderr.splitlines()[-1]


def write_jsonl(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def read_export(store, table):
    exports = Path(store) / "exports"
    return pq.read_table(exports / (exports / "LATEST").read_text() / table).to_pandas()


def wait_until(process, condition):
    deadline = time.monotonic() + 600
    while not (value := condition()):
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.02)
    return value
