"""The JSON mode, with the help that `min_fit` turns on for a model so small that it would rather call than reply.

Two kinds of call are set aside for a reply. One is the call that has just run, which such a model would go on making
until the turn's limit. The other is a first call that does not fit the opening message, which a second request asks
about. The model says yes to most of these too, but less surely when the tool is wrong, so what counts is the
probability of its yes. Any change of wording shifts that, and the local stack's threshold with it: see
docs/figures/accuracy.md.

The question has a request of its own because examples of declining, in the main prompt, make such a model decline
plain requests too. It is no gain for a model that can decline by itself, as SmolLM3 can: most requests do fit, so the
right calls that it turns down offset the wrong ones that it catches, and each check costs several hundred tokens.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import exp

from turnstep.schemas.events import AgentMessage, UserMessage
from turnstep.schemas.frozen import Json
from turnstep.steps.json_schema.schema import InvalidParameters
from turnstep.steps.models import chat
from turnstep.steps.models.json_mode import JsonMode, read, response_format
from turnstep.steps.models.model import ModelRequest, ModelResponse, ModelTool, ToolCall, ToolResult

YES, NO = "Yes", "No"

_TASK = (
    "You check whether a tool does exactly what a user asks for. "
    "A tool on the same subject that does another job is the wrong tool. Answer Yes or No."
)
_EXAMPLES = [
    ("set_alarm", "Set an alarm for a time of day.", "Wake me at 6:30", YES),
    (
        "get_train_times",
        "List the departures between two stations.",
        "Can bicycles go on the train from Leeds to York?",
        NO,
    ),
    ("search_library", "Search the shelves for a title.", "Have you got Moby Dick?", YES),
    ("resize_image", "Change the width and height of an image.", "Rotate photo.png by 90 degrees", NO),
    ("get_booking", "Look up a booking by its reference.", "Any word on B-77 yet?", YES),
    ("translate_text", "Translate a text into another language.", "Why do leaves fall in autumn?", NO),
    ("search_manual", "Find pages of the manual that answer a question.", "My kettle is furred up, what now?", YES),
    ("get_invoice_total", "Get the amount of an invoice.", "Who approved invoice 881?", NO),
]


class SmallModel(JsonMode):
    async def respond(self, request: ModelRequest) -> ModelResponse:
        response = await super().respond(request)
        tool = next((tool for tool in request.tools if response.call and tool.name == response.call.name), None)
        if not ((threshold := self.provider.min_fit) and tool and response.call and request.may_reply):
            return response
        reply_only = replace(request, tools=[])
        if _repeats(response.call, tool, request):
            if more := response.more_calls:
                return response.model_copy(update={"call": more[0], "more_calls": more[1:]})
            # The messages stay as they are, so the server need not read them again.
            body = self.body(request) | {"response_format": response_format(reply_only, self.wording)}
            return _with_usage(await self.send(request, body, partial(read, request, self.wording)), response)
        if tool._schema.names and (message := _opening_message(request)):
            body = _fit_body(request.model_name, tool, message)
            verdict = await self.transport.send(chat.PATH, body, partial(_read_verdict, threshold))
            if verdict.text == NO:
                return _with_usage(await super().respond(reply_only), response, verdict)
            return _with_usage(response, verdict)
        return response


def _with_usage(response: ModelResponse, *others: ModelResponse) -> ModelResponse:
    return response.model_copy(update={"usage": sum((other.usage for other in others), response.usage)})


def _repeats(call: ToolCall, tool: ModelTool, request: ModelRequest) -> bool:
    match request.history, call.arguments:
        case [*_, ToolResult() as last], dict(arguments) if last.name == tool.name:
            with suppress(InvalidParameters):
                return last.arguments in (arguments, tool._schema.check(arguments))
    return False


def _opening_message(request: ModelRequest) -> str | None:
    """The user's first message, if nothing has run since. A later one may make no sense alone."""
    match [message for message in request.history if not isinstance(message, AgentMessage)]:
        case [UserMessage(text=text, attachments=[])]:
            return text
    return None


def _fit_body(model_name: str, tool: ModelTool, message: str) -> Json:
    turns = [("system", _TASK)]
    for *example, said in _EXAMPLES:
        turns += [("user", _asked(*example)), ("assistant", said)]
    turns.append(("user", _asked(tool.name, tool.description, message)))
    return {
        "model": model_name,
        "messages": [{"role": role, "content": text} for role, text in turns],
        "temperature": 0,
        "max_tokens": 1,
        "logprobs": True,
        "top_logprobs": 5,
    }


def _asked(name: str, description: str, message: str) -> str:
    return (
        f'A tool called {name} does only this: {description}\nA user says: "{message}"\n'
        "Is that the right tool for the user?"
    )


def _read_verdict(threshold: float, body: Json) -> ModelResponse:
    response = chat.as_sent(body)
    match body["choices"][0].get("logprobs"):
        case {"content": [{"top_logprobs": [_, *_] as likeliest}, *_]}:
            chances = {each["token"]: exp(each["logprob"]) for each in likeliest}
        case _:  # A server that gives no probabilities is taken at its word.
            chances = {response.text.strip(): 1}
    yes, no = chances.get(YES, 0), chances.get(NO, 0)
    return response.model_copy(update={"text": YES if yes >= threshold * (yes + no) else NO})
