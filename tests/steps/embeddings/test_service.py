"""Where vectors come from, and what happens when they do not come."""

import asyncio
import json
import sys
import threading
import zlib
from contextlib import aclosing, asynccontextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from tests.hosting import hosting
from tests.steps.stepping import Step, custom, user
from turnstep.schemas import Agent, Config, Topic
from turnstep.schemas.selection import CustomAction, is_routed
from turnstep.steps.embeddings import local, service, vectors
from turnstep.steps.embeddings.sources import DEFAULT_MODEL
from turnstep.steps.selection import Selector
from turnstep.testing import ScriptedModel, say

KEY = "sk-embed-secret"
ACTIONS = [custom("track", examples=["where is my parcel"]), custom("hours", examples=["when are you open"])]
ASKED = {"history": [user("where is my parcel now")], "custom_actions": ACTIONS, "router": "embedding"}


def bags_of_words(texts):
    """Every vector has a large part in common, as those of many real models do."""
    rows = [[6.0] + [0.0] * 256 for _ in texts]
    for row, text in zip(rows, texts, strict=True):
        for word in text.split():
            row[1 + zlib.crc32(word.encode()) % 256] += 1
    return 200, {"data": [{"index": at, "embedding": row} for at, row in reversed(list(enumerate(rows)))]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append((self.path, self.headers, body))
        self.server.answering.wait(30)
        status, answer = self.server.answer(body["input"])
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.answer, server.answering = [], bags_of_words, threading.Event()
        server.answering.set()
        table = {"base_url": f"http://127.0.0.1:{server.server_port}/v1", "api_key": KEY, "model": "embed-1"}
        server.config = Config(models={"vectors": table | {"headers": {"X-Team": "a"}}})
        server.texts = lambda: [text for *_, body in server.requests for text in body["input"]]
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.answering.set()
        server.shutdown()


@asynccontextmanager
async def stepping(name, config=None):
    with ScriptedModel(lambda _: say("Asked.")) as model:
        async with aclosing(
            Selector(model.settings.model_copy(update={"embedding_model": name}), config=config)
        ) as one:
            yield Step(model, one)


async def test_a_named_model_gets_its_key_and_each_text_of_an_action_once(server):
    async with stepping("vectors", server.config) as step:
        routed = await asyncio.gather(step(**ASKED), step(**ASKED), step(**ASKED, disabled_action_ids=["hours"]))
        stray = await step(**ASKED | {"history": [user("sing us something")]})
    assert [each.action_id for each in (*routed, stray)] == ["track"] * 3 + ["send_message"]
    path, headers, body = server.requests[0]
    assert (path, headers["authorization"], headers["x-team"]) == ("/v1/embeddings", f"Bearer {KEY}", "a")
    assert (body["model"], server.texts().count("where is my parcel")) == ("embed-1", 1)


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        ((401, {"error": {"message": f"bad key {KEY}"}}), "models.vectors gave no embeddings"),
        ((200, {"data": "none"}), "no list of vectors"),
        ((200, {"data": [{"embedding": [float("nan")]}]}), "finite vectors"),
    ],
)
async def test_a_server_that_fails_is_left_alone_for_a_while_and_the_model_is_asked(server, answer, told, caplog):
    server.answer = lambda _: answer
    async with stepping("vectors", server.config) as step:
        first, second = await step(**ASKED), await step(**ASKED, shortlist=1, shortlist_ranking="hybrid")
        assert (first.text, second.shortlist.offered, len(server.requests)) == ("Asked.", ["parcels.track"], 1)
        assert told in first.routing.reason and told in second.shortlist.no_embeddings and told in caplog.text
        assert KEY not in first.model_dump_json() + caplog.text
        server.answer, step.selector._embeddings._paused_until = bags_of_words, 0
        assert is_routed(await step(**ASKED))


async def test_a_slow_server_holds_no_selection_and_its_work_is_not_lost(server, monkeypatch):
    monkeypatch.setattr(service, "JOB_SECONDS", 0.05)
    server.answering.clear()
    async with stepping("vectors", server.config) as step:
        assert "still" in (await step(**ASKED)).routing.reason
        server.answering.set()
        await step.selector.embed_ahead([CustomAction(**each) for each in ACTIONS])
        assert server.texts().count("where is my parcel") == 1
        monkeypatch.setattr(service, "JOB_SECONDS", 30)
        monkeypatch.setattr(service, "MESSAGE_SECONDS", 0.05)
        server.answering.clear()
        assert "no answer within" in (await step(**ASKED, disabled_action_ids=["hours"])).routing.reason


async def test_loading_leaves_the_event_loop_free(monkeypatch):
    loop, real = asyncio.get_running_loop(), local.LocalModel

    def once_the_loop_has_turned(name):
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result(10)
        return real(name)

    monkeypatch.setattr(local, "LocalModel", once_the_loop_has_turned)
    async with stepping(None) as step:
        await step.selector.embed_ahead([])
        assert is_routed(await step(**ASKED))


async def test_the_oldest_vectors_make_room(server, monkeypatch):
    monkeypatch.setattr(vectors, "KEPT_BYTES", 50_000)
    many = [CustomAction(**custom(f"report_{number}")) for number in range(60)]
    async with stepping("vectors", server.config) as step:
        await step.selector.embed_ahead(many)
        await step.selector.embed_ahead([many[0], many[-1]])
    assert [server.texts().count(f"report {n}: Does report_{n}.") for n in (0, 59)] == [2, 1]


async def test_a_model_can_be_a_folder_and_a_broken_one_is_explained(tmp_path):
    (tmp_path / "tokenizer.json").symlink_to(hf_hub_download(DEFAULT_MODEL, "tokenizer.json"))
    for folder, told in [(tmp_path / "absent", "no such folder"), (tmp_path, "it has no model.onnx")]:
        async with stepping(str(folder)) as step:
            assert told in (await step(**ASKED)).routing.reason
    (tmp_path / "model.onnx").symlink_to(Path(hf_hub_download(DEFAULT_MODEL, "onnx/model_quantized.onnx")))
    async with stepping(str(tmp_path)) as step:
        await step.selector.embed_ahead([])
        assert is_routed(await step(**ASKED))


AGENT = Agent(name="desk", topics=[Topic(name="parcels", examples=["where is my parcel"]), Topic(name="hours")])


async def test_a_worker_reads_its_agents_examples_before_its_first_message(server, temporal, queue):
    given = {"config": server.config, "worker_settings": {"embedding_model": "vectors"}, "router": "embedding"}
    async with hosting(temporal, queue, AGENT, [say("In Leeds.")], **given) as host:
        conversation = host.conversation()
        assert (await conversation.send("where is my parcel now")).topic == "parcels"
    *ahead, (_, _, last) = server.requests
    assert (len(ahead), last["input"]) == (1, ["where is my parcel now"])


async def test_a_worker_without_the_extra_says_so_as_it_starts(temporal, queue, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    async with hosting(temporal, queue, AGENT, router="embedding") as host:
        await host.conversation().open()
    assert "Selections go on without embeddings: embeddings need an extra" in caplog.text
