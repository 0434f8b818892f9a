"""Forms that onnx's own cases (benchmarks/onnx_nodes.py) lack, old opsets above all, against onnxruntime."""

import jax
import numpy as np
import pytest

import ttc
from support.compare import assert_same, draw, f32
from support.onnx_models import check, of_one_node, on_cpu, onnx, parsed
from ttc.frontends.onnx.graph import Walker, opsets_of
from ttc.frontends.onnx.precision import Precision

PRODUCT = 1e-2  # a float32 product has about 10 bits of each operand
X, IMAGE, LAST = f32(2, 3, 4), f32(1, 4, 5, 6), 2**63 - 1
WHOLE, DIVISORS = np.array([[-7, 7, 0], [5, -5, 9]]), np.array([2, -2, 3])
BYTES, KERNEL = draw("uint8", 1, 4, 5, 6), draw("uint8", 2, 4, 3, 3)
LENGTHS = np.int32([4, 2])


def case(op, opset, *inputs, **attributes):
    return pytest.param(*of_one_node(op, opset, inputs, **attributes), id=f"{op}-{opset}")


def recurrent(op, gates, *more, **attributes):
    weights = f32(2, gates * 3, 5), f32(2, gates * 3, 3), f32(2, gates * 6)
    return case(op, 14, f32(4, 2, 5), *weights, *more, hidden_size=3, direction="bidirectional", **attributes)


# What exporters compute shapes with, which is worked out at once where the inputs are constants.
FOLDED = [
    case("Unsqueeze", 11, X, axes=[0, -1]),
    case("Unsqueeze", 9, WHOLE, axes=[3, 0]),
    case("Squeeze", 11, f32(1, 3, 1), axes=[-1]),
    case("Squeeze", 13, f32(1, 3, 1)),
    case("Slice", 9, X, starts=[1, -3], ends=[LAST, -1], axes=[0, 2]),
    case("Slice", 13, X, [-1, 9], [-LAST, -9], [1, 2], [-1, -3]),
    case("Slice", 13, X, [-9], [-LAST], [1], [-1]),
    case("Split", 11, X, outputs=2, axis=-1, split=[1, 3]),
    case("Split", 11, X, outputs=3, axis=1),
    case("Pad", 10, X, pads=[0, 1, 2, 0, 0, 1], value=1.5),
    case("Pad", 13, X, [0, -1, 2, 0, 0, -1]),
    case("Pad", 11, IMAGE, [0, 0, 1, 2, 0, 0, 2, 1], mode="reflect"),
    case("Clip", 9, X, min=-0.5),
    case("Clip", 13, X, None, 0.5),
    case("ReduceSum", 11, X, axes=[-1, 0], keepdims=0),
    case("ReduceProd", 13, WHOLE + 1, axes=[1]),
    case("ReduceMax", 13, WHOLE, keepdims=0),
    case("Div", 13, WHOLE, DIVISORS),
    case("Mod", 13, WHOLE, DIVISORS),
    case("Mod", 13, WHOLE, DIVISORS, fmod=1),
    case("Pow", 13, X, 3.0),
    case("Cast", 9, X * 3, to=onnx.TensorProto.INT64),
    case("Gather", 11, X, [[-1, 0], [1, 1]], axis=1),
    case("Gather", 13, WHOLE, -1),
    case("GatherElements", 13, X, draw("int64", 1, 2, 2, low=-4, high=3), axis=2),
    case("Flatten", 11, X, axis=-1),
    case("Reshape", 9, X, [0, -1]),
    case("Expand", 9, f32(3, 1), [2, 1, 4]),
    case("Range", 11, 5, -3, -3),
]
OTHERS = [
    case("Softmax", 11, X),
    case("LogSoftmax", 9, X, axis=0),
    case("ReduceMean", 11, X, axes=[1]),
    case("TopK", 9, X, outputs=2, k=2, axis=1),
    case("Scatter", 9, f32(3, 3), np.array([[1, 0, 2]]), f32(1, 3)),
    case("Dropout", 10, X, ratio=0.3),
    case("BatchNormalization", 7, X, f32(3), f32(3, seed=1), f32(3, seed=2), f32(3, low=1, high=2)),
    case("Upsample", 7, IMAGE, scales=[1.0, 1.0, 2.0, 1.5]),
    case("Upsample", 9, IMAGE, [1.0, 1.0, 2.0, 2.0], mode="linear"),
    case("Resize", 10, IMAGE, [1.0, 1.0, 0.6, 0.7]),
    case(
        "Resize", 11, IMAGE, [0.0][:0], [0.0][:0], [1, 4, 7, 4], coordinate_transformation_mode="tf_half_pixel_for_nn"
    ),
    case("Resize", 13, IMAGE, None, [1, 1, 1.7, 0.6], mode="linear", coordinate_transformation_mode="align_corners"),
    case(
        "Resize", 13, IMAGE, None, None, [1, 4, 1, 9], mode="cubic", coordinate_transformation_mode="pytorch_half_pixel"
    ),
    case("MaxPool", 11, IMAGE, outputs=2, kernel_shape=[2, 3], strides=[2, 2], pads=[1, 1, 1, 0], ceil_mode=1),
    case("AveragePool", 11, IMAGE, kernel_shape=[2, 3], strides=[2, 2], auto_pad="SAME_LOWER"),
    case("AveragePool", 19, IMAGE, kernel_shape=[3, 3], strides=[3, 2], pads=[1] * 4, ceil_mode=1, count_include_pad=1),
    case("ConvInteger", 10, BYTES, KERNEL, np.array(7, "u1"), np.array(130, "u1"), pads=[1] * 4),
    case("com.microsoft.FastGelu", 17, X, f32(4)),
    case("com.microsoft.BiasGelu", 17, X, f32(4)),
    case("com.microsoft.QuickGelu", 17, X),
    case("com.microsoft.SkipLayerNormalization", 17, X, f32(2, 3, 4, seed=1), f32(4), f32(4, seed=1), f32(4, seed=2)),
    case("com.microsoft.SkipSimplifiedLayerNormalization", 17, X, f32(2, 3, 4, seed=1), f32(4), f32(4, seed=1)),
    case("SimplifiedLayerNormalization", 17, X, f32(4)),
]
IDS, MASK = draw("int32", 2, 3, low=0, high=4), np.int32([[1, 1, 1], [1, 1, 0]])
QUERY, KEY, PAST, ANGLES = f32(1, 2, 64), f32(1, 2, 32), f32(1, 2, 3, 16), f32(9, 8)
TABLES, HEADS = (np.cos(ANGLES), np.sin(ANGLES)), {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
PRODUCTS = [
    case("com.microsoft.RotaryEmbedding", 17, QUERY, np.array([[4, 2]]), *TABLES),
    case(
        "com.microsoft.RotaryEmbedding",
        17,
        QUERY,
        np.array([3]),
        *TABLES,
        interleaved=1,
        num_heads=2,
        rotary_embedding_dim=16,
    ),
    case(
        "com.microsoft.GroupQueryAttention",
        17,
        f32(1, 3, 128),
        *[None] * 4,
        np.int32([2]),
        np.int32(3),
        local_window_size=2,
        **HEADS,
    ),
    case(
        "com.microsoft.GroupQueryAttention",
        17,
        QUERY,
        KEY,
        -KEY,
        PAST,
        PAST + 1,
        np.int32([4]),
        np.int32(5),
        *TABLES,
        do_rotary=1,
        **HEADS,
    ),
    case(
        "com.microsoft.MatMulNBits",
        17,
        f32(2, 40),
        draw("uint8", 5, 3, 8),
        f32(5, 3),
        draw("uint8", 5, 2),
        K=40,
        N=5,
        bits=4,
        block_size=16,
    ),
    case("Conv", 11, IMAGE, f32(6, 2, 2, 3), f32(6), group=2, strides=[2, 2], auto_pad="SAME_UPPER"),
    case("ConvTranspose", 11, IMAGE, f32(4, 3, 3, 2), f32(6), group=2, strides=[2, 3], pads=[1, 0, 0, 1]),
    case("ConvTranspose", 11, X, f32(3, 2, 3), strides=[2], auto_pad="SAME_LOWER"),
    recurrent("LSTM", 4, LENGTHS, f32(2, 2, 3), f32(2, 2, 3, seed=1), f32(2, 9), outputs=3),
    recurrent("GRU", 3, LENGTHS, outputs=2, linear_before_reset=1),
    recurrent("RNN", 1, None, f32(2, 2, 3), outputs=2, activations=["LeakyRelu", "Tanh"], activation_alpha=[0.3]),
    case("com.microsoft.FusedMatMul", 17, X, f32(5, 4), transB=1, alpha=0.5),
    case("com.microsoft.FusedGemm", 17, f32(3, 4), f32(5, 4), f32(5), transB=1, activation="Relu"),
    case("com.microsoft.FusedConv", 17, IMAGE, f32(2, 4, 3, 3), activation="Clip", activation_params=[0.0, 6.0]),
    case("com.microsoft.Attention", 17, X, f32(4, 12), f32(12), MASK.sum(1, "i"), num_heads=2, unidirectional=1),
    case("com.microsoft.MultiHeadAttention", 17, X, X * 2, X + 1, f32(12), MASK, num_heads=2),
    case(
        "com.microsoft.EmbedLayerNormalization",
        17,
        IDS,
        MASK,
        f32(5, 4),
        f32(6, 4),
        f32(2, 4),
        f32(4),
        f32(4),
        MASK,
        outputs=2,
    ),
]


@pytest.mark.parametrize(("model", "inputs"), FOLDED + OTHERS)
def test_an_op_agrees(model, inputs):
    check(model, inputs)


@pytest.mark.parametrize(("model", "inputs"), PRODUCTS)
def test_a_product_agrees(model, inputs):
    check(model, inputs, PRODUCT)


@pytest.mark.parametrize(("model", "inputs"), FOLDED)
def test_an_op_on_constants_is_worked_out_at_once(model, inputs):
    held = onnx.ModelProto.FromString(model.SerializeToString())
    held.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in inputs.items())
    with jax.enable_x64(True):
        results = Walker("", None, {}, opsets_of(held), Precision(None)).run_graph(held.graph, {})
    assert all(isinstance(x, np.ndarray) for x in results)
    assert_same(results, on_cpu(model, inputs), 1e-6)


def test_opset_6_broadcasts_from_an_axis():
    model, inputs = of_one_node("Sub", 6, [X, f32(3)], broadcast=1, axis=1)
    assert_same(ttc.compile(model.SerializeToString())(**inputs), X - f32(3)[:, None], 1e-6)


CONTROL = """g (float[3] x, bool c, int64 n) => (float[3] a, float[3] b, float[3] d, float[K, 3] e, float[3] f) {
    a = If(c) <then_branch = t () => (float[3] y) { y = Neg(x) }, else_branch = e () => (float[3] z) { z = Abs(x) }>
    b = Loop(n, , x) <body = b (int64 i, bool go, float[3] v) => (bool on, float[3] w) {
        on = Identity(go)  k = Cast<to = 1>(i)  w = Add(v, k) }>
    d, e = Loop(steps, yes, x) <body = b (int64 i, bool go, float[3] v) => (bool on, float[3] w, float[3] kept) {
        on = Identity(go)  w = Add(v, x)  kept = Identity(v) }>
    f = Loop(, c, x) <body = b (int64 i, bool go, float[3] v) => (bool on, float[3] w) {
        w = Add(v, v)  s = ReduceL1<keepdims = 0>(w)  on = Less(s, limit) }>
}"""


@pytest.mark.parametrize(("condition", "steps"), [(True, 3), (False, 70)])
def test_branches_and_loops(condition, steps):
    model = parsed(CONTROL, steps=steps, yes=True, limit=np.float32(50))
    check(model, {"x": f32(3), "c": np.array(condition), "n": np.array(4)})


def test_a_function_of_the_model_takes_attributes_and_their_defaults():
    text = """g (float[3] x) => (float[3] z) { y = own.Leak<slope = 0.5>(x)  z = own.Leak(y) }
        <domain: "own", opset_import: ["": 17]>
        Leak <slope: float = 0.25> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }"""
    assert ttc.compile(parsed(text).SerializeToString())([-8, 0, 8]).tolist() == [-1, 0, 8]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "words"),
    [
        ("Unique", [X], {}, "the op 'Unique' is not supported"),
        ("own.Relu", [X], {}, "the op 'own.Relu' is not supported"),
        ("Reshape", [X, np.array([6, 4])], {}, "needs the values of 'in1'"),
        ("Add", [X, f32(5)], {}, r"cannot take float32\[2, 3, 4\], float32\[5\]"),
        ("Gather", [X, [2]], {}, "from 2 to 2 are not all among 2"),
        ("Relu", [X], {"slope": 2.0}, "attribute slope=2.0"),
        ("Relu", [X, X], {}, "with its input 1"),
        ("Relu", [X], {"outputs": 2}, "with 2 outputs"),
        ("Pad", [X, [0] * 6], {"mode": "mirror"}, "mode='mirror'"),
        ("Dropout", [X, 0.5, True], {}, "training mode"),
    ],
)
def test_a_refusal_names_the_op_and_its_node(op, inputs, attributes, words):
    with pytest.raises(ttc.TtcError, match=f"^<bytes>:the_node: error: .*{words}"):
        ttc.compile(of_one_node(op, 17, inputs, **attributes)[0].SerializeToString())
