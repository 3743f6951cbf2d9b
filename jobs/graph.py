"""`qtag graph`: prints the tag graph's statistics, or induces a graph for a flat site."""

from argparse import ArgumentParser
from dataclasses import dataclass, field
from typing import Any

from qtag.jobs.console.command import Command
from qtag.jobs.runtime.result import INLINE, Result
from qtag.schemas.errors import QtagError
lazy from qtag.jobs.experiments.datasets import compute_label_statistics
lazy from qtag.jobs.ingestion.edge_list import format_edge_list
lazy from qtag.jobs.ingestion.tag_files import read_catalogue_file
lazy from qtag.jobs.runtime.context import JobContext
lazy from qtag.jobs.spark.labels import apply_ground_truth
lazy from qtag.jobs.spark.splits import select_labelled
lazy from qtag.model.analysis.induction import induce_edges
lazy from qtag.model.runtime import files


@dataclass(frozen=True)
class GraphResult(Result):
    statistics: dict[str, Any] = field(metadata=INLINE)
    labelled_questions: int
    labels: int
    completed_labels: int


@dataclass(frozen=True)
class InductionResult(Result):
    edges: int
    tags_with_parents: int
    file: str


def describe_graph(job: JobContext) -> GraphResult:
    catalogue = job.tables.read_catalogue()
    labelled = select_labelled(
        apply_ground_truth(job.tables.read_questions().rows, job.tables, catalogue), job.settings.dataset
    )
    counts = compute_label_statistics(labelled, catalogue)
    return GraphResult(
        catalogue.compute_statistics(), counts.labelled_questions, counts.labels, counts.completed_labels
    )


def induce_graph(job: JobContext, output_file: str, borrowed_tags_file: str | None = None) -> InductionResult:
    """Write inferred parents as a tags file, to edit and then ingest."""
    if files.exists(output_file):
        raise QtagError(f"{output_file} exists, and may hold your edits. Remove it, or pass --induce another name.")
    dataset = job.store.open_latest_dataset()
    borrowed = read_catalogue_file(job.spark, borrowed_tags_file) if borrowed_tags_file else None
    edges = induce_edges(dataset, job.create_runner(), borrowed)
    files.write_bytes(output_file, format_edge_list(edges, dataset.context.catalogue))
    return InductionResult(len(edges), len({edge.child for edge in edges}), output_file)


def _run_command(job: JobContext, induce: str | None, borrow: str | None) -> Result:
    job.store.check_exists()
    if borrow and not induce:
        raise QtagError("--borrow requires --induce OUT.csv.")
    return induce_graph(job, induce, borrow) if induce else describe_graph(job)


def _add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--induce", metavar="OUT.csv", help="infer parents from the dataset, and write them as a tags file")
    add("--borrow", metavar="F", help="with --induce: another site's tags, whose edges are matched by name")


COMMAND = Command("graph", "show the tag graph's figures", _run_command, _add_arguments, "--induce parents.csv")

if __name__ == "__main__":
    COMMAND.run_as_script()
