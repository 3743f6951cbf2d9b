"""Expands a file, directory or glob to its data files."""

import glob

from qtag.jobs.ingestion.readers.archives import list_members, split_archive_uri
from qtag.jobs.ingestion.readers.columns import InputKind
from qtag.jobs.ingestion.readers.detection import DATA_EXTENSIONS
from qtag.jobs.ingestion.readers.input_file import get_extension, get_file_name
from qtag.model.runtime import files

# In order of preference.
_POSTS_FILE_NAMES = ("postswithdeleted.xml", "posts.xml")
_DUMP_FILE_NAMES = {"questions": _POSTS_FILE_NAMES, "ids": _POSTS_FILE_NAMES, "tags": ("tags.xml",)}


def is_jdbc_url(location: str) -> bool:
    return location.startswith("jdbc:")


def _list_directory(uri: str, max_depth: int | None = None) -> list[str]:
    """Return the relative paths of the files in a directory or an archive, and [] for any other `uri`."""
    if archive := split_archive_uri(uri):
        prefix = f"{archive[1]}/".lstrip("/")
        return [path.removeprefix(prefix) for path in list_members(archive[0]) if path.startswith(prefix)]
    filesystem, path = files.get_filesystem(uri)
    found_paths = filesystem.find(path, max_depth) if filesystem.isdir(path) else []
    return sorted(found_path.removeprefix(path).lstrip("/") for found_path in found_paths)


def _is_hidden(path: str) -> bool:
    return any(name.startswith((".", "_", "~$")) for name in path.split("/"))


def find_dump_file(location: str, kind: InputKind) -> str | None:
    """Return the URI of Posts.xml or Tags.xml if `location` is the directory or archive of a Stack Exchange dump."""
    paths = [] if is_jdbc_url(location) else [path for path in _list_directory(location, 1) if not _is_hidden(path)]
    for name in _DUMP_FILE_NAMES.get(kind, ()):
        if len(matches := [path for path in paths if get_file_name(path) == name]) == 1:
            return f"{files.to_absolute_uri(location)}/{matches[0]}"
    return None


def _expand_glob(location: str) -> list[str]:
    filesystem, pattern = files.get_filesystem(location)
    if filesystem.exists(pattern) or split_archive_uri(location):
        paths = [pattern]
    else:
        directory = pattern
        while directory and not filesystem.exists(directory):  # a name that exists is literal, whatever it contains
            directory = directory.rpartition("/")[0]
        paths = sorted(filesystem.glob(glob.escape(directory) + pattern.removeprefix(directory)))
    return paths if files.is_local(location) else list(map(filesystem.unstrip_protocol, paths))


def _expand_container(uri: str) -> list[str]:
    """Return the data files in a directory or an archive, recursively, or else `uri` itself."""
    archive, (filesystem, path) = split_archive_uri(uri), files.get_filesystem(uri)
    if archive[1] in list_members(archive[0]) if archive else not filesystem.isdir(path):
        return [uri]
    paths = [path for path in _list_directory(uri) if not _is_hidden(path)]
    if archive and len(paths) == 1:  # pandas names the only member after the archive, without an extension
        return [f"{uri}/{paths[0]}"]
    uris = []
    for path in paths:
        if get_extension(path) in DATA_EXTENSIONS and not get_file_name(path).startswith(("readme", "license")):
            uris.append(f"{uri}/{path}")
        elif not archive and split_archive_uri(f"{uri}/{path}"):
            uris += _expand_container(f"{uri}/{path}")
    return uris


def list_data_files(location: str, kind: InputKind) -> list[str]:
    """Return the URIs of the files that `location` matches."""
    if dump_file := find_dump_file(location, kind):
        return [dump_file]
    return [uri for match in _expand_glob(location) for uri in _expand_container(match)]
