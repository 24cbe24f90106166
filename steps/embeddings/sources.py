"""Where vectors come from, and what is read of an action."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Protocol

from turnstep.schemas.names import readable
from turnstep.schemas.selection import CustomAction

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
TEXT_CHARACTERS = 1000


class NoEmbeddings(Exception):
    """Why there are no vectors now. The text goes into traces, so it holds no secret."""


class Source(Protocol):
    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """A vector for each text. Raises `NoEmbeddings`."""

    async def aclose(self) -> None: ...


def missing_extra(*, local: bool = True) -> str | None:
    """What to tell someone who lacks the packages."""
    needed = ("numpy", "onnxruntime", "tokenizers") if local else ("numpy",)
    return None if all(map(find_spec, needed)) else 'embeddings need an extra: pip install "turnstep[embeddings]"'


def texts_of(action: CustomAction) -> tuple[str, ...]:
    return texts_for(action.action_id, action.description, action.examples)


def texts_for(name: str, description: str, examples: Sequence[str]) -> tuple[str, ...]:
    """The name with the description, then each example."""
    name, description = readable(name.replace(".", "_")).lower(), description.strip()
    heading = name if description.lower() in ("", name) else f"{name}: {description}"
    return tuple(text[:TEXT_CHARACTERS] for text in (heading, *filter(str.strip, examples)))
