"""The bodies of OpenAI's requests."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator

from ttc.models.llm.model import Prompt
from ttc.models.llm.settings import RequestError, Settings

# Clients send these by habit. Each is taken only with the value that asks for nothing.
_NEUTRAL: dict[str, Any] = {
    **{"n": 1, "best_of": 1, "frequency_penalty": 0, "presence_penalty": 0, "logit_bias": {}, "top_logprobs": 0},
    **{"echo": False, "suffix": "", "store": False, "tools": [], "tool_choice": "none", "modalities": ["text"]},
    "response_format": {"type": "text"},
}


class _Object(BaseModel, frozen=True, strict=True, extra="forbid"):
    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        return {name: value for name, value in given.items() if value is not None} if isinstance(given, dict) else given


class _StreamOptions(_Object, frozen=True):
    include_usage: bool = False


class Body(Settings, _Object, frozen=True):
    neutral: ClassVar[dict[str, Any]] = _NEUTRAL

    model: str | None = None
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()
    user: str = ""  # names the end user, and changes no answer

    @classmethod
    def read(cls, body: bytes) -> Self:
        try:
            return cls.model_validate_json(body)
        except ValidationError as error:
            raise RequestError.of(error) from None

    @model_validator(mode="before")
    @classmethod
    def _without_neutral(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if (name, value) not in cls.neutral.items()}

    def given_prompt(self) -> Prompt:
        raise NotImplementedError


class CompletionBody(Body, frozen=True):
    prompt: str | list[int]
    max_tokens: Annotated[int, Field(gt=0)] = 16

    @field_validator("prompt", mode="before")
    @classmethod
    def _one_prompt(cls, prompt: Any) -> Any:
        if isinstance(prompt, list) and prompt and isinstance(prompt[0], str | list):
            if len(prompt) > 1:
                raise ValueError("several prompts are not supported; send a request for each")
            prompt = prompt[0]
        if not isinstance(prompt, str) and not (isinstance(prompt, list) and all(type(x) is int for x in prompt)):
            raise ValueError("should be text or a list of token ids")
        return prompt

    def given_prompt(self) -> Prompt:
        return self.prompt


class _Message(_Object, frozen=True):
    role: Literal["system", "developer", "user", "assistant"]
    content: str
    name: str | None = None

    @field_validator("content", mode="before")
    @classmethod
    def _joined(cls, content: Any) -> Any:
        if not isinstance(content, list):
            return content
        texts = [
            part.get("text") if isinstance(part, dict) and part.get("type") == "text" else None for part in content
        ]
        if not all(isinstance(text, str) for text in texts):
            raise ValueError("only parts of the type 'text' are supported")
        return "\n".join(map(str, texts))


class ChatBody(Body, frozen=True):
    neutral = _NEUTRAL | {"logprobs": False}

    messages: Annotated[list[_Message], Field(min_length=1)]
    max_completion_tokens: Annotated[int, Field(gt=0)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _newer_name(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("max_completion_tokens") is not None:
            return given | {"max_tokens": given["max_completion_tokens"]}
        return given

    def given_prompt(self) -> Prompt:
        """Templates know a developer's message by its older name."""
        messages = [message.model_dump(exclude_none=True) for message in self.messages]
        return [message | {"role": "system"} if message["role"] == "developer" else message for message in messages]
