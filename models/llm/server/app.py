"""The server's routes, and its socket."""

import contextlib
import socket
import time
from collections.abc import AsyncIterator
from typing import Any

import prometheus_client
import uvicorn
from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ttc.hardware.errors import InputError
from ttc.models.llm.model import LanguageModel
from ttc.models.llm.server import replies
from ttc.models.llm.server.access import Access
from ttc.models.llm.server.requests import ChatBody, CompletionBody
from ttc.models.llm.server.service import Refusal, Service
from ttc.models.llm.settings import RequestError

_HEALTH = "/health"
_GRACE_SECONDS = 10  # for the answers that are under way when the server is told to end


def listen(access: Access, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in access.address else socket.AF_INET
    try:
        listener = socket.create_server((access.address, port), family=family)
    except (OSError, OverflowError) as error:
        cause = f"cannot listen on {access.address}, port {port}: {getattr(error, 'strerror', None) or error}"
        raise InputError(cause, remedy="Give another --port, or 0 to take a free one.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # or a small piece would wait for the next
    return listener


def server_for(model: LanguageModel, access: Access) -> uvicorn.Server:
    """`run([listener])` serves until a signal comes, or `should_exit` is set."""
    app = _app(Service(model, access), access, model.description.context)
    return uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=_GRACE_SECONDS))


def _app(service: Service, access: Access, context: int) -> FastAPI:
    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with service.worker.running():
            yield

    async def guard(request: Request) -> None:
        if not access.takes_host(request.headers.get("host", "")):
            raise Refusal(403, "the Host header names another computer")
        if request.scope["path"] != _HEALTH and not access.takes_key(request.headers.get("authorization", "")):
            raise Refusal(401, "the API key is missing or wrong", None, "invalid_api_key")

    async def refuse(request: Request, error: Any) -> Response:
        arguments: Any = error.args
        if isinstance(error, RequestError):
            arguments = 400, error.cause, error.parameter, error.code
        elif isinstance(error, HTTPException):
            arguments = error.status_code, error.detail
        elif isinstance(error, ClientDisconnect):
            arguments = 400, "the body is cut short"
        service.metrics.errors.labels(arguments[0]).inc()
        return replies.error(*arguments)

    handlers: Any = dict.fromkeys((Refusal, RequestError, HTTPException, ClientDisconnect), refuse)
    guards = [Depends(guard)]
    app = FastAPI(
        lifespan=lifespan, dependencies=guards, exception_handlers=handlers, openapi_url=None, redirect_slashes=False
    )
    card = {"id": service.name, "object": "model", "created": int(time.time()), "owned_by": "ttc"}
    card["max_model_len"] = context

    @app.get(_HEALTH)
    async def health() -> Response:
        return JSONResponse({"status": "ok"}) if service.worker.is_healthy else JSONResponse({"status": "failing"}, 503)

    @app.get("/metrics")
    async def metrics() -> Response:
        text = prometheus_client.generate_latest(service.metrics.registry)
        return Response(text, media_type=prometheus_client.CONTENT_TYPE_LATEST)

    @app.get("/v1/models")
    async def models() -> Response:
        return JSONResponse({"object": "list", "data": [card]})

    @app.get("/v1/models/{name:path}")
    async def model(name: str) -> Response:
        service.check_name(name)
        return JSONResponse(card)

    @app.post("/v1/completions")
    async def completions(request: Request) -> Response:
        return await service.complete(request, CompletionBody)

    @app.post("/v1/chat/completions")
    async def chat_completions(request: Request) -> Response:
        return await service.complete(request, ChatBody)

    return app
