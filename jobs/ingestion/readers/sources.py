"""Resolves an input location (a file, directory, glob or JDBC URL) to its sources, without a JVM."""

import shlex
from dataclasses import dataclass
from typing import Literal

from qtag.jobs.ingestion.readers.archives import split_archive_uri
from qtag.jobs.ingestion.readers.base import FileReader
from qtag.jobs.ingestion.readers.columns import InputKind, ReadOptions
from qtag.jobs.ingestion.readers.detection import PARQUET_EXTENSIONS, create_file_reader
from qtag.jobs.ingestion.readers.discovery import is_jdbc_url, list_data_files
from qtag.jobs.ingestion.readers.input_file import READ_ERRORS, get_extension, get_file_name
from qtag.jobs.storage.delta_log import is_delta_table
from qtag.model.runtime import files
from qtag.schemas.errors import QtagError


@dataclass(frozen=True)
class SparkSource:
    """A source that Spark reads. `spark_sources.SparkReader` loads it once there is a session."""

    format_name: Literal["parquet", "delta", "jdbc"]
    uris: list[str]
    kind: InputKind
    options: ReadOptions

    @property
    def name(self) -> str:
        return files.redact_uri(self.uris[0])


type Source = FileReader | SparkSource


def _is_tags_file(source: Source) -> bool:
    """Return whether a source of questions would turn tag descriptions into questions."""
    has_name = get_file_name(source.name).startswith(("tags.", "topics."))
    return (
        has_name
        and isinstance(source, FileReader)
        and source.mapping.keys() & {"title", "description"} == {"description"}
    )


def open_sources(location: str, kind: InputKind, options: ReadOptions) -> list[Source]:
    """Return a reader for each file in `location`, except that its Parquet files are one SparkSource."""
    name, flag = files.redact_uri(location), "--questions" if kind == "ids" else f"--{kind}"
    if is_jdbc_url(location):
        return [SparkSource("jdbc", [location], kind, options)]
    if location.lower().endswith(".7z"):
        directory = shlex.quote(name[: -len(".7z")])
        raise QtagError(
            f"{name} is an archive. Extract it with `7z x {shlex.quote(name)} -o{directory}`, and pass {directory}."
        )
    try:
        if is_delta_table(location):
            return [SparkSource("delta", [files.to_absolute_uri(location)], kind, options)]
        uris = list_data_files(location, kind)
    except (ImportError, ValueError, *READ_ERRORS) as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise QtagError(f"Cannot open {name}: {cause}. Check {flag}, and that it is complete and readable.") from None
    if not uris:
        raise QtagError(f"{name} does not exist, or contains no data file. Check {flag}.")
    sources: list[Source] = [
        create_file_reader(uri, kind, options) for uri in uris if get_extension(uri) not in PARQUET_EXTENSIONS
    ]
    if kind == "questions" and len(uris) > 1 and (tags_file := next(filter(_is_tags_file, sources), None)):
        raise QtagError(f"{tags_file.name} looks like a tags file. Pass it as --tags, and the others as --questions.")
    if parquet_uris := [uri for uri in uris if get_extension(uri) in PARQUET_EXTENSIONS]:
        if any(map(split_archive_uri, parquet_uris)):
            raise QtagError(f"{name} has Parquet files in an archive. Extract them.")
        if not sources and files.exists(location):  # Spark reads partition columns only from a directory
            parquet_uris = [files.to_absolute_uri(location)]
        sources.append(SparkSource("parquet", parquet_uris, kind, options))
    return sources
