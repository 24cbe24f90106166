"""`--save-examples`: a spec's passing cases, as examples of their topics."""

import json
import re

from turnstep.app.specs.choices import first_topic_chosen
from turnstep.app.specs.results import Run, words_in

Examples = dict[str, list[str]]


def with_passing(saved: Examples, run: Run) -> Examples:
    """Only an opening message that led straight to its topic says, by itself, what the topic is for."""
    examples = {topic: list(texts) for topic, texts in saved.items()}
    known = {*run.examples, *(words_in(text) for texts in saved.values() for text in texts)}
    for result in run.results:
        opening = result.case.exchanges[0]
        passed = result.passes == len(result.trials) and not result.case.history
        straight = passed and all(first_topic_chosen(trial.turns[0]) == opening.topic for trial in result.trials)
        if opening.topic and straight and words_in(opening.utterance) not in known:
            known.add(words_in(opening.utterance))
            examples.setdefault(opening.topic, []).append(opening.utterance)
    return examples


def as_toml(examples: Examples) -> bytes:
    lines = ["# Things that users say, by topic. `turnstep test --save-examples` adds to them."]
    for topic, texts in examples.items():
        key = topic if re.fullmatch(r"[A-Za-z0-9_-]+", topic) else _string(topic)
        lines += [f"{key} = [", *(f"    {_string(text)}," for text in texts), "]"]
    return "\n".join([*lines, ""]).encode()


def _string(text: str) -> str:
    """JSON's strings are TOML's, but for one character."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
