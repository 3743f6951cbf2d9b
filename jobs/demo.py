"""`qtag demo`: the whole pipeline on a small synthetic site."""

from dataclasses import dataclass, field

from qtag.jobs.console.command import Command
from qtag.jobs.run import RunResult, run_pipeline
from qtag.jobs.runtime.result import INLINE, Result
from qtag.jobs.synth import generate_site
from qtag.schemas.errors import QtagError
lazy from qtag.jobs.ingestion.inputs import Inputs
lazy from qtag.jobs.runtime.context import JobContext
lazy from qtag.model.runtime import files


@dataclass(frozen=True)
class DemoResult(Result):
    run: RunResult = field(metadata=INLINE)
    note: str = "The questions are synthetic: these figures show that the pipeline runs, not how accurate it is."

    def format_text(self) -> str:
        return f"{self.run.format_text()}\n\n{self.note}"


def run_demo(job: JobContext) -> DemoResult:
    store = job.store
    if store.exists and not files.exists(store.synthetic_input):
        raise QtagError(f"{store.uri} holds real questions, which the demo would overwrite. Pass another --store.")
    site = generate_site(job, store.synthetic_input, questions=3000, tags=120, language="mixed")
    return DemoResult(run_pipeline(job, Inputs([site.questions_file], [site.tags_file])))


COMMAND = Command("demo", "run the pipeline on a small synthetic site", run_demo, default_store="qtag-demo")
