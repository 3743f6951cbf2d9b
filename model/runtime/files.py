"""File I/O on any fsspec URI. Writes are atomic."""

import atexit
import json
import mmap
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy

from qtag.model.runtime.arrays import Arrays

# First letter of a safetensors dtype, such as F32 -> NumPy type code.
_TYPE_CODES = {"F": "<f", "I": "<i", "U": "<u"}
_HEADER_LENGTH_BYTES = 8


def is_local(uri: str) -> bool:
    return "://" not in uri or uri.startswith("file://")


def get_filesystem(uri: str) -> tuple[Any, str]:
    """Return the fsspec filesystem of `uri`, and the path within it."""
    # Other processes write to the same directories, so listings are never cached.
    return fsspec.url_to_fs(uri, use_listings_cache=False)


def to_absolute_uri(uri: str) -> str:
    """Return a local `uri` as an absolute path, and a remote one without its trailing slash."""
    return get_filesystem(uri)[1] if is_local(uri) else uri.rstrip("/")


def exists(uri: str) -> bool:
    filesystem, path = get_filesystem(uri)
    return bool(filesystem.exists(path))


def list_names(uri: str) -> list[str]:
    """Return the sorted entry names in a directory, except those starting with `.` or `_`; [] if it is missing."""
    filesystem, path = get_filesystem(uri)
    entries = filesystem.ls(path, detail=False) if filesystem.exists(path) else []
    names = (entry.rstrip("/").rpartition("/")[2] for entry in entries if entry.rstrip("/") != path)
    return sorted(name for name in names if not name.startswith((".", "_")))


def remove_path(uri: str) -> None:
    """Remove a file or a directory tree, if it exists."""
    filesystem, path = get_filesystem(uri)
    if filesystem.exists(path):
        filesystem.rm(path, recursive=True)


def read_bytes(uri: str) -> bytes:
    filesystem, path = get_filesystem(uri)
    return bytes(filesystem.cat_file(path))


@contextmanager
def create_file(uri: str) -> Iterator[BinaryIO]:
    """Open a new file, creating parent directories. It replaces `uri` atomically if the `with` block succeeds."""
    filesystem, path = get_filesystem(uri)
    if not is_local(uri):
        with tempfile.NamedTemporaryFile() as staged_file:
            yield cast(BinaryIO, staged_file)
            staged_file.flush()
            filesystem.put_file(staged_file.name, path)
        return
    target_path = Path(path)
    target_path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target_path.with_name(f".{target_path.name}.{uuid.uuid4().hex}")
    try:
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target_path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_bytes(uri: str, content: bytes) -> None:
    """Write `content` atomically, creating parent directories."""
    if is_local(uri):
        with create_file(uri) as file:
            file.write(content)
    else:
        filesystem, path = get_filesystem(uri)
        filesystem.pipe_file(path, content)


def read_json(uri: str) -> Any:
    return json.loads(read_bytes(uri))


def write_json(uri: str, value: Any) -> None:
    write_bytes(uri, json.dumps(value, indent=1, ensure_ascii=False, default=str).encode())


def read_table(uri: str, columns: list[str] | None = None) -> pa.Table:
    """Read a Parquet file."""
    return pq.ParquetFile(pa.BufferReader(read_bytes(uri))).read(columns, use_threads=False)


def write_table(uri: str, table: pa.Table, row_group_size: int | None = None) -> None:
    """Write a Parquet file."""
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, row_group_size=row_group_size)
    write_bytes(uri, sink.getvalue().to_pybytes())


def write_arrays(uri: str, arrays: Arrays) -> None:
    """Write a safetensors file."""
    write_bytes(uri, safetensors.numpy.save({name: np.require(value, None, "C") for name, value in arrays.items()}))


def read_arrays(uri: str) -> Arrays:
    """Read a safetensors file into memory."""
    return safetensors.numpy.load(read_bytes(uri))


def map_arrays(path: str) -> Arrays:
    """Memory-map a local safetensors file, so that worker processes share it. The library's own reader copies."""
    with open(path, "rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    data_start = _HEADER_LENGTH_BYTES + int.from_bytes(content[:_HEADER_LENGTH_BYTES], "little")
    header = json.loads(content[_HEADER_LENGTH_BYTES:data_start])
    arrays = {}
    for name, entry in header.items():
        type_letter, bit_count = entry["dtype"][0], int(entry["dtype"][1:])
        dtype = np.dtype(f"{_TYPE_CODES[type_letter]}{bit_count // 8}")
        start, end = entry["data_offsets"]
        values = np.frombuffer(content, dtype, (end - start) // dtype.itemsize, data_start + start)
        arrays[name] = values.reshape(entry["shape"])
    return arrays


def redact_uri(source: str) -> str:
    """Return `source` without the parts that can contain credentials, for use in messages and records."""
    if source.startswith("jdbc:"):
        return ":".join(source.split(":")[:2])
    if "://" not in source:
        return source
    without_query = source.partition("?")[0]
    return re.sub(r"(?<=://)[^/]*@", "", without_query)


def create_temporary_directory() -> str:
    """Create a directory that is removed when the process exits."""
    directory = tempfile.mkdtemp(prefix="qtag-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return directory
