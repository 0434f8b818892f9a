import importlib.util

import pytest

from ttc.frontends.torch import recording


@pytest.fixture(autouse=True)
def fresh_dynamo():
    if importlib.util.find_spec("torch"):
        import torch

        torch.compiler.reset()
        torch.manual_seed(0)


@pytest.fixture
def programs():
    with recording() as compiled:
        yield compiled


@pytest.fixture
def uploads(monkeypatch):
    """The number of elements of each array that goes to the simulator."""
    from ttc.runtime.devices.sim import Simulator

    sizes, upload = [], Simulator.upload

    def counting(self, array, spec):
        sizes.append(array.size)
        return upload(self, array, spec)

    monkeypatch.setattr(Simulator, "upload", counting)
    return sizes
