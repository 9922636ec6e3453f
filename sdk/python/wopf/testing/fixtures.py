"""The fixtures `host` and `cluster`."""

from collections.abc import Iterator

import pytest

from . import Cluster, TestHost


@pytest.fixture
def host() -> TestHost:
    """For the plugin that the test's module has imported."""
    return TestHost()


@pytest.fixture(scope="module")
def cluster(pytestconfig: pytest.Config) -> Iterator[Cluster]:
    """The project's plugin on a control plane of its own, which the tests of one file share."""
    with Cluster(pytestconfig.rootpath) as started:
        yield started
