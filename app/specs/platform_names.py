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
    if name in topics or (name := _PUBLISHED.sub("", name)) in topics or name not in (*FILTERS, *STANDARD_TOPICS):
        return name
    return next((topic for topic in topics if _letters(topic) == _letters(name)), name)


def action_name(name: str, known: Collection[str]) -> str:
    """A standard action is reported with its namespace, as in `EmployeeCopilot__QueryRecords`."""
    plain = _PUBLISHED.sub("", name)
    return next((each for each in (name, plain, plain.partition("__")[2]) if each in known), name)


def why_no_topic(name: str) -> str | None:
    """Why a topic that the script lacks cannot be expected here, if it is one of the platform's."""
    if name in FILTERS:
        return f"Salesforce picks the topic {name} before the script runs, and no such filter runs here"
    if name in STANDARD_TOPICS:
        return f"{name} is a standard topic of Salesforce's, and the script has none like it"
    return None


def _letters(name: str) -> str:
    return name.replace("_", "").lower()
