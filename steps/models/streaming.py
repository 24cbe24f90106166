"""A model whose answer may be read along with."""

from turnstep.schemas.frozen import Json
from turnstep.steps.models.api import ApiModel, Reader
from turnstep.steps.models.model import ModelRequest, ModelResponse


class StreamingModel(ApiModel):
    path: str

    async def send(self, request: ModelRequest, body: Json, read: Reader) -> ModelResponse:
        """For a body whose answer may be the reply. Any other goes straight to the transport, and is never shown."""
        return await self.transport.send(self.path, body, read)

    @staticmethod
    def unwrapped(text: str) -> str:
        """What the beginning of an answer's text holds of the reply."""
        return text
