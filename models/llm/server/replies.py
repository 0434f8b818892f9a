"""The bodies of OpenAI's replies."""

import json
import time
import uuid
from dataclasses import dataclass, field
from typing import Any

from fastapi import Response

from ttc.models.llm.answer import Answer

Json = dict[str, Any]

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error", 500: "server_error"}
_ERROR_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
END_OF_STREAM = "data: [DONE]\n\n"


def event(body: Json) -> str:
    return f"data: {json.dumps(body)}\n\n"


def error_body(status: int, message: str, parameter: str | None = None, code: str | None = None) -> Json:
    kind = _ERROR_TYPES.get(status, "invalid_request_error")
    return {"error": {"message": message, "type": kind, "param": parameter, "code": code}}


def error(status: int, message: str, parameter: str | None = None, code: str | None = None) -> Response:
    body = json.dumps(error_body(status, message, parameter, code))
    return Response(body, status, _ERROR_HEADERS.get(status), "application/json")


@dataclass(frozen=True)
class Reply:
    model: str
    answer: Answer
    is_chat: bool
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    created: int = field(default_factory=lambda: int(time.time()))

    def whole(self) -> Json:
        text = self.answer.text
        content = {"message": {"role": "assistant", "content": text}} if self.is_chat else {"text": text}
        return self._head("chat.completion") | _choice(content, self.answer.finish_reason) | self._usage()

    def chunk(self, text: str, finish_reason: str | None = None, **delta: str) -> Json:
        content = {"delta": {**delta, "content": text}} if self.is_chat else {"text": text}
        return self._head("chat.completion.chunk") | _choice(content, finish_reason)

    def usage_chunk(self) -> Json:
        return self._head("chat.completion.chunk") | {"choices": []} | self._usage()

    def _head(self, chat_kind: str) -> Json:
        prefix, kind = ("chatcmpl", chat_kind) if self.is_chat else ("cmpl", "text_completion")
        return {"id": f"{prefix}-{self.id}", "object": kind, "created": self.created, "model": self.model}

    def _usage(self) -> Json:
        given, made = len(self.answer.prompt_tokens), len(self.answer.tokens)
        return {"usage": {"prompt_tokens": given, "completion_tokens": made, "total_tokens": given + made}}


def _choice(content: Json, finish_reason: str | None) -> Json:
    return {"choices": [{"index": 0, **content, "logprobs": None, "finish_reason": finish_reason}]}
