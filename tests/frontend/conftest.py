import pytest
from view_drivers import ViewFactory

from wumpuslab.utils.jit import JitPolicy


@pytest.fixture(autouse=True)
def assume_single_job(monkeypatch):
    """As in the real command: many small queries must not add up to a numba compilation."""
    monkeypatch.setattr(JitPolicy, "counts_calls", False)


@pytest.fixture
def views(cli, monkeypatch, tmp_path):
    """Opens the views of real command lines, in an empty working directory."""
    monkeypatch.chdir(tmp_path)
    factory = ViewFactory(cli, monkeypatch)
    yield factory
    factory.close()
