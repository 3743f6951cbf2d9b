"""`qtag promote`: makes a model live, if the gate shows it to be no worse than the live one, within a margin."""

import datetime
from argparse import ArgumentParser
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from qtag.jobs.console.arguments import parse_iso_date
from qtag.jobs.console.command import Command
from qtag.jobs.runtime.result import INLINE, Result, format_copies
from qtag.jobs.runtime.writer import Lease, Writer
from qtag.schemas.errors import NoTestQuestionsError
lazy from qtag.jobs.experiments.gate import compare_with_live
lazy from qtag.jobs.runtime.context import JobContext
lazy from qtag.jobs.storage.registry import VerifiedRelease
lazy from qtag.model.evaluation.gate import decide_promotion
lazy from qtag.model.runtime import files
lazy from qtag.schemas.settings import ScoringSettings

if TYPE_CHECKING:  # a dataclass evaluates its annotations, which would resolve a lazy import
    from qtag.model.evaluation.gate import GateComparison


@dataclass(frozen=True)
class PromoteResult(Result):
    candidate: str
    previous: str | None
    promoted: bool
    reason: str
    comparison: GateComparison | None = field(default=None, metadata=INLINE)
    copies: int = 0
    awaiting_approval: bool = False

    def format_text(self) -> str:
        verdict = "Promoted" if self.promoted else "Held" if self.awaiting_approval else "Refused"
        lines = [f"{verdict} {self.candidate}: {self.reason}."]
        if comparison := self.comparison:
            low, high = comparison.difference_interval
            lines += [
                f"F_rank {comparison.candidate_f_rank:.3f} against {comparison.live_f_rank:.3f} on "
                f"{comparison.questions:,} held-out questions; the difference lies between {low:+.3f} and {high:+.3f} (95%).",
                f"The accepted tags differ on {comparison.changed_share:.0%} of them.",
            ]
            lines += [
                f"Recall@5 of {tag.tag_name} falls from {tag.live_recall:.2f} to {tag.candidate_recall:.2f} "
                f"({tag.labels:,} labels)."
                for tag in comparison.losing_tags
            ]
        return "\n".join(lines) + format_copies(self.copies, "test")


def _run_gate(job: JobContext, candidate: VerifiedRelease, live_version: str | None) -> PromoteResult:
    registry, version = job.registry, candidate.release.model_version
    build_verdict = partial(PromoteResult, version, live_version)
    if candidate.predictor.threshold is None:
        return build_verdict(False, candidate.predictor.describe_unmet_target())
    if not live_version:
        return build_verdict(True, "the first model")
    if registry.is_barred(version):
        return build_verdict(False, "barred by a rollback; --force promotes it anyway")
    if not registry.is_intact(live_version):
        return build_verdict(True, "the live model is damaged")
    live = registry.build_release(live_version, candidate.catalogue, ScoringSettings())
    try:
        comparison, copy_count = compare_with_live(job, candidate, live)
    except NoTestQuestionsError as error:
        return build_verdict(False, f"cannot be compared with the live model. {error} --force promotes it anyway")
    return build_verdict(*decide_promotion(comparison, job.settings.gate.margin), comparison, copy_count)


@Writer("promote", Lease.RELEASE)
def promote(
    job: JobContext,
    model_version: str | None = None,
    force: bool = False,
    date: datetime.date | None = None,
    approve: bool = False,
) -> PromoteResult:
    """A refusal is a result, not an error. With a `date`, the result is also written to `gate/`, for Airflow."""
    registry = job.registry
    if force:
        registry.recover()
    version, live_version = registry.resolve_version(model_version), registry.get_live_version()
    candidate = registry.build_release(version, job.tables.read_catalogue(), job.settings.scoring)
    if version == live_version:
        result = PromoteResult(version, live_version, True, "already live")
    elif force:
        result = PromoteResult(version, live_version, True, "forced" if live_version else "the first model")
    else:
        result = _run_gate(job, candidate, live_version)
        if result.promoted and live_version and job.settings.gate.require_approval and not approve:
            reason = f"{result.reason}, and awaiting approval by `qtag promote --approve --model-version {version}`"
            result = replace(result, promoted=False, reason=reason, awaiting_approval=True)
    if result.promoted:
        registry.promote(candidate)
    if date:
        files.write_json(job.store.get_gate_verdict_file(date), result.to_json())
    return result


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--model-version", metavar="V", help="default: the newest")
    parser.add_argument("--force", action="store_true", help="skip the gate and the approval")
    parser.add_argument("--approve", action="store_true", help="satisfy gate.require_approval; the gate still runs")
    parser.add_argument("--date", type=parse_iso_date, metavar="D", help="also write the verdict to gate/D.json")


COMMAND = Command(
    "promote", "make a model live, if it is shown to be no worse than the live one", promote, _add_arguments
)

if __name__ == "__main__":
    COMMAND.run_as_script()
