import hashlib
import json
import os
import shutil
from pathlib import Path
from unittest.mock import patch

import fsspec
import pytest

from qtag.model import load
from qtag.model.runtime import files
from qtag.model.trained_model import fetch_verified_model, read_manifest
from qtag.schemas.errors import QtagError

RELEASED_MODEL = Path(__file__).with_name("released") / "format-1"


@pytest.fixture
def remote_directory(tmp_path):
    uri = f"memory://{tmp_path.name}"
    for path in RELEASED_MODEL.iterdir():
        files.write_bytes(f"{uri}/{path.name}", path.read_bytes())
    yield uri
    files.remove_path(uri)


def test_fetch_verified_model_hashes_each_file_once(tmp_path):
    directory = str(shutil.copytree(RELEASED_MODEL, tmp_path / "model"))
    with patch.object(hashlib, "file_digest", wraps=hashlib.file_digest) as file_digest:
        for _ in range(3):
            fetch_verified_model(directory)
    assert file_digest.call_count == len(read_manifest(directory).files)


@pytest.mark.parametrize("changed_attribute", ["size", "mtime"])
def test_fetch_verified_model_rejects_a_file_modified_after_verification(tmp_path, changed_attribute):
    directory = shutil.copytree(RELEASED_MODEL, tmp_path / "model")
    fetch_verified_model(str(directory))
    path = directory / "model.safetensors"
    content, status = path.read_bytes(), path.stat()
    if changed_attribute == "size":
        path.write_bytes(content[:-1])
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    else:
        path.write_bytes(content[::-1])
    with pytest.raises(QtagError, match=r"model\.safetensors is missing, truncated or altered"):
        fetch_verified_model(str(directory))


def test_fetch_verified_model_downloads_each_file_once(remote_directory):
    filesystem_class = fsspec.get_filesystem_class("memory")
    with patch.object(filesystem_class, "get_file", autospec=True, side_effect=filesystem_class.get_file) as get_file:
        assert fetch_verified_model(remote_directory) == fetch_verified_model(remote_directory)
    assert get_file.call_count == len(files.list_names(remote_directory))


def test_fetch_verified_model_does_not_cache_a_corrupt_download(remote_directory):
    uri = f"{remote_directory}/model.safetensors"
    content = files.read_bytes(uri)
    files.write_bytes(uri, content[:-1])
    with pytest.raises(QtagError, match=f"{uri} is missing, truncated or altered"):
        fetch_verified_model(remote_directory)
    files.write_bytes(uri, content)
    assert Path(fetch_verified_model(remote_directory), "model.safetensors").read_bytes() == content


@pytest.mark.parametrize(
    ("file_name", "corrupt", "message"),
    [
        ("model.safetensors", lambda content: content[:-100], "model.safetensors is missing, truncated or altered"),
        (
            "tags.parquet",
            lambda content: content[:50] + b"x" + content[51:],
            "tags.parquet is missing, truncated or altered",
        ),
        ("manifest.json", lambda content: content[:-9], "truncated or was altered"),
        ("manifest.json", lambda content: content.replace(b'"seed": 0', b'"seed": 1'), "truncated or was altered"),
        (
            "manifest.json",
            lambda content: json.dumps(json.loads(content) | {"format_version": 99}).encode(),
            "format_version 99.*Upgrade",
        ),
    ],
)
def test_load_rejects_corrupt_or_newer_model(blend_directory, tmp_path, file_name, corrupt, message):
    path = Path(shutil.copytree(blend_directory, tmp_path / "model"), file_name)
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(QtagError, match=message):
        load(path.parent)
