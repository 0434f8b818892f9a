"""What the compiler tells the runtime about a language model. It lies in the binary, beside the tokenizer."""

from typing import Annotated

from pydantic import BaseModel, Field, PositiveInt

DESCRIPTION_FILE, TOKENIZER_FILE = "language_model.json", "tokenizer.json"
CLEAR, DECODE, SAMPLE = "clear", "decode", "sample"


def prefill_entry(length: int) -> str:
    return f"prefill_{length}"


class Description(BaseModel, frozen=True):
    name: str
    users: PositiveInt
    context: PositiveInt  # tokens of a prompt and its answer together
    cache_length: PositiveInt  # the context, rounded up
    vocabulary: PositiveInt
    prefill_lengths: Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
    is_recurrent: bool  # its state takes in every token for good, so it must never see padding
    stop_tokens: frozenset[int]
    chat_template: str | None
    special_tokens: dict[str, str]  # by the names that the template knows, such as bos_token

    @property
    def entries(self) -> list[str]:
        return [DECODE, *map(prefill_entry, self.prefill_lengths), SAMPLE, *[CLEAR] * self.is_recurrent]
