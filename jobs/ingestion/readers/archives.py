"""Treats a ZIP or tar archive as a directory: `export.zip/posts.csv` is the URI of one member."""

import re
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from qtag.model.runtime import files

_ARCHIVE_SUFFIX = re.compile(r"\.(?:zip|tgz|tar(?:\.(?:gz|bz2|xz|zst))?)(?=/|$)", re.IGNORECASE)


def split_archive_uri(uri: str) -> tuple[str, str] | None:
    """Return the archive's URI and the path within it, or None if `uri` is not in an archive."""
    for suffix in _ARCHIVE_SUFFIX.finditer(uri):
        filesystem, path = files.get_filesystem(uri[: suffix.end()])
        if filesystem.isfile(path):
            return uri[: suffix.end()], uri[suffix.end() :].strip("/")
    return None


@contextmanager
def _open_archive(uri: str) -> Iterator[zipfile.ZipFile | tarfile.TarFile]:
    filesystem, path = files.get_filesystem(uri)
    with (
        filesystem.open(path) as stream,
        zipfile.ZipFile(stream) if uri.lower().endswith(".zip") else tarfile.open(fileobj=stream) as archive,
    ):
        yield archive


def list_members(uri: str) -> list[str]:
    """Return the sorted paths of the archive's regular files."""
    with _open_archive(uri) as archive:
        if isinstance(archive, zipfile.ZipFile):
            return sorted({member.filename for member in archive.infolist() if not member.is_dir()})
        return sorted({member.name.removeprefix("./") for member in archive if member.isfile()})


@contextmanager
def open_member(uri: str, path: str) -> Iterator[IO[bytes]]:
    with _open_archive(uri) as archive:
        if isinstance(archive, zipfile.ZipFile):
            names = (name for name in archive.namelist() if name.strip("/") == path)
            streams: Iterator[IO[bytes] | None] = map(archive.open, names)
        else:
            members = (member for member in archive if member.name.removeprefix("./").strip("/") == path)
            streams = map(archive.extractfile, members)
        try:
            stream = next(streams, None)
        except RuntimeError as error:  # encrypted, or compressed with an unsupported method
            raise OSError(error) from None
        if stream is None:
            raise FileNotFoundError(path)
        with stream:
            yield stream
