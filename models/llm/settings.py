"""What a caller asks of one answer."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from ttc.hardware.errors import InputError

_COLDEST = 1e-5  # below this temperature, only the likeliest token has any weight


class RequestError(InputError):
    """One request is wrong. `parameter` and `code` are as in OpenAI's errors."""

    def __init__(self, cause: str, parameter: str | None = None, code: str | None = None, remedy: str = "") -> None:
        super().__init__(cause, remedy=remedy)
        self.parameter, self.code = parameter, code

    @classmethod
    def of(cls, error: ValidationError) -> Self:
        first = error.errors()[0]
        parameter = ".".join(map(str, first["loc"])) or None
        if first["type"] == "extra_forbidden":
            return cls(f"the parameter '{parameter}' is not supported", parameter, "unsupported_parameter")
        return cls(f"{parameter or 'the request'}: {first['msg'].removeprefix('Value error, ')}", parameter)


def _listed(stop: Any) -> Any:
    return [stop] if isinstance(stop, str) else list(stop) if isinstance(stop, tuple) else stop


class Settings(BaseModel, frozen=True, strict=True, extra="forbid"):
    max_tokens: Annotated[int, Field(gt=0)] | None = None  # the context ends an answer in any case
    temperature: Annotated[float, Field(ge=0, le=2)] = 1.0
    top_p: Annotated[float, Field(ge=0, le=1)] = 1.0
    seed: int | None = None
    stop: Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(_listed), Field(max_length=16)] = []

    @classmethod
    def of(cls, **given: Any) -> Self:
        """None stands for the default."""
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            raise RequestError.of(error) from None

    @property
    def is_greedy(self) -> bool:
        return self.temperature < _COLDEST or self.top_p == 0
