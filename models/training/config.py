"""The keys of a training config, with their types, ranges and defaults."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

VERSION = 1


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value  # such as `steps: 1e4`


Count = Annotated[int, BeforeValidator(_whole), Field(ge=1, lt=2**31)]
Natural = Annotated[int, BeforeValidator(_whole), Field(ge=0, lt=2**31)]
Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Text = Annotated[str, Field(min_length=1)]


class Conflict(ValueError):
    """A value that is of the right type, but does not go with the others."""

    def __init__(self, key: str, cause: str, remedy: str) -> None:
        super().__init__(cause)
        self.key, self.cause, self.remedy = key, cause, remedy


class Section(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_is_default(cls, given: Any) -> Any:
        return {} if given is None else given

    def refuse(self, keys: tuple[str, ...], owner: str, prefix: str = "") -> None:
        for key in keys:
            if key in self.model_fields_set and getattr(self, key) is not None:
                raise Conflict(prefix + key, f"does not apply to {owner}", "Remove it.")


class KindedSection(Section):
    """Its `kind` decides which of its other keys apply."""

    KEYS: ClassVar[Mapping[str, tuple[str, ...]]]
    kind: str

    @model_validator(mode="after")
    def _only_keys_of_the_kind(self) -> Self:
        others = tuple(key for key in type(self).model_fields if key not in ("kind", *self.KEYS[self.kind]))
        self.refuse(others, f"the kind '{self.kind}'")
        return self


_SIZES = ("layers", "heads", "kv_heads", "width", "hidden", "dropout", "tie_embeddings", "vocabulary_multiple")


class Model(KindedSection):
    KEYS = {"linear": (), "gpt": _SIZES, "llama": (*_SIZES, "rope_theta"), "pretrained": ("name", "dropout")}

    kind: Literal["linear", "gpt", "llama", "pretrained"] = "gpt"
    name: Text | None = None
    layers: Count = 6
    heads: Count = 6
    kv_heads: Count | None = None
    width: Count = 384
    hidden: Count | None = None
    dropout: Fraction = 0.0
    rope_theta: Positive = 10_000.0
    tie_embeddings: bool = True
    vocabulary_multiple: Count = 32


class Lora(Section):
    rank: Count = 8
    alpha: Positive = 16.0
    layers: Annotated[list[Text], Field(min_length=1)] = ["query", "value"]

    @property
    def scale(self) -> float:
        return self.alpha / self.rank


class Data(Section):
    TEXT_KEYS: ClassVar = ("path", "tokenizer", "sequence")
    LINEAR_KEYS: ClassVar = ("coefficients", "intercept", "noise", "examples")

    path: Text | None = None
    tokenizer: Text | None = None
    sequence: Count = 128
    coefficients: Annotated[list[float], Field(min_length=1)] | None = None
    intercept: float = 0.0
    noise: NotNegative = 0.0
    examples: Count = 1024


class Optimizer(KindedSection):
    KEYS = {
        "adamw": ("lr", "weight_decay", "beta1", "beta2", "epsilon"),
        "sgd": ("lr", "weight_decay", "momentum", "dampening", "nesterov"),
    }

    kind: Literal["adamw", "sgd"] = "adamw"
    lr: NotNegative = 3e-4
    weight_decay: NotNegative = 0.0
    beta1: Fraction = 0.9
    beta2: Fraction = 0.999
    epsilon: Positive = 1e-8
    momentum: Fraction = 0.0
    dampening: Annotated[float, Field(ge=0, le=1)] = 0.0
    nesterov: bool = False

    @model_validator(mode="after")
    def _momentum_is_there(self) -> Self:
        for key in ("nesterov", "dampening"):
            if getattr(self, key) and not self.momentum:
                raise Conflict(key, "needs momentum", "Set optimizer.momentum, for example to 0.9.")
        if self.nesterov and self.dampening:
            raise Conflict("dampening", "does not go with Nesterov momentum", "Remove one of them.")
        return self


class Schedule(KindedSection):
    KEYS = {"constant": (), "warmup_linear": ("warmup_steps", "final_lr")}

    kind: Literal["constant", "warmup_linear"] = "constant"
    warmup_steps: Natural = 0
    final_lr: NotNegative = 0.0


class Validation(Section):
    fraction: Fraction = 0.1
    every: Natural = 100
    batches: Count = 8


class Sample(Section):
    TEXT_KEYS: ClassVar = ("prompt", "tokens", "temperature", "top_k")

    every: Natural = 0
    prompt: Text | None = None
    tokens: Natural = 100
    temperature: NotNegative = 0.8
    top_k: Count | None = None
    inputs: list[list[float]] | None = None


class Checkpoint(Section):
    every: Natural = 100
    keep: Count = 2


class Mesh(Section):
    """How many chips each way of splitting the work takes."""

    data: Count = 1
    fsdp: Count = 1
    pipeline: Count = 1
    tensor: Count = 1

    @property
    def chips(self) -> int:
        return math.prod(self.model_dump().values())


class Wandb(Section):
    project: Text
    entity: Text | None = None
    name: Text | None = None


class Config(Section):
    version: Count = VERSION
    seed: Natural = 0
    output: Text | None = None
    model: Model = Model()
    lora: Lora | None = None
    data: Data = Data()
    loss: Literal["mse", "cross_entropy", "nll"] | None = None
    optimizer: Optimizer = Optimizer()
    schedule: Schedule = Schedule()
    steps: Count | None = None
    epochs: Count | None = None
    batch: Count = 4
    accumulation: Count = 1
    clip_norm: Positive | None = None
    precision: Literal["float32", "bfloat16"] = "float32"
    gradient_checkpointing: bool = False
    validation: Validation = Validation()
    sample: Sample | None = None
    checkpoint: Checkpoint = Checkpoint()
    mesh: Mesh = Mesh()
    wandb: Wandb | None = None

    @property
    def is_regression(self) -> bool:
        return self.model.kind == "linear"

    @property
    def loss_name(self) -> str:
        return self.loss or ("mse" if self.is_regression else "cross_entropy")

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        if self.steps is None and self.epochs is None:
            raise Conflict("steps", "is missing", "Give steps or epochs.")
        if self.steps and self.epochs:
            raise Conflict("epochs", "and 'steps' both say when to stop", "Remove one of them.")
        if self.lora and self.model.kind != "pretrained":
            raise Conflict("lora", "needs weights to adapt", "Set model.kind to pretrained, and give model.name.")
        (self._check_regression if self.is_regression else self._check_language_model)()
        return self

    def _check_regression(self) -> None:
        self.data.refuse(Data.TEXT_KEYS, "a linear model", "data.")
        if not self.data.coefficients:
            raise Conflict("data.coefficients", "is missing", "Give the weights to be learned, such as [2, -1].")
        if self.loss_name != "mse":
            raise Conflict("loss", f"is {self.loss}, which is for classes and not for a regression", "Use mse.")
        if self.sample:
            self.sample.refuse(Sample.TEXT_KEYS, "a linear model", "sample.")
            features = len(self.data.coefficients)
            if any(len(row) != features for row in self.sample.inputs or []):
                raise Conflict("sample.inputs", "has a row of the wrong length", f"Give {features} numbers a row.")

    def _check_language_model(self) -> None:
        self.data.refuse(Data.LINEAR_KEYS, "a language model", "data.")
        if not self.data.path:
            raise Conflict("data.path", "is missing", "Name the text file to train on.")
        if self.model.kind == "pretrained" and not self.model.name:
            raise Conflict("model.name", "is missing", "Name a model on the Hugging Face hub, or a folder.")
        if self.sample:
            self.sample.refuse(("inputs",), "a language model", "sample.")
