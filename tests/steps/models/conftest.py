from dataclasses import replace

import pytest

from tests.steps.stepping import APIS, stepping
from turnstep.steps.models import named
from turnstep.steps.models.wrapper import Wrapper


@pytest.fixture(params=APIS)
async def any_api(request):
    async with stepping(request.param) as step:
        yield step


class Reader(list):
    """All that models have shown. They stream only while it `reads`."""

    reads = True


@pytest.fixture
def shown(monkeypatch):
    reader, configured = Reader(), named.configured_model

    class ReadAlong(Wrapper):
        async def respond(self, request):
            return await self.model.respond(replace(request, on_text=reader.append if reader.reads else None))

    monkeypatch.setattr(named, "configured_model", lambda *given: ReadAlong(configured(*given)))
    return reader
