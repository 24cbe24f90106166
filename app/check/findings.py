"""The rules, and what one of them reports."""

from typing import NamedTuple

from turnstep.agentscript.diagnostics import WARNINGS, Position, Severity

RULES = {
    "generic-name": "a name that could cover any job",
    "several-jobs": "a name that joins several jobs",
    "transport-name": "a name that says how the work is done",
    "missing-description": "an action, tool or topic with no description",
    "echo-description": "a description that only repeats the name",
    "boilerplate-description": "a description that opens with filler",
    "long-description": "more than two sentences for an action, or three for a topic",
    "undescribed-input": "an input that the model fills with no description",
    "many-outputs": "an action that shows the model nine outputs or more",
    "similar-tools": "two tools, offered together, that read alike",
    "similar-topics": "two topics before the router that read alike",
    "same-meaning": "two tools or topics, offered together, that say one thing in different words",
    "misplaced-example": "an example that lies closer to another tool or topic than to its own",
    "missing-extra": "an agent that uses embeddings, where the extra for them is not installed",
    "unreachable-topic": "a topic that nothing leads to",
    "dead-gate": "a gate on a variable that nothing sets",
    "transition-cycle": "a cycle of unconditional transitions",
    "unguarded-run": "a `run` that fires before every model call",
    "unused-action": "an action that its topic neither offers nor runs",
    "unused-variable": "a variable that nothing reads or sets",
    "hosted-topic": "a topic that only Salesforce can run",
    "unbound-target": "a target that the configuration does not bind",
    "project-layout": "a Salesforce project with a missing package directory, or two agents of one name",
    "org-difference": "with --org, an input or an output that differs from the org's, and may still work",
    "unguarded-write": "a write with no `confirm`, `check` or `guarded`, in an agent that reads untrusted text",
    "unasked-question": "a `question` or an `approver` on an action that never needs a yes",
    "hidden-guarded-input": "a `question` that does not show a guarded input",
    **WARNINGS,
}


class Finding(NamedTuple):
    at: Position | None
    code: str
    message: str
    severity: Severity = "warning"
