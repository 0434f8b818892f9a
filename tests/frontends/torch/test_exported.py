import numpy as np
import pytest

from ttc.compiler.options import Options
from ttc.compiler.pipeline import compile_source
from ttc.hardware.errors import CompileError, InputError
from ttc.runtime.api import CompiledProgram

torch = pytest.importorskip("torch")
from ttc.frontends.torch.exported import to_stablehlo  # noqa: E402


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.dropout = torch.nn.Embedding(9, 4), torch.nn.Dropout()

    def forward(self, attention_mask):
        return self.dropout(self.table(attention_mask.cumsum(1) * attention_mask)).relu_()


def compiled(*args, **kwargs):
    return CompiledProgram(compile_source(to_stablehlo(*args, **kwargs).source, Options()))


@torch.no_grad()
def test_weights_are_held_or_passed_and_dynamic_shapes_are_fixed():
    model, mask = Model().eval(), torch.tensor([[0, 1, 1, 1, 1]])
    program = torch.export.export(model, (mask[:, :3],), dynamic_shapes=[{1: torch.export.Dim.AUTO}])
    held, passed = compiled(program, [(1, 5)]), compiled(program, [(1, 5)], hold_weights=False)
    np.testing.assert_array_equal(held(mask.numpy()), model(mask))
    np.testing.assert_array_equal(passed(model.table.weight.numpy(), mask.numpy()), model(mask))
    assert not held.report()["host_ops"]
    with pytest.raises(InputError, match="'attention_mask' has the dynamic shape"):
        to_stablehlo(program)


def test_integers_do_not_wrap_round():
    class Square(torch.nn.Module):
        def forward(self, x):
            return x * x

    x = torch.tensor([100_000, -3])
    assert compiled(torch.export.export(Square(), (x,)))(x.numpy()).tolist() == [10**10, 9]


def test_dropout_is_refused():
    with pytest.raises(CompileError, match="draws random numbers"):
        to_stablehlo(torch.export.export(Model(), (torch.ones(1, 3, dtype=torch.long),)))


@torch.no_grad()
def test_a_weight_is_not_repeated_for_each_user_after_attention():
    class Step(torch.nn.Linear):
        def forward(self, query, cache):
            heads = torch.softmax(query @ cache.mT, -1) @ cache
            return super().forward(heads.transpose(1, 2).contiguous().reshape(len(query), 1, -1))

    model = Step(128, 32, bias=False, dtype=torch.bfloat16)
    for users in 1, 3:  # with one, all heads share a matrix too
        inputs = [torch.randn(users, *shape, dtype=torch.bfloat16) / 2 for shape in ((4, 1, 32), (1, 64, 32))]
        program = compiled(torch.export.export(model, tuple(inputs)))
        ops = program.report()["ops"]
        assert "ttnn.repeat" not in ops and ops["ttnn.matmul"] == 1, ops
        result = program(*(x.float().numpy() for x in inputs))
        np.testing.assert_allclose(result.astype(np.float32), model(*inputs).float(), atol=0.01)
