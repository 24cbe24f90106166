"""Telling a model's thinking from what it says, where a server has left both in the content."""

import re

_NAMES = "think|thinking|thought|reasoning|seed:think|mm:think"
_HARMONY = r"(?:<\|start\|>assistant)?<\|channel\|>"
_OPENING = (
    rf"<(?:{_NAMES})>|\[THINK\]|◁think▷|<\|(?:begin_of_thought|START_THINKING)\|>|<\|channel>thought"
    rf"|{_HARMONY}(?:analysis|commentary)<\|message\|>"
)
_CLOSING = (
    rf"</(?:{_NAMES})>|\[/THINK\]|◁/think▷|<\|(?:end_of_thought|END_THINKING)\|>|<channel\|>"
    # The second is gpt-oss on a server that drops special tokens.
    rf"|{_HARMONY}final(?: ?<\|constrain\|>\w{{1,20}})?<\|message\|>|assistantfinal"
)
TAG = re.compile(f"(?P<opening>{_OPENING})|{_CLOSING}", re.I)
_END = re.compile(rf"{_CLOSING}|<\|end\|>", re.I)
AROUND_A_REPLY = re.compile(
    r"\A<(?:answer|response)>|</(?:answer|response)>\Z|<\|(?:return|end|(?:START|END)_RESPONSE|(?:begin|end)_of_solution)\|>"
)
_INLINE_CODE = re.compile(r"`[^`\n]+`")


def parted(text: str, *, cut_off: bool) -> tuple[str, str]:
    """What is said, and what was thought. A tag that is quoted as code is only text."""
    said, thought = list[str](), list[str]()
    at, visible = 0, outside_code(text)
    last_end = max((each.start() for each in _END.finditer(visible)), default=-1)
    while tag := TAG.search(visible, at):
        before = text[at : tag.start()]
        if not tag["opening"]:  # The chat template wrote the opening tag.
            thought += [*said, before]
            said, at = [], tag.end()
        # A stray backtick in the thinking can make its end look like code.
        elif end := _END.search(visible if tag.end() <= last_end else text, tag.end()):
            said.append(before)
            thought.append(text[tag.end() : end.start()])
            at = end.end()
        elif cut_off or not before.rpartition("\n")[2].strip():
            said.append(before)
            thought.append(text[tag.end() :])
            at = len(text)
        else:  # A sentence about the tag.
            break
    if not thought:
        return text, ""
    return AROUND_A_REPLY.sub("", "".join([*said, text[at:]]).strip()).strip(), "\n".join(thought)


def begins_unopened(text: str) -> bool:
    """Whether it begins with thinking that has only its closing tag."""
    tag = TAG.search(outside_code(text))
    return bool(tag and not tag["opening"])


def has_ended(text: str) -> bool:
    """Whether some thinking in it has come to its closing tag."""
    return any(not tag["opening"] for tag in TAG.finditer(outside_code(text)))


def outside_code(text: str) -> str:
    """The text with Markdown's code blanked out, and all else in its place."""
    pieces = text.split("```")
    if len(pieces) % 2:  # With a fence left open, nothing says which side is code.
        pieces[1::2] = ["_" * len(piece) for piece in pieces[1::2]]
    return _INLINE_CODE.sub(lambda code: "_" * len(code[0]), "___".join(pieces))
