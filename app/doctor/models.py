"""The trial of each model that a configuration uses: a reply, a call, and a call's result."""

import os
import time
from collections.abc import Iterator
from contextlib import aclosing

from turnstep.app.doctor.findings import Finding, Part, Trial
from turnstep.app.local.stack import DEFAULT_MODEL
from turnstep.schemas.bindings import PromptBinding
from turnstep.schemas.config import Config
from turnstep.schemas.events import ActionEvent, Event, UserMessage
from turnstep.schemas.frozen import Json
from turnstep.schemas.selection import CustomAction, Options, Selection, SelectionRequest
from turnstep.steps.config.references import Place
from turnstep.steps.config.settings import Settings
from turnstep.steps.selection import InvalidSelection, ModelRejected, ModelUnavailable, Selector

# The options that some models refuse.
_TELLING = {"model_name", "temperature", "reasoning_effort"}
_INSTRUCTIONS = "You help people to find their parcels. Answer in one short sentence."
_QUESTION = UserMessage(text="Which locker is my parcel P123 in?")
_LOCKER = "4817"
_ACTION = CustomAction(
    module_id="parcels",
    action_id="find_parcel",
    description="Find which locker a parcel is in, by the parcel's code.",
    smart_chain_binding_name="find_parcel",
    parameters={"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]},
)


def model_parts(settings: Settings, config: Config) -> Iterator[Part]:
    if not settings.model:
        yield Part("default model", _local_model())
    for name, options in _uses(settings, config):
        said = ", ".join(f"{option} = {value}" for option, value in options.items())
        way_out = f"Check {_setting(name, config, 'base_url')}, or raise --timeout for a slow model."
        yield Part(f"model {name}" + f" ({said})" * bool(said), _model(name, options, settings, config), way_out)


def _uses(settings: Settings, config: Config) -> list[tuple[str, Json]]:
    """Each model, once for each set of options that it would be sent, as a fall-back too."""
    wanted: list[Json] = []
    for agent in config.agent.values():
        own = agent.model_dump(include=_TELLING, exclude_unset=True)
        wanted += [
            own,
            *(own | topic.model_dump(include=_TELLING, exclude_unset=True) for topic in agent.topics.values()),
        ]
        wanted += [{"model_name": agent.summarize}] if isinstance(agent.summarize, str) else []
    wanted += [
        binding.options.model_dump(include=_TELLING, exclude_unset=True)
        for binding in config.bindings.values()
        if isinstance(binding, PromptBinding)
    ]
    uses: list[tuple[str, Json]] = []

    def use(name: str | None, options: Json) -> None:
        if name and (name, options) not in uses:
            uses.append((name, options))
            for other in config.models[name].fallback if name in config.models else ():
                if other in config.models or other == settings.model:
                    use(other, options)

    for options in wanted:
        use(options.pop("model_name", None) or settings.model, options)
    for name in (settings.model, *config.models):
        if name not in dict(uses) and (name == settings.model or name != settings.embedding_model):
            use(name, {})
    return uses


async def _local_model() -> Trial:
    local = os.environ.get("TURNSTEP_LOCAL_MODEL", "").strip() or DEFAULT_MODEL
    yield Finding("note", f"`chat`, `test` and `serve` would start the local {local}. A worker needs TURNSTEP_MODEL.")


async def _model(name: str, options: Json, settings: Settings, config: Config) -> Trial:
    """It gets a step of its own, so that neither a fall-back nor another table's mistake hides how it fares."""
    alone = {name: config.models[name].model_copy(update={"fallback": []})} if name in config.models else {}
    selector = Selector(settings.model_copy(update={"cache_url": None}), config=Config(file=config.file, models=alone))
    without_tools = f'If it has no native tool calls, set {_setting(name, config, "api")} to "json".'
    began = time.monotonic()

    async def select(history: list[Event], *actions: CustomAction) -> Selection:
        given = Options(**options, model_name=name, cache_variants=0, custom_actions=list(actions))
        return await selector.select(SelectionRequest(history=history, content_template=_INSTRUCTIONS, options=given))

    async with aclosing(selector):
        try:
            await select([UserMessage(text="Hello!")])
            yield Finding("ok", "it replies")
            call = await select([_QUESTION], _ACTION)
            if call.is_reply:
                yield Finding("wrong", f"it replied where it should have called a tool. {without_tools}")
                return
            yield Finding("ok", "it calls a tool")
            made = call.model_dump(include={"module_id", "action_id", "parameters", "opaque"})
            answer = await select([_QUESTION, ActionEvent(**made, result={"locker": _LOCKER})], _ACTION)
        except ModelUnavailable as error:
            way_out = f"Check {_setting(name, config, 'base_url')}, and that the provider is up."
            yield Finding("wrong", f"{error.message.removesuffix('.')}. {way_out}")
        except InvalidSelection as error:
            yield Finding("wrong", f"{error.message}. {without_tools}")
        except ModelRejected as error:
            yield Finding("wrong", error.message)
        else:
            if not answer.is_reply:
                yield Finding("wrong", f"given a call's result, it called the tool again. {without_tools}")
            elif _LOCKER not in answer.text:
                yield Finding("note", "given a call's result, it replied without using it")
            else:
                yield Finding("ok", f"it reads the result ({time.monotonic() - began:.1f} s in all)")


def _setting(name: str, config: Config, key: str) -> str:
    """A key of the model's table, or the variable that stands for it at the default provider."""
    if (table := config.models.get(name)) and (table.base_url or key == "api"):
        return (Place(None, "models") / name / key).key
    return {"base_url": "OPENAI_BASE_URL", "api": "TURNSTEP_API"}[key]
