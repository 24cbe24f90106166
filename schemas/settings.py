"""How one agent is run: the table `[agent.NAME]` of the configuration."""

from pydantic import Field

from turnstep.schemas.selection import ModelOptions


class TopicSettings(ModelOptions):
    """Step options for one topic. Those that are set win over the agent's."""

    examples: list[str] = []
    """Things a user might say that belong to the topic. Agent Script has no field for them."""


class AgentSettings(ModelOptions):
    """Step options and limits for an agent's conversations."""

    max_history_events: int | None = Field(default=50, ge=1)
    topics: dict[str, TopicSettings] = {}
    max_model_calls: int = Field(default=20, ge=1, le=200)
    max_transitions: int = Field(default=20, ge=1, le=200)
    max_turns_per_run: int = Field(default=200, ge=1, le=1000)
    """The workflow continues as new after this many turns, or sooner if Temporal suggests it."""
    idle_seconds: float = Field(default=7 * 24 * 3600, gt=0)
    confirm_seconds: float = Field(default=15 * 60, gt=0)
    lean: bool = False
    """Select in a local activity, and keep the prompt out of history."""
