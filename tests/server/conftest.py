import pytest

from tests.server.site import running_site


@pytest.fixture
def site(tmp_path):
    with running_site(tmp_path) as site:
        yield site


@pytest.fixture
def eager(monkeypatch):
    """A server that waits only moments before it looks for work, or tries a job again by itself."""
    monkeypatch.setattr("harness.model.retry.LATER_S", (0,) * 5)
    monkeypatch.setattr("harness.service.finals._SWEEP_EVERY_S", 0)
    monkeypatch.setattr("harness.service.publisher._LOOK_EVERY_S", 0.02)
    monkeypatch.setattr("harness.service.publisher._LONGEST_REST_S", 0.02)
    monkeypatch.setattr("harness.service.draining._RESTART_AFTER_S", 0.02)
    monkeypatch.setattr("harness.executors.executor._POLL_S", 0.02)
