"""Where in an org's REST API a target is, or why it is not there."""

import re
from dataclasses import dataclass

from turnstep.schemas.names import suggestion

PROMPT_TEMPLATES = "custom/generatePromptResponse"
# The folder under `actions/`, and the version of the API that first had it.
_SCHEMES = {
    "flow": ("custom/flow", 32),
    "apex": ("custom/apex", 33),
    "prompt": (PROMPT_TEMPLATES, 60),
    "generatePromptResponse": (PROMPT_TEMPLATES, 60),
    "standardInvocableAction": ("standard", 32),
    "externalService": ("custom/externalService", 32),
    "quickAction": ("custom/quickAction", 32),
    "expressionSet": ("custom/runExpressionSet", 55),
    "runExpressionSet": ("custom/runExpressionSet", 55),
    "decisionTableAction": ("custom/decisionTableAction", 50),
}
_BY_LOWER_CASE = {scheme.lower(): place for scheme, place in _SCHEMES.items()}
_WRAP = "wrap it in a flow, or bind it under [bindings]"
_NO_ADDRESS = f"its address in the org's actions API is not known; {_WRAP}"
_REASONS = {
    "agent agentforce": "it is an agent, which the org's actions API does not run; bind it under [bindings]",
    "placeholder": "it is a stub, with nothing behind it in the org; give it a real target, or bind it",
    "mcpTool platformMcpTool": 'the org\'s actions API runs no MCP tool; bind its server with kind = "mcp"',
    "api apexRest namedQuery": f"it is a REST resource of its own, and no invocable action; {_WRAP}",
    "auraEnabled": "only Lightning components can call it; give the class an @InvocableMethod and use apex://",
    "retriever cdpMlPrediction externalConnector slack serviceCatalog createCatalogItemRequest": _NO_ADDRESS,
    "integrationProcedureAction executeIntegrationProcedure": _NO_ADDRESS,
}
_REASON_FOR = {scheme.lower(): reason for schemes, reason in _REASONS.items() for scheme in schemes.split()}
# Nothing that these allow has a meaning in a URL.
_NAME = re.compile(r"[A-Za-z]\w{0,254}", re.ASCII)
_DOTTED = re.compile(r"[A-Za-z]\w{0,254}(\.\w{1,255})?", re.ASCII)


class NotInOrg(Exception):
    """A target cannot be sent to an org. The text gives the reason and the way out."""


@dataclass(frozen=True)
class Route:
    folder: str
    name: str
    since: int

    @property
    def path(self) -> str:
        return f"{self.folder}/{self.name}"

    @property
    def is_template(self) -> bool:
        return self.folder == PROMPT_TEMPLATES


def route_of(target: str) -> Route:
    """Raises `NotInOrg`."""
    written, has_scheme, name = target.partition("://")
    if not has_scheme:
        raise NotInOrg("it has no scheme, such as flow://; add one, or bind it under [bindings]")
    if (scheme := written.lower()) not in _BY_LOWER_CASE:
        way_out = suggestion(written, _SCHEMES, 0.75) or "; bind it under [bindings]"
        raise NotInOrg(_REASON_FOR.get(scheme) or f"the org's actions API has no such scheme{way_out}")
    folder, since = _BY_LOWER_CASE[scheme]
    if scheme == "apex" and "." in name and _DOTTED.fullmatch(name):
        # Sent to its class, it would run the one invocable method, which may be another than the one named.
        raise NotInOrg(
            "the org runs Apex by its class alone; "
            f"write apex://{name.partition('.')[0]} if this is its @InvocableMethod, and a namespace as ns__Class"
        )
    if not (_DOTTED if scheme in ("externalservice", "quickaction") else _NAME).fullmatch(name):
        raise NotInOrg("its name is no API name, which has a letter and then letters, digits and underscores")
    if scheme == "quickaction":
        owner, _, name = name.rpartition(".")
        folder += f"/{owner or 'Global'}"
    return Route(folder, name, since)
