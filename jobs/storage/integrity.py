"""Detects missing and truncated files, by comparing a directory with the inventory written when it was complete."""

from contextlib import suppress
from typing import Any, TypedDict

import pyarrow as pa

from qtag.model.runtime import files
from qtag.schemas.errors import DamagedFileError

# Spark and Delta skip names that start with an underscore.
_INVENTORY_FILE = "_inventory.json"


class Inventory(TypedDict):
    sizes: dict[str, int]  # relative path -> bytes
    version: int | None  # of a Delta table


def read_optional_json(uri: str) -> Any:
    """Return a derived document, or None if it is missing or truncated."""
    with suppress(FileNotFoundError, ValueError):
        return files.read_json(uri)
    return None


def read_optional_table(uri: str) -> pa.Table | None:
    """Return a derived Parquet file, or None if it is missing or truncated."""
    with suppress(FileNotFoundError, pa.ArrowInvalid):
        return files.read_table(uri)
    return None


def _is_checksum_file(path: str) -> bool:
    return path.rpartition("/")[2].startswith(".") and path.endswith(".crc")


def get_checksum_file(uri: str) -> str:
    """Return the file in which Hadoop keeps a local file's checksum. Spark cannot read a file whose checksum is stale."""
    directory, separator, name = uri.rpartition("/")
    return f"{directory}{separator}.{name}.crc"


def list_file_sizes(directory: str) -> dict[str, int]:
    """Return the size of every file below `directory`, by relative path."""
    filesystem, root = files.get_filesystem(directory)
    entries = filesystem.find(root, detail=True)
    return {path.removeprefix(f"{root}/"): entry["size"] for path, entry in entries.items()}


def write_inventory(directory: str, paths: set[str] | None = None, version: int | None = None) -> None:
    """Record the sizes of `paths`, by default every file, and of their checksum files."""
    sizes = list_file_sizes(directory)
    recorded = (sizes.keys() - {_INVENTORY_FILE}) if paths is None else paths | set(map(get_checksum_file, paths))
    inventory = Inventory(sizes={path: sizes[path] for path in sorted(recorded & sizes.keys())}, version=version)
    files.write_json(f"{directory}/{_INVENTORY_FILE}", inventory)


def read_inventory(directory: str) -> Inventory | None:
    return read_optional_json(f"{directory}/{_INVENTORY_FILE}")


def find_damaged_file(directory: str, prefix: str = "") -> str | None:
    """Return a missing or resized file whose relative path starts with `prefix`. Without an inventory, return None."""
    if not (inventory := read_inventory(directory)):
        return None
    sizes = list_file_sizes(directory)
    for path, size in inventory["sizes"].items():
        if path.startswith(prefix) and sizes.get(path) != size:
            if not _is_checksum_file(path):
                return f"{directory}/{path}"
            files.remove_path(f"{directory}/{path}")  # Hadoop reads a file without one
    return None


def check_intact(directory: str, remedy: str) -> None:
    if damaged_file := find_damaged_file(directory):
        raise DamagedFileError(f"{damaged_file} is missing or truncated. {remedy}")
