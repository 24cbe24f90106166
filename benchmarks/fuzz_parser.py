"""Coverage-guided fuzzing of the script loader and the checks: `python benchmarks/fuzz_parser.py FOLDER [SECONDS]`.

The scripts under FOLDER are the seeds. Every input must end in an agent or an error diagnostic, within ten seconds.
It needs `pip install atheris`, and leaves a failing input in the working folder as `crash-*` or `timeout-*`.
"""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["turnstep.agentscript", "turnstep.app.check"]):
    from turnstep.agentscript import parse
    from turnstep.app.check.checker import findings
    from turnstep.app.check.graph import mermaid
    from turnstep.app.check.outline import outline
    from turnstep.schemas import Agent

LARGEST_INPUT = 4096
FRAGMENTS = [
    *b'( ) [ ] { } {! | -> ... , : = . " # * - \\ @ == True None 2026-03-01 1.5 list[ len( .length'.split(),
    *b"@variables. @outputs. @actions. @utils. @subagent. @knowledge. @system_variables.".split(),
    *(b" if ", b" else ", b" not ", b" and ", b" is ", b"\n", b"\t", b"   ", b"with ", b"mutable ", b"linked "),
]
lines_seen: list[bytes] = []


def mutate(data: bytes, largest: int, seed: int) -> bytes:
    """Changes to bytes alone seldom get past the lexer, so most changes are to lines and tokens."""
    choose = random.Random(seed)
    lines = data.split(b"\n")
    row = choose.randrange(len(lines))
    line = lines[row]
    margin = line[: len(line) - len(line.lstrip())]
    match choose.randrange(6):
        case 0:
            del lines[row]
        case 1:
            lines.insert(row + 1, margin + b"  " * choose.randrange(2) + choose.choice(lines_seen))
        case 2:
            lines[row] = b" " * max(0, len(margin) + choose.randint(-4, 4)) + line.lstrip()
        case 3:
            cut = choose.randint(len(margin), len(line))
            lines[row] = line[:cut] + choose.choice(FRAGMENTS) * choose.choice((1, 1, 1, 2, 95)) + line[cut:]
        case 4:
            lines[row] = atheris.Mutate(line, len(line) + 16)
        case _:
            return atheris.Mutate(data, largest)
    return b"\n".join(lines)[:largest]


def try_one(data: bytes) -> None:
    script = parse(data.decode(errors="surrogateescape"))
    for diagnostic in script.diagnostics:
        str(diagnostic).encode()
    assert (script.agent is None) == any(diagnostic.severity == "error" for diagnostic in script.diagnostics)
    if agent := script.agent:
        assert Agent.model_validate(json.loads(agent.model_dump_json())) == agent
        assert all(finding.severity == "warning" for finding in findings(agent, None))
        json.dumps([outline(agent), mermaid(agent)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("seconds", type=int, nargs="?", default=600)
    options = parser.parse_args()
    scripts = [path.read_bytes() for path in sorted(options.folder.rglob("*.agent"))]
    if not scripts:
        parser.error(f"there is no .agent file under {options.folder}")
    lines_seen.extend(dict.fromkeys(line.strip()[:120] for script in scripts for line in script.splitlines()))
    seeds = Path(tempfile.mkdtemp(prefix="turnstep-fuzz-"))
    for number, script in enumerate(scripts):
        (seeds / str(number)).write_bytes(script[:LARGEST_INPUT].rpartition(b"\n")[0] or script)
    flags = [f"-max_total_time={options.seconds}", f"-max_len={LARGEST_INPUT}", "-timeout=10", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], str(seeds), *flags], try_one, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
