"""Decides which choices of formats to run. Only one that was run and passed is ever the answer."""

import dataclasses
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ttc.compiler.accuracy import metrics
from ttc.compiler.accuracy.checking import reference_outputs
from ttc.compiler.accuracy.recording import PairedProgram, run
from ttc.compiler.tuning.losses import Choice, Losses
from ttc.compiler.tuning.products import Compiled, Layer, Probe, compile_with_layers
from ttc.compiler.weight_formats import Rules, read_rules, spell_rules
from ttc.hardware.errors import InputError
from ttc.hardware.estimate import estimate_program
from ttc.hardware.wording import printable, time_text
from ttc.passes.naming import WEIGHT_FORMATS
from ttc.passes.weights.names import format_for
from ttc.runtime.devices.device import Device

DEFAULT_RUNS, LEAST_RUNS = 12, 3
_FOUR_BITS, _EIGHT_BITS, _SIXTEEN_BITS, _EXACT = range(len(WEIGHT_FORMATS))
_AIM, _RETREAT = 0.98, 0.9  # the share of the budget that a plan spends, and what is left of that after a miss


@dataclass(frozen=True)
class Tuning:
    """As text, it is a file that the option `weight_formats` takes."""

    rules: Rules
    pcc: float  # of the worst output
    estimated_us: float
    untuned_us: float
    runs: int
    conditions: str

    @property
    def weight_formats(self) -> str:
        return spell_rules(self.rules)

    @property
    def summary(self) -> str:
        times = f"an estimated {time_text(self.estimated_us)} against {time_text(self.untuned_us)} untuned"
        return f"PCC {self.pcc:.6f}, {times}, after {self.runs} run{'s' * (self.runs > 1)}"

    def __str__(self) -> str:
        rules = (f"{name} = {chosen}" for name, chosen in self.rules)
        return "\n".join([f"# ttc tune, for {self.conditions}", f"# {self.summary}", *rules])


@dataclass(frozen=True)
class _Trial:
    rules: Rules
    passes: bool
    pcc: float
    loss: float
    times: tuple[float, float]  # of the program, and of its products, which decide where the host sets the pace


def tune_formats(
    paired: PairedProgram,
    inputs: Sequence[np.ndarray],
    device: Device,
    min_pcc: float,
    runs: int = DEFAULT_RUNS,
    progress: Callable[[str], None] = lambda line: None,
) -> Tuning:
    if not 0 < min_pcc < 1:
        raise InputError(f"the least PCC must lie between 0 and 1, so it cannot be {min_pcc}", remedy="Try 0.99.")
    if runs < LEAST_RUNS:
        raise InputError(f"tuning needs at least {LEAST_RUNS} runs, not {runs}")
    if not device.has_values:
        raise InputError(f"the {device.name} device computes no values to tune by", remedy="Use the sim device.")
    search = _Search(paired, inputs, device, min_pcc, progress)
    search.explore(runs)
    best = min((trial for trial in search.trials.values() if trial.passes), key=lambda trial: trial.times)
    options = paired.compilation.options
    conditions = f"{printable(paired.program.name)} with target={options.target} and precision={options.precision}"
    untuned_us = estimate_program(paired.program).estimated_us
    return Tuning(best.rules, best.pcc, best.times[0], untuned_us, len(search.trials), conditions)


class _Search:
    def __init__(
        self,
        paired: PairedProgram,
        inputs: Sequence[np.ndarray],
        device: Device,
        min_pcc: float,
        progress: Callable[[str], None],
    ) -> None:
        self._compilation, self._inputs, self._device = paired.compilation, inputs, device
        self._min_pcc, self._progress = min_pcc, progress
        self._pinned = read_rules(paired.compilation.options.weight_formats)
        if all(format_for([name], self._pinned) for name in paired.program.weight_formats):
            remedy = (
                "ttc tunes the right operands of products that no call changes, and that weight_formats leaves open."
            )
            raise InputError("the model has no weights to tune", remedy=remedy)
        self._references = reference_outputs(paired, inputs)
        self.trials: dict[Choice, _Trial] = {}
        self._layers: list[Layer] = []

    def explore(self, runs: int) -> None:
        compiled = self._compile((("*", WEIGHT_FORMATS[_EIGHT_BITS]),))
        self._layers = [layer for layer in compiled.shapes if not format_for(layer, self._pinned)]
        self._ns = np.full((len(self._layers), len(WEIGHT_FORMATS)), np.inf)
        probe = Probe(self._device, compiled.layers)
        safe = _EIGHT_BITS
        if self._run(self._all(safe), compiled, probe.as_device()).passes:
            if self._run(self._all(_FOUR_BITS)).passes:
                return
        else:
            safe = _EXACT
            if not (exact := self._run(self._all(safe))).passes:
                raise InputError(
                    f"even with exact weights, the model does not reach {self._min_pcc}: its PCC is {exact.pcc:.6f}",
                    remedy="Ask for less, or let `ttc check` find where the accuracy is lost.",
                )
            for step in _FOUR_BITS, _SIXTEEN_BITS:
                self._note_times(self._all(step), self._compile(self._rules(self._all(step))))
        usual = float(np.median(list(probe.errors.values()) or [1]))
        probes = (runs - len(self.trials)) // 2
        kinds = _kinds(self._layers, compiled, probes + 1)
        losses = Losses([probe.errors.get(layer, usual) for layer in self._layers], kinds, 1 - self._min_pcc)
        self._weigh_kinds(kinds, safe, probes)
        self._close_in(losses, safe, runs)

    def _weigh_kinds(self, kinds: Sequence[int], safe: int, runs: int) -> None:
        """Rounds one kind of layer at a time, the costliest kinds first. The last follows from the others."""
        rough = _FOUR_BITS if safe == _EIGHT_BITS else _EIGHT_BITS
        savings = np.bincount(kinds, self._ns[:, safe] - self._ns[:, rough])
        for probed in np.argsort(-savings, kind="stable")[:-1][:runs]:
            self._run(tuple(rough if kind == probed else safe for kind in kinds))

    def _close_in(self, losses: Losses, safe: int, runs: int) -> None:
        aim = _AIM
        while len(self.trials) < runs:
            losses.fit({choice: trial.loss for choice, trial in self.trials.items()})
            is_last = len(self.trials) == runs - 1  # a miss could not be mended
            choice = losses.plan(self._ns, self._all(safe), aim * (_RETREAT if is_last else 1))
            if choice in self.trials and self.trials[choice].passes:
                return
            if not (self.trials.get(choice) or self._run(choice)).passes:
                aim *= _RETREAT

    def _all(self, step: int) -> Choice:
        return (step,) * len(self._layers)

    def _rules(self, choice: Choice) -> Rules:
        chosen = {name: WEIGHT_FORMATS[step] for layer, step in zip(self._layers, choice) for name in layer}
        return tuple(chosen.items())

    def _compile(self, rules: Rules) -> Compiled:
        options = dataclasses.replace(self._compilation.options, weight_formats=spell_rules(rules + self._pinned))
        return compile_with_layers(dataclasses.replace(self._compilation, options=options))

    def _note_times(self, choice: Choice, compiled: Compiled) -> None:
        if len(set(choice)) == 1:
            self._ns[:, choice[0]] = [compiled.ns.get(layer, 0) for layer in self._layers]

    def _run(self, choice: Choice, compiled: Compiled | None = None, device: Device | None = None) -> _Trial:
        compiled = compiled or self._compile(self._rules(choice))
        self._note_times(choice, compiled)
        results = run(compiled.program, self._inputs, device or self._device)
        outputs = [metrics.compare("", got, wanted) for got, wanted in zip(results, self._references)]
        trial = self.trials[choice] = _Trial(
            self._rules(choice) + self._pinned,
            all(output.reaches(self._min_pcc) for output in outputs),
            min(output.score for output in outputs),
            max(output.loss for output in outputs),
            (estimate_program(compiled.program).estimated_us, sum(compiled.ns.values())),
        )
        counts = ", ".join(f"{count} {WEIGHT_FORMATS[step]}" for step, count in sorted(Counter(choice).items()))
        verdict = f"PCC {trial.pcc:.6f} {'passes' if trial.passes else 'fails'}"
        self._progress(f"run {len(self.trials)}: {counts}: {verdict}, estimated {time_text(trial.times[0])}")
        return trial


def _kinds(layers: Sequence[Layer], compiled: Compiled, least: int) -> list[int]:
    """Layers are of one kind if their shapes agree, and their names but for the numbers. Too few kinds are halved."""
    found: dict[object, list[Layer]] = {}
    for layer in layers:
        found.setdefault((re.sub(r"constant_\w+|\d+", "", layer[0]), compiled.shapes[layer]), []).append(layer)
    kinds = sorted(found.values(), key=len)
    while len(kinds) < min(least, len(layers)):
        largest = kinds.pop()
        kinds = sorted([*kinds, largest[: len(largest) // 2], largest[len(largest) // 2 :]], key=len)
    numbers = {layer: number for number, kind in enumerate(kinds) for layer in kind}
    return [numbers[layer] for layer in layers]
