"""A second question for a model that calls an action whatever it is asked: is this the right one?

Such a model says yes to most of these too, but less surely when the action is wrong. So what counts is the probability
of its yes. Any change of wording shifts that, and the local stack's threshold with it: see docs/figures/accuracy.md.
"""

from functools import partial
from math import exp

from turnstep.schemas.frozen import Json
from turnstep.steps.models import chat
from turnstep.steps.models.question import Answer, Send, Tool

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


async def verdict(model_name: str, tool: Tool, message: str, threshold: float, send: Send) -> Answer:
    """An answer whose text is `YES` or `NO`."""
    turns = [("system", _TASK)]
    for *example, said in _EXAMPLES:
        turns += [("user", _asked(*example)), ("assistant", said)]
    turns.append(("user", _asked(tool.name, tool.description, message)))
    body = {
        "model": model_name,
        "messages": [{"role": role, "content": text} for role, text in turns],
        "temperature": 0,
        "max_tokens": 1,
        "logprobs": True,
        "top_logprobs": 5,
    }
    return await send(chat.PATH, body, partial(_read, threshold))


def _asked(name: str, description: str, message: str) -> str:
    return (
        f'A tool called {name} does only this: {description}\nA user says: "{message}"\n'
        "Is that the right tool for the user?"
    )


def _read(threshold: float, body: Json) -> Answer:
    answer = chat.read(body)
    match body["choices"][0].get("logprobs"):
        case {"content": [{"top_logprobs": [_, *_] as likeliest}, *_]}:
            chances = {each["token"]: exp(each["logprob"]) for each in likeliest}
        case _:  # A server that gives no probabilities is taken at its word.
            chances = {answer.text.strip(): 1}
    yes, no = chances.get(YES, 0), chances.get(NO, 0)
    return answer.model_copy(update={"text": YES if yes >= threshold * (yes + no) else NO})
