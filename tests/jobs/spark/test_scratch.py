from pathlib import Path

from qtag.jobs.spark.jvm import get_hadoop_configuration
from qtag.jobs.spark.scratch import protect_upload_buffers


def test_s3_uploads_are_buffered_in_private_subdirectories(spark, tmp_path):
    configuration, key = get_hadoop_configuration(spark), "fs.s3a.buffer.dir"
    original, parents = configuration.getRaw(key), [tmp_path / "first", tmp_path / "second"]
    configuration.set(key, ",".join(map(str, parents)))
    try:
        protect_upload_buffers(spark)
        directories = list(map(Path, configuration.get(key).split(",")))
    finally:
        configuration.set(key, original)
    assert [directory.parent for directory in directories] == parents
    assert {directory.stat().st_mode & 0o777 for directory in directories} == {0o700}
