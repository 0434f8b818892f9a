"""A model and its optimiser on their devices, with the compiled programs that work on them."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import optax

from ttc.hardware.errors import TtcError
from ttc.models.nn.parameters import Parameters, named_parameters
from ttc.models.training.checkpoints import Snapshot
from ttc.models.training.config import Config
from ttc.models.training.data import Batch, Dataset
from ttc.models.training.layout import Layout, on_host, placed
from ttc.models.training.models import make_blueprint
from ttc.models.training.optimizers import make_optimizer, make_schedule, moments_of, with_moments
from ttc.models.training.randomness import KEY_WORDS, dropout_keys
from ttc.models.training.steps import State, Steps


class Trainer:
    def __init__(
        self, config: Config, dataset: Dataset, devices: Sequence[Any], options: Mapping[str, Any] | None = None
    ) -> None:
        self.config, self.dataset, self.step = config, dataset, 0
        self.blueprint = make_blueprint(config, dataset)
        self.layout = layout = Layout(config, self.blueprint.shapes, devices)
        self._steps = Steps(config, self.blueprint.shapes, layout, make_optimizer(config, dataset.steps))
        self._schedule = make_schedule(config, dataset.steps)
        frozen, everything = self.blueprint.frozen_shapes, named_parameters(self.blueprint.shapes)
        trained = layout.stacked_shapes({name: shape for name, shape in everything.items() if name not in frozen})
        self._frozen_shapes = layout.stacked_shapes(frozen)
        self._shapes = State(trained, jax.eval_shape(self._steps.optimizer.init, trained))
        optimizer = optax.tree.map_params(
            self._steps.optimizer,
            lambda _, sharding: sharding,
            self._shapes.optimizer,
            layout.stored(trained),
            transform_non_params=lambda _: layout.replicated,
        )
        self._shardings = State(layout.stored(trained), optimizer)
        self._jit = functools.partial(jax.jit, compiler_options=dict(options or {}))
        self._loss = self._jit(
            self._steps.loss, in_shardings=(layout.stored(self._frozen_shapes | trained), layout.batch)
        )
        self._predict = self._jit(self._steps.predict)

    @functools.cached_property
    def program(self) -> Any:
        """The compiled step, from shapes alone."""
        layout = self.layout
        step = self._jit(
            self._steps.train_step,
            in_shardings=(self._shardings, layout.stored(self._frozen_shapes), layout.batch, layout.replicated),
            out_shardings=(self._shardings, layout.replicated),
            donate_argnums=0,
        )
        keys = jax.ShapeDtypeStruct((self.config.accumulation, KEY_WORDS), np.uint32)
        with self._plain_errors():
            return step.lower(self._shapes, self._frozen_shapes, self.dataset.batch_shapes(), keys).compile()

    @property
    def parameter_count(self) -> int:
        return sum(shape.size for shape in self._shapes.parameters.values())

    @functools.cached_property
    def frozen_digest(self) -> str | None:
        """Checkpoints hold only what is trained, and know the rest by this."""
        return Snapshot(0, frozen, {}).checksum() if (frozen := self.blueprint.frozen()) else None

    @functools.cached_property
    def _frozen(self) -> Parameters:
        return placed(self.layout.stack(self.blueprint.frozen()), self.layout.stored(self._frozen_shapes))

    def shapes(self) -> Snapshot:
        """What a snapshot must look like."""
        parameters = jax.eval_shape(self.layout.unstack, self._shapes.parameters)
        return Snapshot(0, parameters, dict.fromkeys(moments_of(self._shapes.optimizer), parameters))

    def initialise(self) -> None:
        parameters = self.blueprint.initialise()
        zeros = jax.tree.map(np.zeros_like, parameters)
        self.restore(Snapshot(0, parameters, dict.fromkeys(moments_of(self._shapes.optimizer), zeros)))

    def restore(self, snapshot: Snapshot) -> None:
        moments = {name: self.layout.stack(moment) for name, moment in snapshot.moments.items()}
        optimizer = with_moments(self._shapes.optimizer, moments, snapshot.step)
        with self._plain_errors():
            self._state = placed(State(self.layout.stack(snapshot.parameters), optimizer), self._shardings)
        self.step = snapshot.step

    def snapshot(self) -> Snapshot:
        with self._plain_errors():
            parameters, optimizer = jax.tree.map(on_host, self._state)
        moments = {name: self.layout.unstack(moment) for name, moment in moments_of(optimizer).items()}
        return Snapshot(self.step, self.layout.unstack(parameters), moments)

    def _placed(self, batch: Batch) -> Batch:
        return placed(batch, jax.tree.map(lambda _: self.layout.batch, batch))  # type: ignore[no-any-return]

    def advance(self) -> dict[str, float]:
        """Takes one step, and gives its figures."""
        with jax.default_device(jax.local_devices(backend="cpu")[0]):
            rate = float(self._schedule(self.step) if callable(self._schedule) else self._schedule)  # type: ignore[arg-type]
        keys = dropout_keys(self.config.seed, self.step, self.config.accumulation)
        with self._plain_errors():
            self._state, figures = self.program(
                self._state, self._frozen, self._placed(self.dataset.batch(self.step)), keys
            )
        self.step += 1
        return {name: float(value) for name, value in figures.items()} | {"lr": rate}

    def validation_loss(self) -> float:
        with self._plain_errors():
            parameters = self._frozen | self._state.parameters
            losses = [float(self._loss(parameters, self._placed(batch))) for batch in self.dataset.validation_batches()]
        return sum(losses) / len(losses)

    def predict(self, inputs: np.ndarray, position: int = 0) -> np.ndarray:
        with self._plain_errors():
            return on_host(self._predict(self._frozen | self._state.parameters, inputs, np.int32(position)))

    @contextlib.contextmanager
    def _plain_errors(self) -> Iterator[None]:
        """The plugin's errors reach JAX as text. From its second call on, a program raises them as ValueError."""
        try:
            yield
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            code, _, text = str(error).partition(": ")
            if not code.isupper():
                raise
            plain = TtcError.from_text(text)
            if code == "RESOURCE_EXHAUSTED":
                plain.location, plain.remedy = "", _ways_to_shrink(self.config)
            raise plain from None


def _ways_to_shrink(config: Config) -> str:
    has_blocks = not config.is_regression
    ways = {
        "a smaller batch with more accumulation": config.batch > config.mesh.data * config.mesh.fsdp,
        "gradient_checkpointing: true": has_blocks and not config.gradient_checkpointing,
        "precision: bfloat16": config.precision == "float32",
        "lora": config.model.kind == "pretrained" and not config.lora,
        "a smaller data.sequence or model": has_blocks,
        "a mesh of more chips": True,
    }
    return f"In the config, try {'; '.join(way for way, applies in ways.items() if applies)}."
