import importlib

import pytest

import ttc
from ttc.frontends.extras import needs_extra


@pytest.mark.parametrize(
    ("source", "state"),
    [
        (None, "is not installed"),
        ("import its_own_dependency", "does not import (ModuleNotFoundError: No module named 'its_own_dependency')"),
        ("import os; os.gone", "does not import (AttributeError: module 'os' has no attribute 'gone')"),
        ("raise OSError('no such\\nlibrary')", "does not import (OSError: no such library)"),
    ],
)
def test_one_line_names_the_package_the_cause_and_the_remedy(tmp_path, monkeypatch, source, state):
    if source:
        (tmp_path / "optional_package.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ttc.TtcError) as raised, needs_extra("train"):
        importlib.import_module("optional_package")
    remedy = 'In a clone of ttc, run: pip install ".[train]"'
    assert str(raised.value) == f"error: this needs the package 'optional_package', which {state}. {remedy}"


def test_our_own_faults_are_not_blamed_on_a_package():
    with pytest.raises(ZeroDivisionError), needs_extra("train"):
        divmod(1, 0)
    with pytest.raises(ModuleNotFoundError), needs_extra("train"):
        importlib.import_module("ttc.nothing")
