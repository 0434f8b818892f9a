"""Run-time checks, which the host makes without holding up the device."""

from ttc.dialects import ttcore, ttir
from ttc.dialects.kit import Op, Tensor
from ttc.passes.lower.forms import Forms, usual_form
from ttc.runtime import host
from ttc.runtime.host.checks import CONDITION, FLAG


def is_check(op: Op) -> bool:
    return isinstance(op, ttir.CustomCall) and op.target in (CONDITION, FLAG)


def lower_check(forms: Forms, op: Op) -> None:
    assert isinstance(op, ttir.CustomCall)
    if op.target == FLAG and not isinstance(op.block.parent, ttcore.While | ttcore.Case):  # it is read as a result is
        op.clone(lambda flag: ttcore.Store(forms.get(flag, usual_form(flag.spec)), flag.dtype))
    elif op.config.get("on_host"):
        op.clone(_repeated_on_host(forms, op).__getitem__)
    else:
        op.clone(forms.on_host)


def _repeated_on_host(forms: Forms, check: Op) -> dict[Tensor, Tensor]:
    """The operands, worked out again from what the host has, whether or not the device needs them too."""
    copies: dict[Tensor, Tensor] = {}
    pending = list(check.operands)
    while pending:
        x = pending.pop()
        op, stand_in = x.producer, forms.stand_ins.get(x)
        if x in copies:
            continue
        if not op or not op.operands or not host.runs(op.name) or (stand_in and not stand_in.spec.on_device):
            copies[x] = forms.on_host(x)
        elif missing := [operand for operand in op.operands if operand not in copies]:
            pending += [x, *missing]
        else:
            (copies[x],) = op.clone(copies.__getitem__).results
    return copies
