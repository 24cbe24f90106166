"""A named model's `/embeddings`, with its key, headers, rate limit and time-out."""

from collections.abc import Sequence

from turnstep.steps.embeddings.sources import NoEmbeddings
from turnstep.steps.models.api import parsed, text_of
from turnstep.steps.models.faults import ProviderError, diagnose
from turnstep.steps.models.provider import OPENAI_URL, Provider
from turnstep.steps.models.transport import Transport


class RemoteModel(Transport):
    """It never retries, since the language model can decide in its place."""

    def __init__(self, provider: Provider, model_name: str) -> None:
        super().__init__(provider)
        self._model_name = model_name

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        provider = self.provider
        if not (provider.key or provider.has_own_address) and provider.url == OPENAI_URL:
            raise NoEmbeddings(f"{provider.table} has no provider; give it a base_url, or set OPENAI_API_KEY")
        body = {"model": self._model_name, "input": [text.encode(errors="replace").decode() for text in texts]}
        await provider.rate.wait()
        try:
            response = await self._post("/embeddings", text_of(provider.amended(body)))
        except ProviderError as error:
            raise NoEmbeddings(f"{provider.table} gave no embeddings: {error}") from None
        answer = parsed(response.text)
        if not response.is_success:
            fault = diagnose(response.status_code, response.headers, response.text if answer is None else answer)
            raise NoEmbeddings(f"{provider.table} gave no embeddings: {self._redacted(str(fault))}")
        try:
            rows = sorted(answer["data"], key=lambda row: row.get("index", 0))
            return [[float(number) for number in row["embedding"]] for row in rows]
        except (LookupError, TypeError, AttributeError, ValueError):
            raise NoEmbeddings(f"{provider.table} answered /embeddings with no list of vectors") from None
