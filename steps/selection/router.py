"""The option `router = "embedding"`: pick without a language model, where the choice is plain."""

from turnstep.schemas.answers import words_of
from turnstep.schemas.events import Event, UserMessage
from turnstep.schemas.selection import CustomAction, Options, Routing
from turnstep.steps.embeddings.service import ActionTexts, Embeddings
from turnstep.steps.embeddings.sources import NoEmbeddings, texts_of
from turnstep.steps.models.model import ModelResponse, ToolCall
from turnstep.steps.selection.follow_ups import why_not_alone
from turnstep.steps.selection.offer import Offer, OfferedTool, Registry
from turnstep.steps.selection.repair import fault_in

LOOSE, TIGHT = (0.4, 0.27, 0.09), (0.6, 0.35, 0.05)
"""A cohesion, with the least score and margin that go with it. Where an action's own examples are unlike each other,
a right message scores less, and a small lead means less. The tight bar alone would leave to the model many plain
messages for broad topics."""
SCORES_TOLD = 3
_MOVES = ("@transition", "@delegate")


class Router:
    def __init__(self, embeddings: Embeddings, registry: Registry | None) -> None:
        self._embeddings, self._registry = embeddings, registry

    async def route(self, history: list[Event], options: Options, offer: Offer) -> tuple[ModelResponse | None, Routing]:
        """The answer that a model would have had to give, unless the choice is left to one."""
        if not history or not isinstance(message := history[-1], UserMessage):
            return None, Routing(reason="the newest event is not a user's message")
        if all(map(_takes_parameters, offer.tools.values())):
            return None, Routing(reason="no action without parameters is offered")
        if reason := why_not_alone(history[:-1], message):
            return None, Routing(reason=reason)
        actions = {name: tool.action for name, tool in offer.tools.items()}
        try:
            scores, cohesion = await self._embeddings.scores(
                ActionTexts(list(map(texts_of, actions.values()))), message.text
            )
        except NoEmbeddings as error:
            return None, Routing(reason=str(error))
        best = sorted(zip(scores, actions, strict=True), key=lambda pair: -pair[0])[:SCORES_TOLD]
        told = {f"{actions[name].module_id}.{actions[name].action_id}": round(score, 3) for score, name in best}
        response = ModelResponse(call=ToolCall(name=(name := best[0][1]), arguments={}))
        reason = (
            _doubt([score for score, _ in best], cohesion, options)
            or self._objection(offer.tools[name], message.text)
            or await fault_in(response, offer)
        )
        if reason:
            return None, Routing(reason=reason, scores=told)
        return response, Routing(decided_by="router", scores=told)

    def _objection(self, tool: OfferedTool, text: str) -> str | None:
        action = tool.action
        if _takes_parameters(tool):
            return f"{action.action_id} takes parameters"
        # "Can I cancel?" lies as close to an example as "Cancel it" does, so no score is high enough.
        if self._is_lasting(action) and words_of(text) not in map(words_of, action.examples):
            return f"{action.action_id} cannot be taken back, and the message is not one of its examples"
        return None

    def _is_lasting(self, action: CustomAction) -> bool:
        """A write, or a script's tool that does more than move. What nothing is bound to is the caller's own affair."""
        if (target := action.smart_chain_binding_name).startswith("@"):
            return target not in _MOVES
        contract = self._registry.contract(target) if self._registry else None
        return contract is not None and not contract.read_only


def _takes_parameters(tool: OfferedTool) -> bool:
    """Optional ones count, since the message may give them. Bound ones do not."""
    schema = tool.shown._schema
    return bool(schema.names or schema.source.get("additionalProperties") or schema.source.get("patternProperties"))


def _doubt(scores: list[float], cohesion: float, options: Options) -> str | None:
    tightness = min(max((cohesion - LOOSE[0]) / (TIGHT[0] - LOOSE[0]), 0), 1)
    _, least, margin = (
        round(loose + tightness * (tight - loose), 3) for loose, tight in zip(LOOSE, TIGHT, strict=True)
    )
    least = least if options.router_min_score is None else options.router_min_score
    margin = options.router_min_margin or margin
    if scores[0] < least:
        return f"no score reaches {least:g}"
    if scores[1:] and scores[0] - scores[1] < margin:
        return f"the best score leads by less than {margin:g}"
    return None
