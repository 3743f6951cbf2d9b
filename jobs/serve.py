"""`qtag serve`: starts the HTTP service."""

from argparse import ArgumentParser
from importlib.util import find_spec
lazy import socket

lazy import uvicorn

from qtag.jobs.console.command import Command
from qtag.schemas.errors import QtagError
lazy from qtag.jobs.runtime.context import JobContext
lazy from qtag.jobs.serving.app import create_app
lazy from qtag.model.runtime.progress import log


def serve(job: JobContext, host: str, port: int) -> None:
    """Answer requests until interrupted."""
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise QtagError('The web server is not installed. Run `pip install ".[serve]"`.')
    job.store.check_exists()
    app = create_app(job, host)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise QtagError(f"Cannot listen on {host}:{port}: {error}. Choose another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    log.info("Serving on http://%s:%d", host, listener.getsockname()[1])
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)


COMMAND = Command("serve", "answer suggestions over HTTP", serve, _add_arguments, "--port 8080")
