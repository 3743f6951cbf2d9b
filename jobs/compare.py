"""`qtag compare`: trains models side by side on one dataset. Finished runs are stored, so it resumes."""

from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from qtag.jobs.console.arguments import parse_positive_integer
from qtag.jobs.console.command import Command
from qtag.jobs.runtime.result import Result
from qtag.jobs.runtime.writer import Lease, Writer
from qtag.model.runtime.formatting import format_table
from qtag.schemas.errors import NoTestQuestionsError
lazy from qtag.jobs.experiments.held_out import collect_test_questions
lazy from qtag.jobs.experiments.trials import fit_trial
lazy from qtag.jobs.runtime.context import JobContext
lazy from qtag.jobs.storage.integrity import read_optional_json
lazy from qtag.model.analysis import comparison
lazy from qtag.model.runtime import files
lazy from qtag.model.runtime.progress import log
lazy from qtag.schemas.manifest import compute_digest

_MAX_QUESTIONS = 20_000


@dataclass(frozen=True)
class CompareResult(Result):
    questions: int
    seeds: int
    tables: dict[str, list[dict[str, Any]]]

    def to_record(self) -> Any:
        tables = {title: rows for title, rows in self.tables.items() if title != comparison.CASES_TITLE}
        return self.to_json() | {"tables": tables}

    def format_text(self) -> str:
        return "\n\n".join(f"## {title}\n\n{format_table(rows)}" for title, rows in self.tables.items())


@Writer("compare", Lease.TRAINING)
def compare(job: JobContext, models: Sequence[str] = (), sweep: Sequence[str] = (), seeds: int = 1) -> CompareResult:
    """Train and measure each model with each seed. No model is kept."""
    experiments = comparison.build_experiments(
        models or (["profit"] if sweep else ["linear", "profit", "blend"]), sweep
    )
    plan = [
        (experiment.name, job.settings.with_overrides(experiment.settings | {"seed": job.settings.seed + offset}))
        for experiment, offset in product(experiments, range(seeds))
    ]
    dataset = job.store.open_latest_dataset()
    test = collect_test_questions(job, dataset, _MAX_QUESTIONS)
    if not test.titles:
        raise NoTestQuestionsError("There is no labelled test question to compare on. Ingest more labelled questions.")
    data_digest = compute_digest(
        [dataset.manifest.version, test.titles, test.descriptions, test.labels.values.tolist()]
    )
    runs = {comparison.MOST_FREQUENT: [comparison.measure_frequency_baseline(dataset.context, test)]}
    for number, (name, settings) in enumerate(plan, 1):
        run_file = job.store.get_comparison_run_file(compute_digest([data_digest, settings.dump_without_secrets()]))
        if not (run := read_optional_json(run_file)):
            run = comparison.measure_model(fit_trial(job, settings, job.create_runner()), test)
            files.write_json(run_file, run)
        log.info("Run %d of %d, %s: F_rank %.3f", number, len(plan), name, run["f_rank"])
        runs.setdefault(name, []).append(run)
    result = CompareResult(len(test.titles), seeds, comparison.build_tables(runs, test, dataset.context))
    files.write_json(job.store.latest_comparison_file, result.to_record())
    return result


def _parse_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--models", type=_parse_names, default=[], metavar="A,B", help="models and variants, or `paper` for all")
    add("--sweep", action="append", default=[], metavar="KEY=V1,V2", help="a setting to vary; repeats")
    add("--seeds", type=parse_positive_integer, default=1, metavar="N")


COMMAND = Command(
    "compare",
    "train models side by side, and print the tables",
    compare,
    _add_arguments,
    "--models linear,profit --seeds 3",
)

if __name__ == "__main__":
    COMMAND.run_as_script()
