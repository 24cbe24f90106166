import pytest

from tests.steps.stepping import stepping


@pytest.fixture
def api():
    """A test chooses others by parametrizing `api`."""
    return "chat"


@pytest.fixture
async def step(api):
    async with stepping(api) as step:
        yield step
