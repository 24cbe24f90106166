"""How long `turnstep replay` takes for 1,000 turns: `python -m benchmarks.replay PYTHON`.

PYTHON has the first release, as `make .venv-released/ready` installs it. Its worker records half of the turns.
"""

import asyncio
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.cost.contenders import orders
from benchmarks.cost.rig import TURNSTEP, Chat, Contender, Rig, open_rig

TURNS = 1000


def released(rig: Rig, python: str, name: str) -> Contender:
    variables = {"TURNSTEP_MODEL": "loopback", "TURNSTEP_TASK_QUEUE": name}
    variables["TURNSTEP_CONFIG"] = str(orders.write_project(rig.folder / name, orders.THREE_TOPICS))
    process = rig.start(name, [python, "-m", "turnstep.worker"], variables)
    return Contender(rig.client, name, process, "turnstep", has_topics=True)


async def main(python: str) -> None:
    for length in (50, 2):
        async with open_rig() as rig:
            workers = [released(rig, python, "released"), rig.turnstep("today", orders.THREE_TOPICS)]
            chats = [Chat(workers[number % 2]) for number in range(TURNS // length)]
            for start in range(0, len(chats), 20):
                await asyncio.gather(*(chat.take(length) for chat in chats[start : start + 20]))
            await asyncio.sleep(2)  # for the list of workflows
            command, began = [TURNSTEP, "replay", f"{orders.AGENT}.agent", "--since", "1h"], time.perf_counter()
            await asyncio.to_thread(subprocess.run, command, cwd=rig.folder / "today", env=rig.environment, check=True)
            print(f"That took {time.perf_counter() - began:.1f} s.", flush=True)


if __name__ == "__main__":
    asyncio.run(main(str(Path(sys.argv[1]).absolute())))
