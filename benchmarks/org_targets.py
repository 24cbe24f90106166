"""Send each target of every script in a folder to the stand-in org, and count by scheme what was sent and refused.

    python benchmarks/org_targets.py FOLDER

Each script has an org of its own, filled from its actions. A target counts once for each script that has it. It is
`sent` if the org ran it with a sample value for every input, and gave back every output. It is `refused` if a worker
names it at start-up, with a reason. The exit status is 1 if any target is neither.
"""

import argparse
import asyncio
import sys
from collections import Counter
from pathlib import Path

from temporalio.testing import ActivityEnvironment

from turnstep import agentscript
from turnstep.agentscript import fragments
from turnstep.schemas.agent import actions_of
from turnstep.schemas.calls import Attempt, Call
from turnstep.schemas.config import Config
from turnstep.schemas.value_types import sample_of
from turnstep.steps.actions.registry import Registry, execute
from turnstep.testing import ScriptedOrg


async def fate_of(action, registry, org):
    """What became of a target, and why."""
    if not (entry := registry.catalog.find(action.target)):
        reason = registry.catalog.why_unbound(action.target)
        return "refused" if reason else "failed", reason
    inputs = {each.name: sample_of(each.name, each.type) for each in action.inputs or []}
    outputs = {each.name: each.type for each in action.outputs}
    call = Call(target=action.target, action_id=action.name, parameters=inputs, outputs=outputs, key="key")
    org.calls.clear()
    try:
        outcome = await ActivityEnvironment().run(execute, entry.runner, Attempt(call=call))
    except Exception as error:
        return "failed", repr(error)
    is_whole = [given for _, given in org.calls] == [inputs] and outcome.result.keys() == outputs.keys()
    return ("sent", None) if is_whole else ("failed", f"the org got {org.calls}, and gave {outcome.result}")


async def main(files):
    counts, reasons = Counter(), Counter()
    for file in files:
        agent = agentscript.load(file)
        with ScriptedOrg([agent]) as org:
            async with Registry(Config(salesforce=org.settings), fragments, select=None) as registry:
                for target, action in {action.target: action for action in actions_of(agent)}.items():
                    fate, why = await fate_of(action, registry, org)
                    scheme = target.partition("://")[0] if "://" in target else "(none)"
                    counts[scheme, fate] += 1
                    if why:
                        reasons[f"{fate}: {scheme}: {why.partition(';')[0] if fate == 'refused' else why}"] += 1
    print("| Scheme | Sent | Refused | Failed |\n|---|---|---|---|")
    fates = ("sent", "refused", "failed")
    for scheme in dict.fromkeys(scheme for (scheme, _), _ in counts.most_common()):
        print(f"| `{scheme}` |", *(f"{counts[scheme, fate]} |" for fate in fates))
    totals = [sum(count for (_, each), count in counts.items() if each == fate) for fate in fates]
    print(f"| All, in {len(files)} scripts |", *(f"{total} |" for total in totals))
    for reason, count in reasons.most_common():
        print(f"{count:4} {reason}")
    return int(totals[-1] > 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    sys.exit(asyncio.run(main(sorted(parser.parse_args().folder.rglob("*.agent")))))
