"""Names that an org reports, and that specs therefore hold, though no script declares them."""

import re
from collections.abc import Collection

HUMAN = ("human", "__human__", "human__")
"""The topic that Salesforce's runners report after `@utils.escalate`."""
FILTERS = ("Inappropriate_Content", "Prompt_Injection", "Reverse_Engineering")
STANDARD_TOPICS = ("Escalation", "Off_Topic", "Ambiguous_Question")
VARIABLES = (
    *("RoutableId", "EndUserId", "EndUserLanguage", "ContactId", "CaseId", "AccountId", "UserId", "VoiceCallId"),
    *("ChannelType", "currentRecordId", "currentObjectApiName", "currentAppName", "currentPageType"),
)
METRICS = (
    *("coherence", "completeness", "conciseness", "factuality", "task_resolution"),
    *("instruction_adherence", "instruction_following"),
)
LATENCY = "output_latency_milliseconds"
# Publishing puts the org's ids around a name, as in `p_16jPl000000GwEX_Orders_16j8eeef13560aa`.
_PUBLISHED = re.compile(r"^p_16j[0-9A-Za-z]{12}_|_(16j|179)[0-9A-Za-z]{12}$")


def topic_name(name: str, topics: Collection[str]) -> str:
    """The script's own name for a topic, or else the name without the org's ids."""
    plain = _PUBLISHED.sub("", name)
    if (name := _known([name, plain], topics) or plain) in topics or name not in (*FILTERS, *STANDARD_TOPICS):
        return name
    return next((topic for topic in topics if _letters(topic) == _letters(name)), name)


def action_name(name: str, known: Collection[str]) -> str:
    """A standard action is reported with its namespace, as in `EmployeeCopilot__QueryRecords`."""
    plain = _PUBLISHED.sub("", name)
    return _known([name, plain, plain.partition("__")[2]], known) or name


def why_no_topic(name: str) -> str | None:
    """Why a topic that the script lacks cannot be expected here, if it is one of the platform's."""
    if name in FILTERS:
        return f"Salesforce picks the topic {name} before the script runs, and no such filter runs here"
    if name in STANDARD_TOPICS:
        return f"{name} is a standard topic of Salesforce's, and the script has none like it"
    return None


def _known(spellings: list[str], known: Collection[str]) -> str | None:
    """An org's names are the same in any letter case, but a script may have two that differ in nothing else."""
    if exact := next((each for each in spellings if each in known), None):
        return exact
    alike = {name for name in known if name.lower() in map(str.lower, spellings)}
    return alike.pop() if len(alike) == 1 else None


def _letters(name: str) -> str:
    return name.replace("_", "").lower()
