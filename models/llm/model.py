"""A compiled language model. It needs neither PyTorch, transformers nor JAX."""

import os
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

from tokenizers import Tokenizer

from ttc.hardware.errors import InputError
from ttc.models.llm.answer import Answer
from ttc.models.llm.batch import Batch
from ttc.models.llm.chat import ChatTemplate, Messages
from ttc.models.llm.description import DESCRIPTION_FILE, TOKENIZER_FILE, Description
from ttc.models.llm.settings import RequestError, Settings
from ttc.models.llm.text import Decoder
from ttc.runtime.api import CompiledProgram

Prompt = str | Sequence[int] | Messages


class LanguageModel:
    """Threads and streams may share it: their answers then run as one batch."""

    def __init__(self, program: CompiledProgram) -> None:
        if not {DESCRIPTION_FILE, TOKENIZER_FILE} <= set(program.files):
            remedy = "Compile a Hugging Face id or folder with `ttc compile`, or give this binary to `ttc run`."
            raise InputError("the binary holds no language model", remedy=remedy)
        try:
            self.description = description = Description.model_validate_json(program.files[DESCRIPTION_FILE])
            self.tokenizer = Tokenizer.from_buffer(program.files[TOKENIZER_FILE])
        except ValueError as error:
            raise InputError("the binary's tokenizer or description is damaged", remedy="Compile it again.") from error
        if missing := [name for name in description.entries if name not in program.entries]:
            raise InputError(f"the binary lacks the entry '{missing[0]}'", remedy="Compile it again.")
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        self.program, self.batch = program, Batch(program, description)
        source = description.chat_template
        self._template = ChatTemplate(source, description.special_tokens) if source else None

    def save(self, path: str | os.PathLike[str]) -> None:
        self.program.save(path)

    def generate(self, prompt: Prompt, **settings: Any) -> Answer:
        """`prompt` is text, token ids, or messages for the chat template. `settings` are the fields of `Settings`."""
        answer = self.prepare(prompt, Settings.of(**settings))
        for _ in self.follow(answer):
            pass
        return answer

    def stream(self, prompt: Prompt, **settings: Any) -> Iterator[str]:
        """The text of `generate`, piece by piece. Closing the iterator frees its place."""
        return self.follow(self.prepare(prompt, Settings.of(**settings)))

    def prepare(self, prompt: Prompt, settings: Settings) -> Answer:
        """An answer that has not joined the batch yet."""
        is_chat = isinstance(prompt, Sequence) and bool(prompt) and all(isinstance(x, Mapping) for x in prompt)
        tokens, parameter = (self._chat_tokens(prompt), "messages") if is_chat else (self._tokens(prompt), "prompt")
        context, vocabulary = self.description.context, self.description.vocabulary
        if not tokens:
            raise RequestError("the prompt is empty", parameter)
        if len(tokens) >= context:
            cause = f"the prompt has {len(tokens)} tokens, but the context holds only {context}, with the answer"
            raise RequestError(cause, parameter, "context_length_exceeded", "Or compile with a larger --context.")
        if wrong := [token for token in tokens if not 0 <= token < vocabulary]:
            raise RequestError(f"the token {wrong[0]} is not among the model's {vocabulary}", parameter)
        # Behind any word, a continuation keeps its first space.
        decoder = Decoder(self.tokenizer, () if is_chat else self._encode("a", add_special_tokens=False))
        return Answer(tokens, settings, context - len(tokens), decoder, self.description.stop_tokens)

    def follow(self, answer: Answer) -> Iterator[str]:
        """Runs the batch on this thread until the answer is whole."""
        self.batch.add(answer)
        given = 0
        try:
            while not answer.finish_reason or given < len(answer.pieces):
                if given < len(answer.pieces):
                    yield answer.pieces[given]
                    given += 1
                else:
                    self.batch.step()
        finally:
            answer.finish("cancelled")
        if answer.error:
            raise answer.error

    def _tokens(self, prompt: Any) -> list[int]:
        if isinstance(prompt, str):
            return self._encode(prompt, add_special_tokens=True)
        if (
            isinstance(prompt, bytes)
            or not hasattr(prompt, "__len__")
            or not all(isinstance(x, Integral) for x in prompt)
        ):
            raise RequestError("a prompt is text, a list of token ids, or a list of messages", "prompt")
        return list(map(int, prompt))

    def _chat_tokens(self, messages: Any) -> list[int]:
        if not self._template:
            cause = f"{self.description.name} has no chat template, and only continues text"
            raise RequestError(cause, "messages")
        return self._encode(self._template.render(messages), add_special_tokens=False)  # the template has added them

    def _encode(self, text: str, *, add_special_tokens: bool) -> list[int]:
        try:
            text.encode()
        except UnicodeEncodeError:
            raise RequestError("the prompt is not valid Unicode") from None
        # Unlike `encode`, this lets other threads run.
        return self.tokenizer.encode_batch_fast([text], add_special_tokens=add_special_tokens)[0].ids
