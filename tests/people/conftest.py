import pytest

from tests.people.office import Office


@pytest.fixture
def office(temporal, queue):
    return Office(temporal, queue)
