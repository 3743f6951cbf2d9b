"""The only code that reads or trims Delta's transaction log directly. Delta's own API needs Spark, or lacks the step."""

from datetime import datetime

from qtag.jobs.storage.integrity import get_checksum_file
from qtag.model.runtime import files

NO_VERSION = -1
LOG_DIRECTORY = "_delta_log"


def is_delta_table(uri: str) -> bool:
    return files.exists(f"{uri}/{LOG_DIRECTORY}")


def _list_log_files(uri: str) -> dict[str, int]:
    """Return the version of each commit, checkpoint and checksum file, by name."""
    names = files.list_names(f"{uri}/{LOG_DIRECTORY}")
    return {name: int(prefix) for name in names if (prefix := name.partition(".")[0]).isdecimal()}


def _find_checkpoint_version(versions: dict[str, int]) -> int:
    return max((version for name, version in versions.items() if ".checkpoint." in name), default=0)


def read_table_version(uri: str) -> int:
    """Return the latest commit's version, or NO_VERSION if the table was never written."""
    return max(
        (version for name, version in _list_log_files(uri).items() if name.endswith(".json")), default=NO_VERSION
    )


def list_required_log_files(uri: str) -> set[str]:
    """Return the relative paths of the log files that the latest version is read from."""
    versions = _list_log_files(uri)
    first_version = _find_checkpoint_version(versions)
    return {f"{LOG_DIRECTORY}/{name}" for name, version in versions.items() if version >= first_version}


def remove_log_files(uri: str, cutoff: datetime) -> None:
    """Remove the log files that were written before `cutoff` and that a later checkpoint replaces.

    Delta's own cleanup rounds down to whole days, and format 1's log has the start of titles in its statistics.
    """
    versions, (filesystem, _) = _list_log_files(uri), files.get_filesystem(uri)
    first_version = _find_checkpoint_version(versions)
    for name, version in versions.items():
        log_file = f"{uri}/{LOG_DIRECTORY}/{name}"
        if version < first_version and filesystem.modified(log_file) <= cutoff:
            files.remove_path(log_file)
            files.remove_path(get_checksum_file(log_file))
