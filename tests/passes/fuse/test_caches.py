"""Caches are written in place and read only where they are filled, with the values that the CPU gives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import ttc
from support.cache_forms import WRITES, attend, bf16, blended, calls, checked, compiled, decoding, step_arguments, up_to

UPDATE, FILL, DECODE = "paged_update_cache", "paged_fill_cache", "scaled_dot_product_attention_decode"


def decodes(program):
    return [op for op in program._program.main.walk() if op.name.endswith(DECODE)]


def assert_in_place(program, updates=2):
    assert calls(program).get(UPDATE) == updates and "clone" not in calls(program)
    assert decodes(program) and all(op.cur_pos_tensor and not op.attn_mask for op in decodes(program))


@pytest.mark.parametrize("name", WRITES)
def test_each_spelling_writes_in_place_and_keeps_its_meaning_out_of_range(name):
    assert_in_place(checked(decoding(WRITES[name]), step_arguments()))


def test_a_blend_is_a_write_only_for_finite_values():
    assert_in_place(checked(decoding(blended), step_arguments(), precision="balanced"))
    assert UPDATE not in calls(compiled(decoding(blended), step_arguments()))


@pytest.mark.parametrize(
    "sizes",
    [{"length": 45}, {"length": 300}, {"size": 40}, {"users": 35, "heads": 1}, {"group": 20}, {"users": 1}],
    ids=str,
)
def test_any_length_head_size_and_number_of_users(sizes):
    program = checked(decoding(WRITES["indexed"]), step_arguments(**sizes))
    assert_in_place(program, 2 + 2 * (sizes.get("users", 1) > 32))


def test_more_heads_than_a_call_takes():
    assert_in_place(checked(decoding(WRITES["indexed"]), step_arguments(heads=34, length=32, group=1)))


LAYOUTS = {  # the order of the dimensions, and whether the last two are joined
    "positions before heads": ((0, 2, 1, 3), False),
    "joined heads": ((0, 2, 1, 3), True),
    "positions first": ((2, 0, 1, 3), False),
    "heads first": ((1, 0, 2, 3), False),
    "transposed": ((0, 1, 3, 2), False),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_any_layout_stays_arranged_between_a_prompt_and_its_steps(name):
    order, is_joined = LAYOUTS[name]
    keys, values, *rest = step_arguments()

    def stored(x):
        x = x.transpose(order)
        return x.reshape(*x.shape[:2], -1) if is_joined else x

    def heads(x):
        return x.reshape([keys.shape[d] for d in order]).transpose(np.argsort(order))

    def place(user, position):
        return tuple((user, 0, position, 0)[d] for d in order)[: 4 - is_joined]

    def step(keys, values, q, k, v, positions):
        def write(cache, x, position):
            return lax.dynamic_update_slice_in_dim(cache, x, position, [d for d in order if d].index(2))

        axis = order.index(0)
        keys, values = (
            jax.vmap(write, (axis, axis, 0), axis)(*each, positions)
            for each in ((keys, stored(k)), (values, stored(v)))
        )
        return keys, values, attend(q, heads(keys), heads(values), up_to(64, positions))

    def prefill(keys, values, q, k, v, user):
        written = (lax.dynamic_update_slice(c, stored(x), place(user, 0)) for c, x in ((keys, k), (values, v)))
        return *written, attend(q, k, v, jnp.tri(32, dtype=bool))

    caches = stored(keys), stored(values)
    stepping = checked(step, (*caches, *rest))
    filling = checked(prefill, (*caches, *step_arguments(users=1, rows=32)[2:5], np.int32(2)))
    assert_in_place(stepping)
    assert calls(filling)[FILL] == 2 and "clone" not in calls(filling)
    assert kept_forms(stepping) == kept_forms(filling) and len(kept_forms(stepping)) == 1


def kept_forms(program):
    """In which the caches come and go."""
    ops = [op for op in program._program.main.operations if getattr(op, "arrangement", None)]
    assert len(ops) == 4
    return {(op.arrangement, op.result if op.name == "ttcore.load" else op.input) for op in ops}


PROMPTS = {  # its rows, how it is written, and the calls that do so
    "whole tiles": (32, lambda c, x, n: c.at[n, :, :32].set(x[0]), {FILL: 1}),
    "ragged": (40, lambda c, x, n: lax.dynamic_update_slice(c, x, (n, 0, 0, 0)), {FILL: 2}),
    "from a known position": (70, lambda c, x, n: lax.dynamic_update_slice(c, x, (n, 0, 7, 0)), {FILL: 3}),
    "a chunk": (32, lambda c, x, n: lax.dynamic_update_slice(c, x, (1, 0, 32 * n, 0)), {FILL: 1}),
    "from any position": (20, lambda c, x, n: lax.dynamic_update_slice(c, x, (n, 0, 9 * n, 0)), {FILL: 1}),
    "a few rows": (3, lambda c, x, n: lax.dynamic_update_slice(c, x, (n, 0, 31 * n, 0)), {UPDATE: 3}),
    "at any positions": (12, lambda c, x, n: c.at[1:2, :, 13 * n + 5 * jnp.arange(12)].set(x), {FILL: 1}),
}


@pytest.mark.parametrize("name", PROMPTS)
def test_a_prompt_fills_its_part(name):
    rows, write, expected = PROMPTS[name]
    cache, x = bf16(3, 2, 96, 32), bf16(1, 2, rows, 32)
    program = checked(write, (cache, x, np.int32(1)), donated=(0,))
    assert {kind: count for kind, count in calls(program).items() if kind in (FILL, UPDATE, "clone")} == expected
    beyond = jax.jit(write)(*jax.device_put((cache, x, np.int32(5)), jax.devices("cpu")[0]))
    np.testing.assert_array_equal(program(cache, x, np.int32(5)), beyond)


def layer(keys, values, q, k, v, positions):
    keys, values, heads = decoding(WRITES["indexed"])(keys, values, q, k, v, positions)
    return heads, (keys, values)


def indexed_layers(keys, values, q, k, v, positions):
    for n in range(len(keys)):
        keys, values = (c.at[n, jnp.arange(4), :, positions].set(x[:, :, 0]) for c, x in ((keys, k), (values, v)))
        q = attend(q, keys[n], values[n], up_to(64, positions))
    return keys, values, q


def stacked_again(keys, values, q, *rest):
    written = []
    for caches in zip(keys, values):
        q, caches = layer(*caches, q, *rest)
        written.append(caches)
    return *map(jnp.stack, zip(*written)), q


def put_back(n, state, rest):
    keys, values, q = state
    q, (new_keys, new_values) = layer(keys[n], values[n], q, *rest)
    return keys.at[n].set(new_keys), values.at[n].set(new_values), q


def unrolled(keys, values, q, *rest):
    return put_back(1, put_back(0, (keys, values, q), rest), rest)


def looped(keys, values, q, *rest):
    def body(n, state):
        q, written = layer(state[0][n], state[1][n], state[2], *rest)
        return *(lax.dynamic_update_index_in_dim(c, x, n, 0) for c, x in zip(state, written)), q

    return lax.fori_loop(0, len(keys), body, (keys, values, q))


def scanned(keys, values, q, *rest):
    q, caches = lax.scan(lambda q, caches: layer(*caches, q, *rest), q, (keys, values))
    return *caches, q


@pytest.mark.parametrize("model", [indexed_layers, stacked_again, unrolled, looped, scanned])
def test_stacked_layers_are_neither_taken_out_nor_put_back(model):
    keys, values, *rest = step_arguments()
    program = checked(model, (np.stack([keys, values]), np.stack([values, keys]), *rest))
    assert_in_place(program, 2 if model in (looped, scanned) else 4)
    assert all(op.page_table_tensor for op in decodes(program))


@pytest.mark.parametrize("donated", [(0, 1), ()])
def test_a_loop_of_steps_copies_only_a_cache_that_is_not_donated(donated):
    def generate(keys, values, q, k, v, positions):
        step = decoding(WRITES["indexed"])
        return lax.fori_loop(0, 3, lambda n, state: step(*state, k, v, positions + n), (keys, values, q))

    program = checked(generate, step_arguments(), donated, precision="balanced")
    (loop,) = (op for op in program._program.main.operations if op.regions and op.name == "ttcore.while")
    assert calls(program).get("clone", 0) == 2 - len(donated)
    assert not any(op.name == "ttnn.clone" for op in loop.regions[1].walk())
    assert {op.input_tensor_k.dtype for op in decodes(program)} == {"bfloat8_b" if donated else "bfloat16"}


def test_a_cache_whose_old_rows_are_read_afterwards_is_copied():
    def step(keys, values, q, k, v, positions):
        *written, q = decoding(WRITES["indexed"])(keys, values, q, k, v, positions)
        return *written, attend(q, keys, values, up_to(64, positions))

    assert calls(checked(step, step_arguments()))["clone"] == 2


def test_ttc_check_follows_a_cache_that_is_arranged():
    arguments = step_arguments(length=45, size=40)
    lowered = jax.jit(decoding(WRITES["indexed"]), donate_argnums=(0, 1)).lower(*arguments)
    assert all(output.error < 0.02 for output in ttc.check(lowered, *arguments).outputs)


def test_a_nan_that_is_tested_for_stays_one():
    def step(cache, x, positions):
        cache = WRITES["indexed"](cache, x, positions)
        return cache, jnp.isnan(cache).sum()

    cache, _, _, x, _, positions = step_arguments()
    cache[0, 0, 4] = np.nan
    checked(step, (cache, x, positions), donated=(0,))


def _at(positions):
    return positions.reshape(-1, 1, 1, 1)


MASKS = {  # and what the call gets for it: positions, a window, or the mask
    "less than the length": (lambda n, p: np.arange(n) < _at(p + 1), (True, None)),
    "negated": (lambda n, p: ~(jnp.arange(n) > _at(p)), (True, None)),
    "a distance": (lambda n, p: _at(p) - jnp.arange(n) >= 0, (True, None)),
    "a ring": (lambda n, p: jnp.arange(n) < _at(jnp.minimum(p + 1, n)), (True, None)),
    "a ring that is full": (lambda n, p: up_to(n, p) | _at(p >= n), (True, None)),
    "all keys from too early on": (lambda n, p: up_to(n, p) | _at(p >= 4), (False, None)),
    "a window in range": (
        lambda n, p: up_to(n, p := jnp.clip(p, 0, n - 1)) & (jnp.arange(n) > _at(p) - 20),
        (True, 20),
    ),
    "a window that may leave the cache": (lambda n, p: up_to(n, p) & (jnp.arange(n) > _at(p) - 20), (False, None)),
    "a window that may lie before it": (
        lambda n, p: up_to(n, p := jnp.minimum(p, 9)) & (jnp.arange(n) > _at(p) - 5),
        (False, None),
    ),
    "the later keys": (lambda n, p: jnp.arange(n) >= _at(p), (False, None)),
    "every other key": (lambda n, p: 2 * jnp.arange(n) <= _at(p), (False, None)),
    "a window and a first key": (
        lambda n, p: up_to(n, p) & (jnp.arange(n) > _at(p) - 9) | (jnp.arange(n) == 0),
        (False, None),
    ),
    "one for each head": (lambda n, p: jnp.arange(n) <= p.reshape(1, -1, 1, 1), (False, None)),
}


@pytest.mark.parametrize("name", MASKS)
def test_only_a_mask_that_ends_at_a_position_becomes_one(name):
    visible, expected = MASKS[name]
    (call,) = decodes(checked(decoding(WRITES["indexed"], visible), step_arguments()))
    assert (bool(call.cur_pos_tensor), call.sliding_window_size) == expected


def test_keys_behind_the_position_may_hold_anything():
    keys, *rest, _ = step_arguments()
    keys[:, :, 10:20], keys[:, :, 20:] = np.nan, 3e38
    arguments = keys, *rest, np.arange(4, dtype=np.int32)
    step = decoding(WRITES["indexed"])
    checked(lambda *given: (given[1], step(*given)[2]), arguments, donated=())


@pytest.mark.parametrize(
    ("start", "window", "is_chunked"),
    [
        (lambda n: 32 * jnp.clip(n, 0, 2), 96, True),
        (lambda n: 32 * jnp.clip(n, 0, 2), 40, True),
        (lambda n: 32 * n, 96, False),
        (lambda n: 16 * jnp.clip(n, 0, 2), 96, False),
    ],
)
def test_a_chunk_of_a_prompt_reads_its_users_part_where_it_lies(start, window, is_chunked):
    def chunk(keys, values, q, k, v, user, number):
        first = start(number)
        written = [lax.dynamic_update_slice(c, x, (user, 0, first, 0)) for c, x in ((keys, k), (values, v))]
        behind = first + jnp.arange(32)[:, None] - jnp.arange(96)
        visible = (behind >= 0) & (behind < window) if window < 96 else behind >= 0
        return *written, attend(q, *(lax.dynamic_slice_in_dim(c, user, 1) for c in written), visible)

    caches, new = step_arguments(length=96)[:2], step_arguments(users=1, rows=32)[2:5]
    program = checked(chunk, (*caches, *new, np.int32(2), np.int32(1)))
    assert ("chunked_scaled_dot_product_attention" in calls(program)) == is_chunked


@pytest.mark.parametrize(("length", "count"), [(70, 1), (300, 2)])
def test_a_prompts_sliding_window_needs_no_mask_and_a_long_one_goes_in_blocks(length, count):
    def layer(q, k, v):
        return q, jax.nn.dot_product_attention(q, k, v, is_causal=True, local_window_size=(20, 0))

    program = checked(layer, [bf16(1, length, heads, 32, seed=n) for n, heads in enumerate((4, 2, 2))], donated=())
    found = [op for op in program._program.main.walk() if op.name.endswith("attention")]
    assert [(call.sliding_window_size, call.attn_mask) for call in found] == [(21, None)] * count


def test_heads_that_are_normalised_are_still_projected_together():
    def layer(x, wq, wk, wv, gain):
        def normed(h):
            return h * lax.rsqrt(jnp.square(h).mean(-1, keepdims=True) + 1e-6) * gain

        q, k, v = ((x @ w).reshape(*x.shape[:2], -1, 32) for w in (wq, wk, wv))
        return x, attend(*(h.swapaxes(1, 2) for h in (normed(q), normed(k), v)), jnp.tri(x.shape[1], dtype=bool))

    weights = [(bf16(64, 64, seed=seed) / 8).astype(jnp.bfloat16) for seed in range(3)]
    program = checked(layer, (bf16(1, 20, 64), *weights, np.ones(32, jnp.bfloat16)), donated=())
    assert calls(program)["matmul"] == calls(program)["split_query_key_value_and_split_heads"] == 1


def test_a_few_heads_of_a_long_sequence_come_and_go_without_padding():
    def swap(x, y):
        return y.swapaxes(1, 2), x.swapaxes(1, 2), x[1:] * 2

    program = checked(swap, (bf16(2, 512, 3, 32), bf16(2, 3, 512, 32)), donated=())
    assert not any(
        x.spec.shape[-2:] == (3, 32) for op in program._program.main.operations for x in op.results if x.spec.on_device
    )
