"""The settings without which a worker does not start. It never falls back on a local server or model."""

from temporalio.envconfig import ClientConfig, ClientConnectConfig

from turnstep.steps.config.references import ConfigError
from turnstep.steps.config.settings import Settings


def check(settings: Settings) -> None:
    """Name all that is missing at once, since each try may cost a deployment."""
    needed = {
        "TEMPORAL_ADDRESS": temporal_connection().get("target_host"),
        "TURNSTEP_MODEL": settings.model,
        "OPENAI_API_KEY (or OPENAI_BASE_URL)": settings.api_key or settings.base_url,
    }
    if missing := [name for name, value in needed.items() if not value]:
        raise ConfigError(f"set {' and '.join(missing)}; `turnstep dev` prints the settings for a local stack")
    if settings.role != "all" and settings.selection_task_queue in (None, settings.task_queue):
        raise ConfigError(
            f"TURNSTEP_ROLE={settings.role} needs a TURNSTEP_SELECTION_TASK_QUEUE other than TURNSTEP_TASK_QUEUE"
        )


def temporal_connection() -> ClientConnectConfig:
    """What `TEMPORAL_ADDRESS`, its siblings and the chosen profile say."""
    try:
        connection = ClientConfig.load_client_connect_config()
    except (OSError, RuntimeError, ValueError) as error:
        raise ConfigError(f"the TEMPORAL_* settings cannot be used: {error}") from None
    if key := connection.get("api_key"):
        connection["api_key"] = key.strip()  # A secret that was made from a file often ends in a newline.
    return connection
