"""The HTTP service: suggestions from the live release, reloaded without dropping a request."""

import asyncio
import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel, ConfigDict, Field
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from qtag.jobs.runtime.context import JobContext
from qtag.jobs.serving.scorer import Scorer

MAX_REQUEST_BYTES = 2**20
MAX_BATCH_SIZE = 256
_LOOPBACK_HOSTS = ["127.0.0.1", "localhost"]


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid")

    title: str
    description: str | None = None


class BatchRequest(BaseModel):
    questions: Annotated[list[Question], Field(max_length=MAX_BATCH_SIZE)]


class Tag(BaseModel):
    tag_id: str
    tag_name: str
    score: float
    accepted: bool


class SuggestResponse(BaseModel):
    model_version: str
    tags: list[Tag]


class BatchResponse(BaseModel):
    model_version: str
    tags: list[list[Tag]]


class _SizeLimitMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        byte_count = 0

        async def receive_within_limit() -> Message:
            nonlocal byte_count
            message = await receive()
            byte_count += len(message.get("body", b""))
            if byte_count > MAX_REQUEST_BYTES:
                raise HTTPException(413, f"A request may hold {MAX_REQUEST_BYTES:,} bytes at most.")
            return message

        await self._app(scope, receive_within_limit, send)


def create_app(job: JobContext, host: str) -> FastAPI:
    """Load the live release and return the app. `host` is the address that it will be bound to."""
    scorer, page = Scorer(job), files("qtag.jobs.serving").joinpath("page.html").read_text("utf-8")

    @asynccontextmanager
    async def run_reloader(_: FastAPI) -> AsyncIterator[None]:
        gc.freeze()  # a full collection over the imported modules would stall a request
        reloader = asyncio.create_task(scorer.reload_forever())
        yield
        reloader.cancel()
        scorer.close()

    # FastAPI's own documentation pages load their scripts from a CDN.
    app = FastAPI(title="qtag", lifespan=run_reloader, docs_url=None, redoc_url=None)
    app.add_middleware(_SizeLimitMiddleware)
    if host in _LOOPBACK_HOSTS:  # prevents DNS rebinding
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=_LOOPBACK_HOSTS)

    @app.exception_handler(RequestValidationError)
    def report_invalid_request(_: Request, error: RequestValidationError) -> JSONResponse:
        """Omit the input, which FastAPI would echo and may not be able to encode."""
        return JSONResponse(
            {"detail": [{key: detail[key] for key in ("loc", "msg", "type")} for detail in error.errors()]}, 422
        )

    @app.post("/suggest", response_model=SuggestResponse)
    async def suggest(question: Question) -> Any:
        version, (tags,) = await scorer.suggest([(question.title, question.description)])
        return {"model_version": version, "tags": tags}

    @app.post("/suggest/batch", response_model=BatchResponse)
    async def suggest_batch(batch: BatchRequest) -> Any:
        version, tags = await scorer.suggest([(question.title, question.description) for question in batch.questions])
        return {"model_version": version, "tags": tags}

    @app.get("/health")
    async def get_health() -> dict[str, str]:
        return {"status": scorer.error_message or "ok", "model_version": scorer.model_version}

    @app.get("/", response_class=HTMLResponse, include_in_schema=False)
    async def get_page() -> str:
        return page

    return app
