"""Times every command and both Python entry points on one input, each in a new process, including start-up."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from common import QTAG_EXECUTABLE, create_parser, log_progress
from resource_usage import measure_usage

from qtag.model.runtime.formatting import format_table

PIPELINE_COMMANDS = ["ingest", "prepare", "train", "evaluate", "promote", "tag", "report"]
_SUGGEST_MANY_SCRIPT = """
import sys, pyarrow.parquet as pq, qtag.model
rows = pq.read_table(sys.argv[2], columns=["title", "description"]).to_pydict()
qtag.model.load(sys.argv[1]).suggest_many(list(zip(*rows.values())))
"""
_TAG_QUESTIONS_SCRIPT = """
import sys, pyspark.sql, qtag.jobs
rows = pyspark.sql.SparkSession.builder.getOrCreate().read.parquet(sys.argv[2])
qtag.jobs.tag_questions(rows, sys.argv[1]).write.format("noop").mode("append").save()
"""


def build_commands(input_directory: Path, store: Path, flags: list[str]) -> dict[str, list[Any]]:
    """Return each command line by its row name, in execution order."""
    questions_file = input_directory / "questions.parquet"
    commands: dict[str, list[Any]] = {name: [name] for name in PIPELINE_COMMANDS}
    commands["ingest"] += ["--questions", questions_file, "--tags", input_directory / "tags.parquet"]
    commands |= {
        "ingest, nothing new": commands["ingest"],
        "tag, nothing new": ["tag"],
        "suggest": ["suggest", "Immigrant workers and protein folding"],
        "suggest --explain": ["suggest", "Immigrant workers and protein folding", "--explain"],
        "graph": ["graph"],
        "models": ["models"],
        "train --model linear": ["train", "--model", "linear"],
        "promote, through the gate": ["promote"],
        "promote --force": ["promote", "--force"],
        "rollback": ["rollback"],
        "compare --models matching": ["compare", "--models", "matching"],
        "tune --model linear --trials 1": ["tune", "--model", "linear", "--trials", "1"],
        "upkeep": ["upkeep"],
    }
    return {name: [QTAG_EXECUTABLE, *arguments, "--store", store, *flags] for name, arguments in commands.items()} | {
        name: [sys.executable, "-c", script, store, questions_file]
        for name, script in (("load, suggest_many", _SUGGEST_MANY_SCRIPT), ("tag_questions", _TAG_QUESTIONS_SCRIPT))
    }


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("input", type=Path, help="a directory with questions.parquet and tags.parquet")
    parser.add_argument("--pipeline", action="store_true", help="only the steps of `qtag run`")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments, rows = parser.parse_args(), []
    store = arguments.work / f"commands-{arguments.input.name}"
    shutil.rmtree(store, ignore_errors=True)
    arguments.work.mkdir(parents=True, exist_ok=True)
    for name, command in build_commands(arguments.input, store, [f"--set={value}" for value in arguments.set]).items():
        if arguments.pipeline and name not in PIPELINE_COMMANDS:
            continue
        with open(f"{store}.log", "a") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
            rows.append({"command": name, **measure_usage(process.wait, process.pid)})
        assert process.returncode == 0, f"{name} exited with status {process.returncode}: see {store}.log"
        log_progress(rows[-1])
    print(format_table(rows))


if __name__ == "__main__":
    main()
