"""However an answer is split, it is read as it is whole, and what stays shown is the start of the reply."""

import copy
from random import Random

import pytest
from temporalio.exceptions import ApplicationError

from tests.steps.models import test_chat, test_responses
from tests.steps.models.chunking import streamed
from tests.steps.models.test_reading import (
    CALLS_IN_PARTS,
    REPLIES,
    THINKING,
    UNREADABLE_CALLS,
    WRITTEN_CALLS,
)
from tests.steps.models.test_responses import CALL, CAPPED, REASONING, message, response
from tests.steps.stepping import APIS, TRACKED, completion, stepping, tool_call
from turnstep.testing import call, raw, say, together
from turnstep.testing.answers import Raw, response_to

SEED = 17


def table_of(test):
    return [row[0] if isinstance(row, tuple) else row for row in test.pytestmark[0].args[1]]


DETAILS = [
    {"type": "reasoning.text", "index": 0, "text": "It should be held.", "signature": None},
    {"type": "reasoning.encrypted", "index": 1, "data": "sealed"},
    {"type": "reasoning.encrypted", "index": 1, "data": "sealed too"},
]
COMPLETIONS = [
    *table_of(test_chat.test_each_servers_form_of_a_call_is_read),
    *table_of(test_chat.test_each_servers_form_of_a_reply_is_read),
    *table_of(test_chat.test_an_answer_that_the_cap_ruined_names_max_tokens),
    *CALLS_IN_PARTS,
    completion(
        tool_calls=[tool_call("hold", '{"days": 2}', extra_content=test_chat.SIGNATURE)],
        reasoning_content="Two days,\r\nI think.",
        reasoning_details=DETAILS,
        extra_content=test_chat.SIGNATURE,
    ),
    completion("length", content='{"reply": "It is on'),
    completion(content='```json\n{"reply": "Hi."}\n```'),
    completion(content='{"reply": "Wait."}\n{"action": "hold", "parameters": {}}'),
]
COMMENTARY = {**message("output_text", text="Let me look."), "phase": "commentary"}
RESPONSES = [
    response(REASONING, CALL, {**CALL, "id": "fc_2", "name": "track"}),
    response(COMMENTARY, message("refusal", refusal="No.")),
    response(COMMENTARY, CALL),
    response(message("output_text", text="One."), message("output_text", text="Two.")),
    response(message("output_text", text="One moment."), CALL),
    *(
        response(item, **CAPPED)
        for item in table_of(test_responses.test_an_answer_that_the_cap_ruined_names_max_tokens)
    ),
]
ANSWERS = [
    *map(say, [*WRITTEN_CALLS, *UNREADABLE_CALLS, *REPLIES, *THINKING, 'Süß \U0001f4e6 "so"\\\n\tthere']),
    together(TRACKED, call("hold", days=2)),
]


@pytest.mark.parametrize("api", APIS)
async def test_any_chunking_gives_the_same_selection_and_leaves_only_the_reply_shown(api, shown):
    random, script = Random(SEED), []

    def answer(request):
        given = script.pop() if script else TRACKED
        body = copy.deepcopy(given.body) if isinstance(given, Raw) else response_to(request, given)
        for choice in body.get("choices", ()):
            choice.setdefault("finish_reason", "stop")
        return streamed(body, random) if request.get("stream") else raw(200, body)

    async def outcome(given, *, reads):
        script[:], shown[:], shown.reads, step.requests[:] = [given], [""], reads, []
        try:
            # A name of its own, so that nothing is known of the model from an earlier answer.
            return await step(cache_variants=0, max_tokens=5, model_name=name), len(step.requests)
        except ApplicationError as error:
            return error.message, len(step.requests)

    async with stepping(api, answer) as step:
        for number, given in enumerate([*ANSWERS, *(RESPONSES if api == "responses" else COMPLETIONS)]):
            name = f"model-{number}"
            got, last = await outcome(given, reads=True), shown[-1]
            assert got == await outcome(given, reads=False), given
            assert getattr(got[0], "text", "").startswith(last), given
