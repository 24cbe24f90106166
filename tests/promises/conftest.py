import pytest


@pytest.fixture
def released(request):
    """A Python that has the first release."""
    return request.config.getoption("--released") or pytest.skip("needs the first release; run `make rolling`")
