"""Calls of the stand-in org through a worker's own activity, with no Temporal server."""

from contextlib import AsyncExitStack

import pytest
from temporalio.exceptions import ApplicationError
from temporalio.testing import ActivityEnvironment

from tests.acting import call_of, configured
from turnstep.agentscript import fragments
from turnstep.schemas.calls import Attempt, AttemptFailure, Outcome, compact
from turnstep.steps.actions.registry import Registry
from turnstep.testing import ScriptedOrg


@pytest.fixture
def org():
    with ScriptedOrg() as org:
        org.action("flow://Save")
        yield org


@pytest.fixture
async def worker(tmp_path):
    """From a configuration to a function that makes one attempt, and gives its `Outcome` or `AttemptFailure`."""

    async def start(config):
        registry = await stack.enter_async_context(Registry(configured(tmp_path, config), fragments, select=None))

        async def attempt(target="flow://Save", inputs=None, **outputs):
            request = Attempt(call=call_of(target, inputs, action_id="save", outputs=outputs))
            try:
                return Outcome.model_validate(await ActivityEnvironment().run(registry._attempt, compact(request)))
            except ApplicationError as error:
                return AttemptFailure.model_validate(error.details[0])

        attempt.registry = registry
        return attempt

    async with AsyncExitStack() as stack:
        yield start
