import pytest

from tests.consent.desk import Desk


@pytest.fixture
def desk(temporal, queue):
    return Desk(temporal, queue)
