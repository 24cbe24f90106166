"""The payload codec that `TURNSTEP_CODEC` names."""

from pathlib import Path

from temporalio.converter import PayloadCodec

from turnstep.steps.config.references import Place, import_reference
from turnstep.steps.config.settings import Settings


def import_codec(settings: Settings) -> PayloadCodec | None:
    """Its module is looked for beside the configuration first, like an action's."""
    if not (reference := settings.codec):
        return None
    place = Place(None, "TURNSTEP_CODEC")
    folder = settings.config.absolute().parent if settings.config else Path.cwd()
    codec = import_reference(reference, folder, place)
    if not isinstance(codec, PayloadCodec) and callable(codec):
        try:
            codec = codec()
        except Exception as error:
            raise place.error(f'calling "{reference}" raised {type(error).__name__}: {error}') from None
    if not isinstance(codec, PayloadCodec):
        raise place.error(f'"{reference}" gives a {type(codec).__name__}; name a PayloadCodec, as module:attribute')
    return codec
