"""A real Ollama imports and runs a model of a few kilobytes, which a stand-in for Hugging Face serves."""

import asyncio
import hashlib
import json
import math
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import gguf
import httpx2
import numpy as np
import pytest
from openai import AsyncOpenAI

from turnstep.app.local import smollm3
from turnstep.app.local.conversion import convert
from turnstep.app.local.errors import LocalStackError
from turnstep.app.local.models import OllamaName, OnDisk, Repository, served_name, source_of
from turnstep.app.local.stack import local_stack

WIDTH, VOCABULARY = 32, 96


def tiny_model(dtype="F16"):
    """The files of a one-layer Llama whose weights are all zero."""
    square = ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.o_proj"]
    square += ["mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"]
    shapes = {"embed_tokens": [VOCABULARY, WIDTH], "norm": [WIDTH]}
    shapes |= {f"layers.0.{name}": [WIDTH, WIDTH] for name in square}
    shapes |= {f"layers.0.{name}_layernorm": [WIDTH] for name in ("input", "post_attention")}
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[f"model.{name}.weight"] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    index = json.dumps(header).encode()
    config = {"architectures": ["LlamaForCausalLM"], "vocab_size": VOCABULARY, "max_position_embeddings": 512}
    config |= {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 1}
    config |= {"num_key_value_heads": 1, "rms_norm_eps": 1e-5, "rope_theta": 10000}
    tokens = {chr(33 + number): number for number in range(94)} | {"ab": 94, "cd": 95}
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": json.dumps({"model": {"type": "BPE", "vocab": tokens, "merges": ["a b", "c d"]}}).encode(),
        "model.safetensors": len(index).to_bytes(8, "little") + index + bytes(end),
    }


def tiny_smollm3(dtype="BF16"):
    files = tiny_model(dtype)
    config = json.loads(files["config.json"]) | {"architectures": ["SmolLM3ForCausalLM"], "model_type": "smollm3"}
    config |= {"bos_token_id": 95, "eos_token_id": 95}
    tokens = {chr(33 + number): number for number in range(92)} | {"Ġ": 92, "Ċ": 93, "ab": 94}
    added = [{"id": 95, "content": "<|im_end|>", "special": True}]
    tokenizer = {"model": {"vocab": tokens, "merges": [["a", "b"]]}, "added_tokens": added}
    return files | {"config.json": json.dumps(config).encode(), "tokenizer.json": json.dumps(tokenizer).encode()}


def written(folder, files):
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture
def hub(monkeypatch, tmp_path):
    class Hub(BaseHTTPRequestHandler):
        downloads, refused = [], set()
        repositories = {"maker/tiny": tiny_model() | {"README.md": b"", "onnx/config.json": b""}}

        def do_HEAD(self):
            files = self.repositories.get("/".join(self.path.removeprefix("/api/models").split("/")[1:3]), {})
            name = self.path.split("/", 5)[-1]
            listing = {"id": "maker/tiny", "sha": "a" * 40, "siblings": [{"rfilename": each} for each in files]}
            body = json.dumps(listing).encode() if self.path.startswith("/api/") else files[name]
            self.send_response(403 if not files or (self.command == "GET" and name in self.refused) else 200)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return name, body

        def do_GET(self):
            name, body = self.do_HEAD()
            self.downloads.extend([name] * ("/resolve/" in self.path))
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("TURNSTEP_LOCAL_MODEL", "maker/tiny")
        yield Hub
        server.shutdown()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = written(tmp_path / "My Modèl", tiny_model())
    monkeypatch.setenv("TURNSTEP_LOCAL_MODEL", str(folder))
    return folder


def test_a_name_is_a_folder_a_repository_or_an_ollama_model(folder):
    assert source_of(str(folder)) == OnDisk(folder)
    assert source_of("maker/model") == Repository("maker/model")
    for name in ("qwen3", "qwen3:4b", "maker/model:latest", "hf.co/maker/model-GGUF"):
        assert source_of(name) == OllamaName(name)


def test_changed_weights_are_imported_under_a_new_name(folder):
    before = served_name(OnDisk(folder))
    (folder / "model.safetensors").write_bytes(b"retrained")
    assert served_name(OnDisk(folder)) != before


def test_the_first_releases_model_keeps_the_name_that_its_cache_has():
    assert served_name(source_of("HuggingFaceTB/SmolLM2-1.7B-Instruct")) == "smollm2-1.7b-instruct:510a4612"


async def test_a_folder_is_imported_and_served_without_the_users_key(ollama, folder, monkeypatch, listens):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-real")
    monkeypatch.setenv("TURNSTEP_LOCAL_THREADS", "1")
    async with local_stack(temporal=False) as environment:
        given = os.environ | environment
        assert given["OPENAI_API_KEY"] != "sk-real" and given["TURNSTEP_API"] == "json"
        async with AsyncOpenAI(base_url=given["OPENAI_BASE_URL"], api_key=given["OPENAI_API_KEY"]) as client:
            answer = await client.chat.completions.create(
                model=given["TURNSTEP_MODEL"], messages=[{"role": "user", "content": "ab"}], max_tokens=3
            )
        assert answer.model == given["TURNSTEP_MODEL"] and answer.usage.prompt_tokens > 0
    assert not listens(given["OPENAI_BASE_URL"])
    weights = [blob for blob in ollama.glob("ollama/models/blobs/*") if blob.stat().st_size > 4096]
    assert len(weights) == 1, "the upload and the unquantised copy are deleted"
    assert sorted(file.name for file in folder.iterdir()) == sorted(tiny_model())


async def test_weights_that_ollama_cannot_read_get_its_message(ollama, folder):
    (folder / "config.json").write_text('{"architectures": ["Abacus"]}')
    with pytest.raises(LocalStackError, match=r"(?s)unsupported architecture.*TURNSTEP_LOCAL_MODEL"):
        async with local_stack(temporal=False):
            pass


async def test_a_failed_download_carries_on_and_is_then_never_repeated(ollama, hub, turnstep_dev):
    async def run():
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = await asyncio.create_subprocess_exec(*turnstep_dev, "--no-temporal", **pipes)
        if await command.stdout.readline():
            command.terminate()
        return (await command.communicate())[1].decode(), command.returncode

    hub.refused.add("model.safetensors")
    said, code = await run()
    assert code == 1 and "Hugging Face did not give maker/tiny" in said and "Traceback" not in said

    hub.refused.clear()
    hub.downloads.clear()
    assert [code for _, code in await asyncio.gather(run(), run())] == [0, 0]
    assert hub.downloads == ["model.safetensors"]
    assert not any((ollama / "downloads").iterdir())


@pytest.mark.parametrize("ready", [True, False])
async def test_the_default_model_is_a_ready_file_or_else_converted(
    ollama, hub, turnstep_dev, tmp_path, monkeypatch, ready
):
    monkeypatch.delenv("TURNSTEP_LOCAL_MODEL")
    monkeypatch.setenv("TURNSTEP_LOCAL_THREADS", "1")
    hub.repositories[smollm3.REPOSITORY] = tiny_smollm3()
    if ready:
        convert(written(tmp_path / "original", tiny_smollm3()), tmp_path / "ready.gguf")
        hub.repositories[smollm3.GGUF_REPOSITORY] = {
            smollm3.GGUF_FILE: (tmp_path / "ready.gguf").read_bytes(),
            "SmolLM3-f16.gguf": b"",
        }
    command = await asyncio.create_subprocess_exec(*turnstep_dev, "--no-temporal", stdout=subprocess.PIPE)
    try:
        lines = [(await command.stdout.readline()).decode().removeprefix("export ").strip() for _ in range(5)]
        given = dict(line.split("=") for line in lines)
        request = {"model": given["TURNSTEP_MODEL"], "messages": [{"role": "user", "content": "ab"}], "max_tokens": 1}
        async with httpx2.AsyncClient(trust_env=False, timeout=50) as http:
            answer = await http.post(f"{given['OPENAI_BASE_URL']}/chat/completions", json=request)
    finally:
        command.terminate()
        await command.communicate()
    # Here a token is a character, but for "ab" and the end of a turn.
    prompt = "<|im_start|>user\n..\n<|im_start|>assistant\n<think>\n\n</think>\n"
    assert answer.json()["usage"]["prompt_tokens"] == len(prompt)
    assert given["TURNSTEP_MIN_FIT"] == "0"
    assert sorted(hub.downloads) == ([smollm3.GGUF_FILE] if ready else sorted(tiny_smollm3()))
    assert not any((ollama / "downloads").iterdir())


def test_conversion_keeps_the_weights_and_pairs_the_rows_that_rotate(tmp_path):
    files = tiny_smollm3()
    start = 8 + int.from_bytes(files["model.safetensors"][:8], "little")
    rows = (len(files["model.safetensors"]) - start) // (2 * WIDTH)
    numbered = np.repeat(np.arange(rows, dtype=np.float32) % 256, WIDTH)
    files["model.safetensors"] = files["model.safetensors"][:start] + numbered.view(np.uint16)[1::2].tobytes()
    convert(written(tmp_path / "original", files), tmp_path / "model.gguf")
    tensors = gguf.GGUFReader(tmp_path / "model.gguf").tensors
    found = {each.name: gguf.dequantize(each.data, each.tensor_type)[..., 0].round().tolist() for each in tensors}
    assert found["token_embd.weight"] == list(range(VOCABULARY))
    assert found["blk.0.attn_q.weight"][:4] == [97, 113, 98, 114]
    assert found["blk.0.attn_k.weight"][:4] == [129, 145, 130, 146]
    assert found["blk.0.attn_v.weight"][:4] == [161, 162, 163, 164]


def test_weights_of_another_type_are_refused_and_not_misread(tmp_path):
    with pytest.raises(LocalStackError, match="holds F16 weights"):
        convert(written(tmp_path / "original", tiny_smollm3("F16")), tmp_path / "model.gguf")
