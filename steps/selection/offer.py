"""Which actions the model may pick from, and under what names."""

import hashlib
import logging
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

from turnstep.schemas import limits
from turnstep.schemas.calls import Contract
from turnstep.schemas.events import Event, Ledger
from turnstep.schemas.frozen import Json
from turnstep.schemas.selection import SEND_MESSAGE, USER_INTERACTOR, CustomAction, Options, Shortlist
from turnstep.steps.json_schema.schema import InvalidSchema, Schema, compiled
from turnstep.steps.json_schema.simplify import without
from turnstep.steps.models.model import LEGAL_NAME, ModelTool
from turnstep.steps.selection.errors import InvalidRequest
from turnstep.steps.selection.shortlist import KEPT_ACTIONS, Shortlister
from turnstep.steps.selection.withholding import Withholding

logger = logging.getLogger(__name__)

_REPLY = CustomAction(module_id=USER_INTERACTOR, action_id=SEND_MESSAGE, description="", smart_chain_binding_name="")


class Registry(Protocol):
    """What the step needs to know of a worker's actions and bindings."""

    def offered(self) -> list[CustomAction]:
        """The actions of the worker's built-in modules."""

    def contract(self, target: str) -> Contract | None:
        """What the binding for `target` asks of its callers, if there is one."""


@dataclass(frozen=True)
class OfferedTool:
    action: CustomAction
    schema: Schema
    """The whole of it. What the model is shown lacks the bound parameters."""
    shown: ModelTool


@dataclass(frozen=True)
class Offer:
    tools: dict[str, OfferedTool]
    """By their names on the wire."""
    may_reply: bool
    withheld: dict[str, str]
    bound: Json
    shortlist: Shortlist | None

    def wire_name(self, module_id: str, action_id: str) -> str:
        """The name for a past call, whose action may no longer be on offer."""
        suffixed = _suffixed(module_id, action_id)
        holder = self.tools.get(action_id)
        taken = holder is not None and holder.action.module_id != module_id
        return suffixed if taken or suffixed in self.tools or not LEGAL_NAME.fullmatch(action_id) else action_id


async def offer_for(
    options: Options, history: list[Event], ledger: Ledger, registry: Registry | None, shortlister: Shortlister
) -> Offer:
    built_in = registry.offered() if registry else []
    enabled = _enabled([_REPLY, *built_in], options)
    withholding = Withholding(
        ledger, [*options.custom_actions, *built_in], registry.contract if registry else lambda _: None
    )
    allowed, withheld = [], {}
    for action in enabled:
        if action is _REPLY:
            continue
        if reason := withholding.reason(action):
            withheld[action.action_id] = reason
        else:
            allowed.append(action)
    may_reply = any(action is _REPLY for action in enabled)
    if not allowed and not may_reply:
        reasons = "".join(f"; {action_id} is withheld, as {reason}" for action_id, reason in withheld.items())
        raise InvalidRequest(f"there is nothing to choose from: no action is enabled, nor is {SEND_MESSAGE}{reasons}")
    # Names are given before the cut, so that an action keeps its name from one shortlist to the next.
    named, shortlist = dict(zip(_wire_names(allowed), allowed, strict=True)), None
    if options.shortlist and len(named) > options.shortlist:
        hybrid = options.shortlist_ranking == "hybrid"
        named, shortlist = await shortlister.cut(named, history, options.shortlist, hybrid=hybrid)
    if len(named) > limits.ACTIONS_OFFERED:
        raise InvalidRequest(
            f"{len(allowed)} actions are offered, past the limit of {limits.ACTIONS_OFFERED} at once; "
            "disable some, split them into topics, or set the option shortlist"
        )
    tools = {name: _tool(name, action, options.bound_parameters) for name, action in named.items()}
    return Offer(tools, may_reply, withheld, options.bound_parameters, shortlist)


def _enabled(built_in: list[CustomAction], options: Options) -> list[CustomAction]:
    known, modules = [*built_in, *options.custom_actions], options.enabled_module_ids
    _log_unmatched("disabled_action_ids", options.disabled_action_ids, (action.action_id for action in known))
    _log_unmatched("disabled_module_ids", options.disabled_module_ids, (action.module_id for action in known))
    _log_unmatched("enabled_module_ids", modules or [], (action.module_id for action in known))
    actions = [action for action in built_in if modules is None or action.module_id in modules]
    actions += options.custom_actions
    # The reply's name is taken even when it is not offered, or a custom action would be mistaken for it.
    counted = [_REPLY, *(action for action in actions if action is not _REPLY)]
    for (module_id, action_id), count in Counter((each.module_id, each.action_id) for each in counted).items():
        if count > 1:
            raise InvalidRequest(f"custom_actions: {module_id}.{action_id} is defined twice; rename or remove one")
    return [
        action
        for action in actions
        if action.action_id not in options.disabled_action_ids and action.module_id not in options.disabled_module_ids
    ]


def _log_unmatched(option: str, given: list[str], known: Iterable[str]) -> None:
    if given and (unmatched := set(given).difference(known)):
        logger.warning("%s names %s, which matches nothing", option, sorted(unmatched))


def _tool(name: str, action: CustomAction, bound: Json) -> OfferedTool:
    try:
        schema = compiled(action.parameters or {})
        visible = without(schema, frozenset(bound.keys() & schema.names))
    except InvalidSchema as error:
        raise InvalidRequest(f"the parameter schema of {action.module_id}.{action.action_id}: {error}") from None
    return OfferedTool(action, schema, ModelTool(name, action.description, action.examples, visible))


def _wire_names(actions: list[CustomAction]) -> list[str]:
    plain = [action.action_id for action in actions]
    suffixed = [_suffixed(action.module_id, action.action_id) for action in actions]
    uses = Counter(plain + suffixed)
    pairs = zip(plain, suffixed, strict=True)
    return [name if uses[name] == 1 and LEGAL_NAME.fullmatch(name) else fallback for name, fallback in pairs]


@lru_cache(maxsize=KEPT_ACTIONS)
def _suffixed(module_id: str, action_id: str) -> str:
    """A legal name that depends on nothing else in the request."""
    digest = hashlib.sha256(f"{len(module_id)}:{module_id}{action_id}".encode()).hexdigest()
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', action_id)[:55]}_{digest[:8]}"
