"""The life of a request for a completion, from its body to its last piece."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, StreamingResponse

from ttc.models.llm.answer import Answer
from ttc.models.llm.model import LanguageModel
from ttc.models.llm.server import replies
from ttc.models.llm.server.access import Access
from ttc.models.llm.server.metrics import Metrics
from ttc.models.llm.server.requests import Body, ChatBody
from ttc.models.llm.server.worker import Worker
from ttc.models.llm.settings import RequestError

_FAILED = "the device failed; the server's log has the cause"


class Refusal(Exception):
    """Takes the arguments of `replies.error`."""


class Service:
    def __init__(self, model: LanguageModel, access: Access) -> None:
        self._model, self._access, self.name = model, access, model.description.name
        self.metrics = Metrics(model.batch)
        self.worker = Worker(model.batch, self.metrics)
        self._preparing = 0
        self._open: dict[Answer, asyncio.Task[None]] = {}  # each with the task that waits for its client to leave

    def check_name(self, name: str | None) -> None:
        if name not in (None, self.name):
            raise Refusal(404, f"this server has only the model '{self.name}'", "model", "model_not_found")

    async def complete(self, request: Request, kind: type[Body]) -> Response:
        body = kind.read(await self._body_of(request))
        self.check_name(body.model)
        began, answer = time.monotonic(), await self._prepare(body)
        changed, loop = asyncio.Event(), asyncio.get_running_loop()

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # the server has ended
                loop.call_soon_threadsafe(changed.set)

        answer.on_change = wake
        self._open[answer] = asyncio.create_task(self._watch(request, answer))
        self.worker.add(answer)
        reply, pieces = replies.Reply(self.name, answer, kind is ChatBody), self._pieces(answer, changed, began)
        if body.stream:
            events = _events(reply, pieces, body.stream_options.include_usage)
            return StreamingResponse(events, media_type="text/event-stream", headers={"Cache-Control": "no-store"})
        async for _ in pieces:
            pass
        if answer.error:
            raise Refusal(500, _FAILED)
        return JSONResponse(reply.whole())

    async def _body_of(self, request: Request) -> bytes:
        most, body = self._access.max_body_bytes, bytearray()
        too_large = (413, f"the body is larger than {most} bytes", None, "request_too_large")
        if int(request.headers.get("content-length", 0)) > most:
            raise Refusal(*too_large)
        async for part in request.stream():
            body += part
            if len(body) > most:
                raise Refusal(*too_large)
        # A foreign page can make a browser send other types here without asking the server first.
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise RequestError("the Content-Type must be application/json")
        return bytes(body)

    async def _prepare(self, body: Body) -> Answer:
        unfinished = self._preparing + sum(not answer.finish_reason for answer in self._open)
        if unfinished >= self._model.description.users + self._access.max_queue:
            raise Refusal(429, f"the queue of {self._access.max_queue} requests is full", None, "rate_limit_exceeded")
        self._preparing += 1
        try:
            return await run_in_threadpool(self._model.prepare, body.given_prompt(), body)
        finally:
            self._preparing -= 1

    async def _watch(self, request: Request, answer: Answer) -> None:
        """The server also reports a disconnection once the reply is sent, so every request ends here."""
        try:
            while (await request.receive())["type"] != "http.disconnect":
                pass
        finally:
            answer.finish("cancelled")
            del self._open[answer]
            self.metrics.count(answer)

    async def _pieces(self, answer: Answer, changed: asyncio.Event, began: float) -> AsyncIterator[str]:
        await changed.wait()
        if answer.tokens:
            self.metrics.first_token.observe(time.monotonic() - began)
        given = 0
        while not answer.finish_reason or given < len(answer.pieces):
            if given < len(answer.pieces):
                yield answer.pieces[given]
                given += 1
            else:
                await changed.wait()
                changed.clear()


async def _events(reply: replies.Reply, pieces: AsyncIterator[str], has_usage: bool) -> AsyncIterator[str]:
    if reply.is_chat:
        yield replies.event(reply.chunk("", role="assistant"))
    async for piece in pieces:
        yield replies.event(reply.chunk(piece))
    if reply.answer.error:
        yield replies.event(replies.error_body(500, _FAILED))
        return
    yield replies.event(reply.chunk("", reply.answer.finish_reason))
    if has_usage:
        yield replies.event(reply.usage_chunk())
    yield replies.END_OF_STREAM
