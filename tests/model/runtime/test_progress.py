import io
from contextlib import redirect_stderr

from qtag.model.runtime.progress import configure_logging, log


def test_configure_logging_writes_to_the_current_stderr(monkeypatch):
    for attribute, value in {"handlers": [], "level": log.level, "propagate": log.propagate}.items():
        monkeypatch.setattr(log, attribute, value)
    with io.StringIO() as initial_stream, redirect_stderr(initial_stream):
        configure_logging()
    with redirect_stderr(io.StringIO()) as current_stream:
        log.info("row_count=%d", 3)
    assert current_stream.getvalue().endswith(" row_count=3\n")
