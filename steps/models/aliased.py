"""A model that is shown parameters under names that every provider takes, and answers under their real ones."""

from dataclasses import replace
from itertools import chain

from turnstep.schemas.frozen import Json
from turnstep.steps.json_schema.aliases import LEGAL_PARAMETER, Aliases, alias_of, aliases_in
from turnstep.steps.models.model import Correction, ModelRequest, ModelResponse, ToolCall, ToolResult
from turnstep.steps.models.wrapper import Wrapper

ByTool = dict[str, Aliases]


class Aliased(Wrapper):
    def prompt(self, request: ModelRequest) -> str:
        return self.model.prompt(_there(request, _aliases(request)))

    async def respond(self, request: ModelRequest) -> ModelResponse:
        aliases = _aliases(request)
        response = await self.model.respond(_there(request, aliases))
        first, *more = (call and _back(call, aliases) for call in (response.call, *response.more_calls))
        return response.model_copy(update={"call": first, "more_calls": more})


def _aliases(request: ModelRequest) -> ByTool:
    return {tool.name: aliases_in(tool._schema) for tool in request.tools}


def _there(request: ModelRequest, aliases: ByTool) -> ModelRequest:
    past = [each.arguments for each in request.history if isinstance(each, ToolResult)]
    if not any(each.names for each in aliases.values()) and all(map(LEGAL_PARAMETER.fullmatch, chain(*past))):
        return request
    return replace(
        request,
        tools=[replace(tool, _schema=aliases[tool.name].schema) for tool in request.tools],
        history=[
            replace(each, arguments=_arguments(each.name, each.arguments, aliases))
            if isinstance(each, ToolResult)
            else each
            for each in request.history
        ],
        corrections=tuple(_correction(each, aliases) for each in request.corrections),
    )


def _arguments(tool: str, arguments: Json, aliases: ByTool) -> Json:
    if tool in aliases:
        return aliases[tool].there(arguments)
    # A past call's tool may no longer be on offer, and then its schema is not known.
    renamed = {alias_of(name): value for name, value in arguments.items()}
    return renamed if len(renamed) == len(arguments) else arguments


def _correction(correction: Correction, aliases: ByTool) -> Correction:
    match correction.response.call:
        case ToolCall(name=name, arguments=dict(arguments)) if name in aliases:
            call = ToolCall(name=name, arguments=aliases[name].there(arguments))
            response = correction.response.model_copy(update={"call": call})
            return Correction(response, aliases[name].in_text(correction.explanation))
    return correction


def _back(call: ToolCall, aliases: ByTool) -> ToolCall:
    if call.name in aliases and isinstance(call.arguments, dict):
        return ToolCall(name=call.name, arguments=aliases[call.name].back(call.arguments))
    return call
