"""The cache of compiled programs on disk."""

import pytest

import ttc
from support.compare import f32
from ttc.compiler.cache import LIMIT, compile_cached
from ttc.compiler.options import Options


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv(LIMIT, "1")
    return tmp_path / "ttc" / "programs"


def is_compiled(seed, size=100_000, **options):
    tensor = f"tensor<{size}xf32>"
    source = f"""func.func @main(%x: {tensor}) -> {tensor} {{
      %c = stablehlo.constant dense<"0x{f32(size, seed=seed).tobytes().hex()}"> : {tensor}
      %y = stablehlo.add %x, %c : {tensor}
      return %y : {tensor}
    }}"""
    with ttc.counting() as count:
        compile_cached(source.encode(), Options(**options))
    return bool(count.compiled)


def test_the_programs_that_were_used_last_stay_within_the_limit(folder):
    assert [is_compiled(seed) for seed in (0, 1, 0, 2, 0, 1)] == [True, True, False, True, False, True]
    assert sum(file.stat().st_size for file in folder.iterdir()) <= 1 << 20


def test_other_options_and_a_damaged_file_compile_again(folder):
    assert is_compiled(0, 9) and is_compiled(0, 9, target="p150")
    for file in folder.iterdir():
        file.write_bytes(file.read_bytes()[:-20])
    assert is_compiled(0, 9) and not is_compiled(0, 9)
