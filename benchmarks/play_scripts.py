"""Play every script in a folder with simulated actions and a seeded random model, and count the failed turns.

    python benchmarks/play_scripts.py FOLDER [--turns 3] [--seed 1]

The exit status is 1 if a script does not load, a conversation hangs, or a turn fails by an unexpected exception.
"""

import argparse
import asyncio
import json
import random
import re
import sys
from collections import Counter
from pathlib import Path

from temporalio.client import Client
from temporalio.testing import WorkflowEnvironment
from temporalio.worker import Worker

from turnstep import agentscript
from turnstep.app.local.programs import program
from turnstep.app.samples import simulate
from turnstep.schemas.config import Config
from turnstep.steps.hosting.agents import InvalidAgent, refuse_hosted
from turnstep.testing import ScriptedModel, call, say
from turnstep.worker import TurnstepPlugin
from turnstep.workflows import ConversationClient

CAUSES = {
    r"max_transitions": "the transition limit",
    r"max_model_calls": "the model call limit",
    r"delegation depth": "the delegation limit",
    r"failed.*(required|missing)": "a `run` lacked a required input",
    r"failed.*Invalid inputs": "a `run` had an input of the wrong type",
    r"^line \d+": "an expression had no value",
    r"nothing to choose": "a router had no tool available",
}
FORMATS = {"date": "2030-01-01", "date-time": "2030-01-01T12:00:00Z"}


def value_for(schema, chance):
    match schema.get("type"):
        case "array":
            return [value_for(schema["items"], chance) for _ in range(chance.randrange(3))]
        case "boolean":
            return chance.random() < 0.5
        case "number" | "integer":
            return chance.randrange(100)
        case "string":
            return FORMATS.get(schema.get("format"), chance.choice(["alpha", "beta", "yes"]))
    return {"key": "value"}


def random_model(seed):
    def answer(request):
        chance = random.Random(f"{seed}{json.dumps(request)}")
        tools = [tool["function"] for tool in request.get("tools", [])]
        if not tools or (request.get("tool_choice") != "required" and chance.random() < 0.3):
            return say("A reply.")
        tool = chance.choice(tools)
        schema = tool["parameters"]
        given = [name for name in schema["properties"] if name in schema.get("required", []) or chance.random() < 0.8]
        return call(tool["name"], **{name: value_for(schema["properties"][name], chance) for name in given})

    return answer


async def play(client, agent, turns):
    """Yield each turn. A conversation that is handed over comes back, and one that ends begins again."""
    linked = {
        each.name: "linked" for each in agent.variables if each.mode == "linked" and each.type in ("string", "id")
    }
    status = "ended"
    for number in range(turns):
        if status == "ended":
            conversation = ConversationClient(client, f"{agent.name}-{number}", agent=agent.name, variables=linked)
        elif status == "escalated":
            await conversation.hand_back()
        turn = await asyncio.wait_for(conversation.send("yes" if status == "confirming" else f"Message {number}"), 120)
        status = turn.status
        yield turn


async def main(folder, turns, seed):
    agents, refused, causes = [], 0, Counter()
    for file in folder:
        agent = agentscript.load(file).model_copy(update={"name": f"{len(agents)}-{file.stem}"})
        try:
            refuse_hosted(agent)
            agents.append(agent)
        except InvalidAgent as error:
            refused += 1
            print(error)
    quick = ["--dynamic-config-value", "history.transferProcessorMaxPollRPS=10000"]
    server = await WorkflowEnvironment.start_local(
        dev_server_existing_path=str(program("temporal")), dev_server_log_level="never", dev_server_extra_args=quick
    )
    with ScriptedModel(random_model(seed)) as model:
        plugin = TurnstepPlugin(agents=agents, config=Config(), settings=model.settings, simulate=simulate)
        client = await Client.connect(server.client.service_client.config.target_host, plugins=[plugin])
        async with server, Worker(client, task_queue="turnstep"):
            for agent in agents:
                async for turn in play(client, agent, turns):
                    if turn.error:
                        print(f"{agent.name}: {turn.error[:300]}")
                        causes[next((c for p, c in CAUSES.items() if re.search(p, turn.error)), "unexpected")] += 1
    print(f"{len(agents)} scripts played {len(agents) * turns} turns; {refused} with hosted nodes were refused")
    print(f"{causes.total()} turns ended in the error message:", dict(causes.most_common()))
    return int("unexpected" in causes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    sys.exit(asyncio.run(main(sorted(given.folder.rglob("*.agent")), given.turns, given.seed)))
