"""A sentence model in ONNX, from Hugging Face or a folder, run in this process."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError
from tokenizers import Tokenizer, Truncation

from turnstep.steps.embeddings.sources import NoEmbeddings

WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
TOKENS = 128


class LocalModel:
    """A text's vector is the mean of its tokens'. Making one blocks, and may download."""

    def __init__(self, name: str, *, download: bool = True) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # A sentence is too small to share out, and idle threads spin.
        try:
            tokenizer = Tokenizer.from_file(_file(name, ["tokenizer.json"], download))
            tokenizer.padding, tokenizer.truncation = None, Truncation(TOKENS)
            self._tokenizer = tokenizer.compile()
            weights = str(_file(name, WEIGHTS, download))
            self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
            self._inputs = [each.name for each in self._session.get_inputs()]
            self.vector("A model of another kind fails here.")
        except Exception as error:  # ONNX Runtime's have no common class. The hub's may quote a proxy's password.
            cause = str(error) if isinstance(error, NoEmbeddings) else type(error).__name__
            raise NoEmbeddings(
                f"the embedding model {json.dumps(name)} could not be loaded ({cause}); set TURNSTEP_EMBEDDING_MODEL "
                "to a folder or a Hugging Face repository with tokenizer.json and model.onnx, or to a name in [models]"
            ) from None

    def vector(self, text: str) -> list[float]:
        """One at a time, since a quantized model's vectors would otherwise depend on the rest of the batch."""
        ids = np.array([self._tokenizer.encode(text.encode(errors="replace").decode()).ids], dtype=np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        tokens = self._session.run(None, {name: given[name] for name in self._inputs})[0][0]
        vector: list[float] = np.atleast_2d(tokens).mean(axis=0).tolist()
        return vector

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        return await asyncio.to_thread(lambda: list(map(self.vector, texts)))

    async def aclose(self) -> None:
        """It holds no connection."""


def _file(name: str, choices: Sequence[str], download: bool) -> Path:
    """The first of `choices` that the model has. The hub is not asked for what is already on disk."""
    if (folder := Path(name).expanduser()).is_dir():
        for choice in choices:
            if (folder / choice).is_file():
                return folder / choice
    elif name.startswith((".", "/", "~")) or name.count("/") != 1:
        raise NoEmbeddings("there is no such folder")
    else:
        for choice in choices:
            with suppress(LocalEntryNotFoundError):
                return Path(hf_hub_download(name, choice, local_files_only=True))
        if not download:
            raise NoEmbeddings("it has not been downloaded")
        for choice in choices:
            try:
                return Path(hf_hub_download(name, choice))
            except LocalEntryNotFoundError:
                raise NoEmbeddings("Hugging Face did not give it") from None
            except EntryNotFoundError:
                continue
    raise NoEmbeddings(f"it has no {choices[-1]}")
