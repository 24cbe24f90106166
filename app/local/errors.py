"""How the local stack fails."""


class LocalStackError(Exception):
    """A local server or model could not be had. The message names the cause and the way out."""

    @classmethod
    def without_extra(cls, purpose: str) -> "LocalStackError":
        return cls(f'{purpose} needs the "local" extra; install turnstep[local]')
