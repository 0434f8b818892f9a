"""The data, the optimisers and the losses, against their definitions."""

import numpy as np
import pytest

pytest.importorskip("flax")
pytest.importorskip("optax")
pytest.importorskip("pydantic")
pytest.importorskip("safetensors")

from ttc.hardware.errors import InputError
from ttc.models.training.data import load_dataset
from ttc.models.training.losses import mean_loss
from ttc.models.training.optimizers import make_optimizer, make_schedule


def test_an_epoch_has_each_example_once_and_none_for_validation(configure, regression):
    data = load_dataset(configure(*regression, "data.examples=80", "validation.fraction=0.2", "epochs=2"))
    first, second = (np.concatenate([data.batch(step).inputs[0, :, 0] for step in steps]) for steps in ((0, 1), (2, 3)))
    assert data.steps == 4 and len(set(first)) == 64
    assert set(first) == set(second) and list(first) != list(second)
    assert not set(first) & {value for batch in data.validation_batches() for value in batch.inputs[0, :, 0]}


def test_targets_are_the_next_tokens_and_the_end_is_held_out(configure, tiny_gpt, tmp_path):
    letters = [chr(0x4E00 + index) for index in range(200)]
    (tmp_path / "t.txt").write_text("".join(letters), encoding="utf-8-sig")
    data = load_dataset(configure(*tiny_gpt, f"data.path={tmp_path / 't.txt'}"))
    inputs, targets = map(np.stack, zip(*map(data.batch, range(300))))
    np.testing.assert_array_equal(targets, inputs + 1)
    assert (data.vocabulary.size, inputs.min(), targets.max()) == (200, 0, 179)
    held_out = np.stack(data.validation_batches())
    assert (held_out.min(), held_out.max()) == (180, 199)


def test_a_hugging_face_tokenizer(configure, tiny_gpt, tmp_path):
    pytest.importorskip("tokenizers")
    (tmp_path / "tokenizer.json").write_text(
        """{"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "WhitespaceSplit"},
            "truncation": {"max_length": 4, "strategy": "LongestFirst", "stride": 0, "direction": "Right"},
            "model": {"type": "WordLevel", "unk_token": "?", "vocab": {"?": 0, "tile": 1, "core": 2}}}"""
    )
    data = load_dataset(configure(*tiny_gpt, f"data.tokenizer={tmp_path}"))
    assert (data.vocabulary.size, len(data.tokens)) == (3, 2000)
    assert data.vocabulary.encode("core mesh tile").tolist() == [2, 0, 1]
    saved, text = data.vocabulary.describe(), (tmp_path / "tokenizer.json").read_text()
    for tokens, continues in ('"tile": 1, "core": 2, "mesh": 3', True), ('"core": 1, "tile": 2', False):
        (tmp_path / "tokenizer.json").write_text(text.replace('"tile": 1, "core": 2', tokens))
        assert load_dataset(configure(*tiny_gpt, f"data.tokenizer={tmp_path}")).vocabulary.continues(saved) == continues
    assert not data.vocabulary.continues({"characters": "abc"})


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "0 tokens for training"), (b"ab" * 20, "4 tokens for validation"), (b"caf\xe9 ", "not UTF-8 at byte 3")],
)
def test_a_bad_text(configure, tiny_gpt, tmp_path, content, message):
    (tmp_path / "t.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_dataset(configure(*tiny_gpt, f"data.path={tmp_path / 't.txt'}"))


@pytest.mark.parametrize(("dampening", "nesterov"), [(0, False), (0.3, False), (0, True)])
def test_sgd_is_pytorchs(configure, regression, dampening, nesterov):
    settings = ["momentum=0.9", "weight_decay=0.05", f"dampening={dampening}", f"nesterov={nesterov}"]
    optimizer = make_optimizer(configure(*regression, "clip_norm=2", *(f"optimizer.{one}" for one in settings)), 3)
    weight, velocity = np.float32(1.5), None
    state = optimizer.init(weight)
    for gradient in np.float32([1, -5, 0.5]):
        update, state = optimizer.update(gradient, state, weight)
        decayed = np.clip(gradient, -2, 2) + 0.05 * weight
        velocity = decayed if velocity is None else 0.9 * velocity + (1 - dampening) * decayed
        assert update == pytest.approx(-0.1 * (decayed + 0.9 * velocity if nesterov else velocity), 1e-5)
        weight += np.float32(update)


@pytest.mark.parametrize(
    ("warmup", "rates"), [(3, [2, 4, 6, 4.5, 3, 1.5]), (0, [6, 5.1, 4.2, 3.3, 2.4, 1.5]), (6, [1, 2, 3, 4, 5, 6])]
)
def test_warm_up_then_linear(configure, regression, warmup, rates):
    overrides = ["optimizer.lr=6", f"schedule={{kind: warmup_linear, warmup_steps: {warmup}, final_lr: 1.5}}"]
    np.testing.assert_allclose(make_schedule(configure(*regression, *overrides), 6)(np.arange(6)), rates, 1e-6)


def test_losses():
    logits, labels = np.log(np.float32([[1, 3], [2, 2]])), np.int32([1, 0])
    for name in ("cross_entropy", "nll"):
        assert mean_loss(name, logits, labels) == pytest.approx(-np.log([0.75, 0.5]).mean())
    assert mean_loss("mse", np.float32([[1, 3], [2, 2]]), labels) == (1 + 4 + 1 + 4) / 4
    assert mean_loss("mse", np.float32([[1], [2]]), np.float32([[0], [5]])) == 5
