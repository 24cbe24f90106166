"""SmolLM3's safetensors as a GGUF file. Ollama runs that architecture, but cannot import its safetensors."""

import json
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from turnstep.app.local.errors import LocalStackError
from turnstep.schemas.frozen import Json

ARCHITECTURE = gguf.MODEL_ARCH.SMOLLM3
KIND = gguf.GGMLQuantizationType.Q8_0
ROWS_AT_ONCE = 64  # few enough to stay in the processor's cache


def convert(folder: Path, target: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[ARCHITECTURE])
    _add_dimensions(writer, config)
    _add_vocabulary(writer, json.loads((folder / "tokenizer.json").read_bytes()), config)
    names = gguf.get_tensor_name_map(ARCHITECTURE, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weights in _tensors(folder):
        if not (gguf_name := names.get_name(name, try_suffixes=[".weight"])):
            raise LocalStackError(f"{folder} has a tensor that SmolLM3 does not: {name}")
        if count := heads.get(name.split(".")[-2]):
            # Rotary embeddings pair the two halves of a head in transformers, and neighbouring rows in GGUF.
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        if weights.ndim == 1:
            writer.add_tensor(gguf_name, _widened(weights))
        else:
            parts = np.split(weights, range(ROWS_AT_ONCE, len(weights), ROWS_AT_ONCE))
            blocks = np.concatenate([gguf.quantize(_widened(part), KIND) for part in parts])
            writer.add_tensor(gguf_name, blocks, raw_dtype=KIND)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_dimensions(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_vocabulary(writer: gguf.GGUFWriter, tokenizer: Json, config: Json) -> None:
    tokens = {number: (text, gguf.TokenType.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = added["content"], kind
    texts, kinds = zip(*(tokens[number] for number in range(config["vocab_size"])), strict=True)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smaug-bpe")
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _tensors(folder: Path) -> Iterator[tuple[str, NDArray[np.uint16]]]:
    """Each tensor's bits. numpy has no bfloat16, so the `safetensors` package cannot give them without torch."""
    for file in sorted(folder.glob("*.safetensors")):
        with gguf.utility.SafetensorsLocal(file) as tensors:
            for name, tensor in tensors.items():
                if tensor.dtype != "BF16":
                    raise LocalStackError(f"{file} holds {tensor.dtype} weights, and only BF16 can be converted")
                yield name, np.asarray(tensor.mmap_bytes()).view(np.uint16).reshape(tensor.shape)


def _widened(bfloat16: NDArray[np.uint16]) -> NDArray[np.float32]:
    return (bfloat16.astype(np.uint32) << 16).view(np.float32)
