"""Record histories that take every kind of step: `python -m tests.promises.record NAME`.

They go in a new folder under `histories/`. A released folder is never recorded again.
"""

import asyncio
import contextlib
import json
import os
import sys
from pathlib import Path
from unittest import mock

from temporalio.client import Client, WorkflowFailureError
from temporalio.testing import WorkflowEnvironment
from temporalio.worker import Worker

from tests.acting import Endpoint
from tests.hosting import Host
from tests.people.office import AGENT, Office
from tests.polling import until
from tests.promises.callees import Claim, Embedding, timetable
from turnstep import agentscript
from turnstep.app.local.programs import program
from turnstep.schemas import AgentSettings, Config
from turnstep.steps import load_config
from turnstep.testing import ScriptedModel, call, delayed, raw, say, together
from turnstep.worker import TurnstepPlugin
from turnstep.workflows import room
from turnstep.workflows.conversation import display

HERE = Path(__file__).parent
QUEUE = "ferry"
OK = say("Done.")
INDEXED = {"search_attributes": True}


async def conversation(host, ferry):
    talk = host.conversation("conversation", variables={"passenger": "p1"})

    async def turn(*answers, text="Hello"):
        host.model.script(*answers)
        return await talk.send(text)

    await talk.open()
    ferry.answers = [(503, {}), (200, {"now": {"knots": "9"}})]
    await turn(call("weather"), call("timetable"), call("claim"), OK)
    await turn(call("level", sku="vest"), call("sum_up"), say("Calm."), call("ask_harbour"), OK)
    await turn(call("book"), say("To which port?"))
    await turn(call("capture_booking_fields", port="North"), say("Booked."), say("Sit on deck two."))
    await turn(call("ask_deck"), say("Aft."), OK)
    await turn(raw(401, {"error": {"message": "The key is wrong."}}))

    asked = await turn(call("charge"))
    host.model.script(OK)
    await talk.confirm(asked.confirmation.id)
    for answer in ("No", "Never mind"):
        await turn(call("charge"))
        await turn(OK, text=answer)
    await turn(call("charge"))
    while (await talk.state()).status == "confirming":  # noqa: ASYNC110 - until it expires
        await asyncio.sleep(0.2)
    ferry.answers = ["drop"]
    await turn(call("charge"))
    await turn(call("person"), text="Yes")

    await turn(text="Is anyone there?")
    await talk.reply_as_person("The charge went through.")
    await talk.hand_back()
    await talk.set_variables({"fare": 14})
    await talk.upgrade()
    host.model.script(OK, OK)
    await asyncio.gather(talk.send("One"), talk.send("Two"))
    await interrupted(host, talk)
    await talk.end()
    return talk


async def interrupted(host, talk):
    """Leave a turn waiting for the model."""
    asked = len(host.model.requests)
    host.model.script(delayed(60, OK))
    await talk.submit("Slowly")
    while len(host.model.requests) == asked:  # noqa: ASYNC110
        await asyncio.sleep(0.05)


async def endings(host):
    """The other ways in which a conversation ends."""
    idle, left = (host.conversation(name, agent="lean") for name in ("idle", "left"))
    host.model.script(call("timetable"), OK, call("bye"))
    await idle.send("Hello")
    await left.send("Goodbye")
    await interrupted(host, cancelled := host.conversation("cancelled"))
    await host.client.get_workflow_handle(cancelled.id).cancel()
    for talk in (idle, left, cancelled):
        with contextlib.suppress(WorkflowFailureError):
            await host.client.get_workflow_handle(talk.id).result()
    return [idle, left, cancelled]


async def long_and_lean(host, ferry):
    """Reads side by side, results that are stored as differences, and a summary."""
    talk = host.conversation("summarized", agent="summarizing")
    ferry.answers = [(200, {"now": {"knots": 3}})]
    host.model.script(together(call("weather"), call("sum_up")), say("Calm."), *[OK] * 9)
    for text in ("One", "Two", "Three", "Four"):
        await talk.send(text)
    await talk.end()
    return talk


async def paused(host):
    """A turn whose steps do not fit one workflow task. A replay goes by markers, so a small limit stands for 3 MB."""
    talk = host.conversation("paused", agent="lean")
    host.model.script(call("timetable"), OK, call("bye"))
    with mock.patch.object(room, "TASK_BYTES", 1):
        await talk.send("Hello")
        await talk.send("Goodbye")
    await host.client.get_workflow_handle(talk.id).result()
    return talk


async def embeddings(host, ferry):
    handles, bindings = [], ["Weather", "Timetable", "Claim", "Unbound"]
    for name, task_queue, local in [("embedded", None, False), ("remote", QUEUE, False), ("local", None, True)]:
        ferry.answers = [(429, {}, {"Retry-After": "1"}), (200, {"now": {"knots": 3}})]
        host.model.script(call("price"), *map(call, bindings), OK)
        handle = await host.client.start_workflow(
            Embedding.run, args=[bindings, task_queue, local], id=name, task_queue=QUEUE
        )
        await handle.result()
        handles.append(handle)
    return handles


async def people(address, model):
    """Every way in which staff step in, and background actions that outlive their runs."""
    office = Office(address, "office")
    settings = AgentSettings(cache_variants=0, max_turns_per_run=4, on_waiting="Page")
    config = Config(bindings=office.bindings(pay={"confirm": True, "approver": "staff"}), agent={"office": settings})
    plugin = TurnstepPlugin(agents=[AGENT], config=config, settings=model.settings.model_copy(update=INDEXED))
    client = await Client.connect(address, identity="recorder", plugins=[plugin])
    async with Worker(client, task_queue="office"):
        office.host = host = Host(client, "office", "office", model)
        office.chat = talk = host.conversation("people")
        model.script(call("export", month="May"), OK)
        await talk.send("Export May")
        [job] = (await talk.state()).background
        await interrupted(host, talk)
        await talk.stop(actor="staff")
        model.script(call("pay"))
        asked = await talk.send("Pay")
        await talk.announce("We are looking at it.", actor="staff")
        paying = asyncio.create_task(talk.confirm(asked.confirmation.id, actor="staff"))
        await until(lambda: "pay" in office.begun)
        await talk.take_over(actor="staff")
        await paying
        await talk.hand_back(actor="staff")
        model.script(OK, call("person"))
        office.may_end.set()
        await office.own_turns()
        await talk.send("A person, please")
        await talk.end(actor="staff")
        await (child := client.get_workflow_handle(f"{job.name}-{job.id}")).result()
    return {"people": talk, "background": child}


def save(history, file):
    """One event a line, less the stack traces, which hold this machine's paths."""
    events = json.loads(history.to_json(), object_hook=lambda node: {k: node[k] for k in node if k != "stackTrace"})
    lines = ",\n".join(json.dumps(event, separators=(",", ":")) for event in events["events"])
    file.write_text(f'{{"events":[\n{lines}\n]}}\n')


async def main(folder):
    server = await WorkflowEnvironment.start_local(
        dev_server_existing_path=str(program("temporal")),
        dev_server_log_level="never",
        search_attributes=[display.AGENT, display.TOPIC, display.STATUS],
    )
    config = load_config(HERE / "everything.toml")
    lean = agentscript.load(HERE / "everything.agent").model_copy(update={"name": "lean"})
    config.agent["lean"] = AgentSettings(lean=True, idle_seconds=3, cache_variants=0)
    summarizing = lean.model_copy(update={"name": "summarizing"})
    config.agent["summarizing"] = AgentSettings(lean=True, summarize=True, max_history_events=6, cache_variants=0)
    with ScriptedModel() as model:
        settings = model.settings.model_copy(update=INDEXED)
        plugin = TurnstepPlugin(agents=[lean, summarizing], config=config, settings=settings)
        async with server, Endpoint() as ferry:
            os.environ.update(FERRY_URL=ferry.url, FERRY_PYTHON=sys.executable)
            address = server.client.service_client.config.target_host
            client = await Client.connect(address, identity="recorder", plugins=[plugin])
            with_people = await people(address, model)
            async with Worker(client, task_queue=QUEUE, workflows=[Claim, Embedding], activities=[timetable]):
                host = Host(client, QUEUE, "everything", model)
                played = [await conversation(host, ferry), *await endings(host), *await embeddings(host, ferry)]
                played.append(await paused(host))
                played.append(await long_and_lean(host, ferry))  # It comes last, since it leaves answers over.
            folder.mkdir(parents=True)
            for name, each in ({each.id: each for each in played} | with_people).items():
                for number, history in enumerate(await host.runs(each), 1):
                    save(history, folder / f"{name}.{number}.json")


if __name__ == "__main__":
    asyncio.run(main(HERE / "histories" / sys.argv[1]))
