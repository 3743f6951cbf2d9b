"""Adds a tagger to a copy of the package, as docs/architecture.md describes, and runs the commands with it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from support import QUICK_FLAGS, ROOT

TAGGER_FILE = """
import numpy as np

from qtag.model.taggers.base import FloatRange, State, Tagger


def count_words(batch, context):
    words = context.vocabulary.encode_batch(batch)  # a row for each title, and one for each description
    counts = np.zeros((len(batch), len(context.vocabulary)), np.float32)
    np.add.at(counts, (words.row_indices // 2, words.values), 1)
    return counts


class WordVotes(Tagger):
    @classmethod
    def fit(cls, dataset, runner, fit_context):
        context = dataset.context
        votes = np.zeros((context.trained_tag_count, len(context.vocabulary)), np.float32)
        for shard in dataset.list_shards():
            examples = dataset.read_shard(shard)
            np.add.at(votes, examples.labels.values, count_words(examples.batch, context)[examples.labels.row_indices])
        return State({}, {"votes": votes / (votes.sum(0) + fit_context.settings.lda.eta)})

    def scores(self, batch):
        return count_words(batch, self.context) @ self.state.arrays["votes"].T

    @classmethod
    def get_search_space(cls, settings):
        return {"lda.eta": FloatRange(0.01, 100, log=True)}
"""
REGISTRY_LINE = '    "word-votes": "word_votes.WordVotes",\n'
# One process for all the commands, so that Spark starts once.
DRIVER = "import json, sys; from qtag.jobs.cli import main; sys.exit(any(map(main, json.loads(sys.argv[1]))))"


def test_one_file_and_one_registry_line_work_in_every_command(live_job, tmp_path):
    package = tmp_path / "packages" / "qtag"
    for name in ("jobs", "model", "schemas"):
        shutil.copytree(ROOT / name, package / name)
    (package / "__init__.py").touch()  # a regular package, which takes precedence over the editable install
    (package / "model/taggers/word_votes.py").write_text(TAGGER_FILE)
    registry = package / "model/taggers/__init__.py"
    registry.write_text(registry.read_text().replace("TAGGERS = {\n", "TAGGERS = {\n" + REGISTRY_LINE))
    commands = [
        ["train", "--model=word-votes"],
        ["tune", "--model=word-votes", "--trials=3"],
        ["compare", "--models=word-votes"],
        ["evaluate"],
        ["promote", "--force"],
        ["report"],
        ["suggest", "Which camera should I choose?", "--explain"],
    ]
    arguments = [[*command, "--json", "--store", live_job.store.uri, *QUICK_FLAGS] for command in commands]
    process = subprocess.run(
        [sys.executable, "-c", DRIVER, json.dumps(arguments)],
        env={**os.environ, "PYTHONPATH": str(package.parent)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert process.returncode == 0, process.stderr[-3000:]
    trained, tuned, compared, evaluated, _, reported, suggested = map(json.loads, process.stdout.splitlines())
    baseline, measured = compared["tables"]["Models"]
    assert trained["model"] == evaluated["model"] == measured["Model"] == "word-votes"
    assert tuned["trials"] == 3 and tuned["f_rank"] >= trained["validation"]["f_rank"]
    assert abs(evaluated["f_rank"] - measured["F_rank"]) < 1e-5 and measured["F_rank"] > baseline["F_rank"]
    assert f"Live model: word-votes {trained['model_version']}" in Path(reported["report"]).read_text()
    assert "camera" in " ".join(next(tag for tag in suggested if tag["tag_id"] == "t1")["why"]["phrases"])
