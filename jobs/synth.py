"""`qtag synth`: writes a synthetic site as Parquet. It shows speed and scale, not accuracy."""

from argparse import ArgumentParser
from dataclasses import dataclass

from qtag.jobs.console.arguments import parse_positive_integer
from qtag.jobs.console.command import Command
from qtag.jobs.runtime.result import Result
from qtag.schemas.errors import QtagError
lazy from qtag.jobs.runtime.context import JobContext
lazy from qtag.jobs.spark.synthetic import write_synthetic_questions
lazy from qtag.model.runtime import files
lazy from qtag.model.synthetic.site import SyntheticSite

MAX_QUESTIONS, MAX_TAGS = 30_000_000, 100_000


@dataclass(frozen=True)
class SynthResult(Result):
    questions: int
    tags: int
    language: str
    seed: int
    questions_file: str
    tags_file: str


def generate_site(job: JobContext, output: str, questions: int, tags: int, language: str) -> SynthResult:
    """Write `questions.parquet` and `tags.parquet` into the directory `output`."""
    if questions > MAX_QUESTIONS or tags > MAX_TAGS:
        raise QtagError(f"--questions may be at most {MAX_QUESTIONS:,}, and --tags at most {MAX_TAGS:,}.")
    directory, seed = files.to_absolute_uri(output), job.settings.seed
    marker_file = f"{directory}/synthetic.json"
    if files.list_names(directory) and not files.exists(marker_file):
        raise QtagError(f"{directory} holds other files, which synth will not overwrite. Pass an empty --output.")
    site, spark = SyntheticSite(tags, language, seed), job.spark
    result = SynthResult(questions, tags, language, seed, f"{directory}/questions.parquet", f"{directory}/tags.parquet")
    files.write_json(marker_file, {"questions": questions, "tags": tags, "language": language, "seed": seed})
    files.write_table(result.tags_file, site.build_catalogue().to_table())
    write_synthetic_questions(spark, site, questions, result.questions_file)
    return result


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--output", required=True, metavar="DIRECTORY")
    parser.add_argument("--questions", type=parse_positive_integer, default=100_000, metavar="N")
    parser.add_argument("--tags", type=parse_positive_integer, default=1000, metavar="N")
    parser.add_argument("--language", choices=["zh", "en", "mixed"], default="mixed")


COMMAND = Command(
    "synth",
    "generate a synthetic site",
    generate_site,
    _add_arguments,
    "--output site --questions 1000000 --tags 13258",
)

if __name__ == "__main__":
    COMMAND.run_as_script()
