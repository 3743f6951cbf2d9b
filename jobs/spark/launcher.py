"""Starts the JVM, with its settings in private files and its output in the Spark log."""

import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pyspark.errors import PySparkRuntimeError

from qtag.jobs.spark.jvm import start_gateway
from qtag.jobs.spark.log_file import spark_log
from qtag.model.runtime.progress import log
from qtag.schemas.errors import QtagError

JARS_REMEDY = "Set spark.repositories to your Maven mirror, or spark.jars to local copies (see docs/cluster.md)."
_JAVA_OPTIONS_KEY = "spark.driver.extraJavaOptions"
_SUBMIT_ARGUMENTS_VARIABLE = "PYSPARK_SUBMIT_ARGS"
_ERROR_LINE = re.compile(r"^(?:Exception in thread|Caused by|Error|Invalid|Unrecognized).*", re.MULTILINE)


@contextmanager
def _redirect_output(path: Path) -> Iterator[None]:
    """Make processes started inside the block append their standard output and error to `path`."""
    sys.stderr.flush()
    originals = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        with path.open("ab") as file:
            for stream in originals:
                os.dup2(file.fileno(), stream)
        yield
    finally:
        for stream, original in originals.items():
            os.dup2(original, stream)
            os.close(original)


def _escape_property(text: str) -> str:
    """Escape a key or a value for `java.util.Properties`."""
    return re.sub(r"[\\\s=:#!]", lambda match: f"\\u{ord(match[0]):04x}", text)


def _write_java_options(options: str, path: Path) -> str:
    """Write `options` to a Java argument file, and return the one option that refers to it."""
    try:
        arguments = [re.sub(r'[\\"]', r"\\\g<0>", argument) for argument in shlex.split(options)]
    except ValueError as error:
        raise QtagError(f"Cannot parse spark.conf.{_JAVA_OPTIONS_KEY}: {error}. Correct its quotes.") from None
    path.write_text("".join(f'"{argument}"\n' for argument in arguments))
    return f'"@{path}"'


@contextmanager
def _pass_conf_in_files(conf: Mapping[str, str]) -> Iterator[None]:
    """Give `conf` to a JVM started inside the block. PySpark would pass it as arguments, which every user can read."""
    original = os.environ.get(_SUBMIT_ARGUMENTS_VARIABLE, "pyspark-shell")
    with tempfile.TemporaryDirectory(prefix="qtag-conf-") as directory:
        properties, properties_file = dict(conf), Path(directory, "spark.properties")
        if options := conf.get(_JAVA_OPTIONS_KEY):
            properties[_JAVA_OPTIONS_KEY] = _write_java_options(options, Path(directory, "java-options"))
        lines = (f"{_escape_property(key)}={_escape_property(value)}\n" for key, value in properties.items())
        properties_file.write_text("".join(lines))
        # Unlike --properties-file, this option leaves spark-defaults.conf in effect.
        os.environ[_SUBMIT_ARGUMENTS_VARIABLE] = (
            f"--extra-properties-file {shlex.quote(str(properties_file))} {original}"
        )
        try:
            yield
        finally:
            os.environ[_SUBMIT_ARGUMENTS_VARIABLE] = original


def _format_launch_error(output: str) -> str:
    if match := re.search(r"unresolved dependency: ([^;\s]+)", output):
        return f"Cannot fetch the jars of {match[1].replace('#', ':')}. {JARS_REMEDY}"
    lines = _ERROR_LINE.findall(output)[:2] or output.strip().splitlines()[-1:]
    cause = " ".join(lines)[:400].rstrip(".") or "the JVM printed nothing"
    return f"Spark did not start: {cause}. It needs Java 25; check that, and the `spark` settings."


def launch_jvm(conf: Mapping[str, str]) -> None:
    """Start the JVM that the next SparkSession will use."""
    java_home = os.environ.get("JAVA_HOME")
    if not shutil.which(f"{java_home}/bin/java" if java_home else "java"):
        raise QtagError("Spark needs Java 25, but none was found. Install it, and put it on PATH or set JAVA_HOME.")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    # TorchDistributor and spark-submit look for `python` on PATH.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    log_file = spark_log.create_file()
    log.info("Starting Spark (while it runs, its log is %s)", log_file)
    try:
        with _pass_conf_in_files(conf), _redirect_output(log_file):
            start_gateway()
    except PySparkRuntimeError:
        raise QtagError(_format_launch_error(spark_log.read_text())) from None
