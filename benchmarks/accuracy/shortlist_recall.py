"""Pool every case's tools in one catalogue, and count how often the expected one makes the shortlist."""

import time

from cases import cases_from_arguments

from turnstep.schemas.events import UserMessage
from turnstep.schemas.selection import CustomAction
from turnstep.steps.selection.shortlist import ranked


def main() -> None:
    cases = cases_from_arguments(__doc__)
    # Tools that share a name but not a definition all stay, and only the case's own counts as right.
    definitions = {repr(tool): tool for case in cases for tool in case["tools"]}
    catalogue = {
        key: CustomAction(
            module_id=str(number),
            action_id=tool["name"],
            description=tool["description"],
            parameters=tool["parameters"],
            smart_chain_binding_name="unused",
        )
        for number, (key, tool) in enumerate(definitions.items())
    }
    places, started = [], time.process_time()
    for case in cases:
        if case["expected"]:
            [tool] = (tool for tool in case["tools"] if tool["name"] == case["expected"]["name"])
            history = [UserMessage(text=each["content"]) for each in case["messages"] if each["role"] == "user"]
            order = [action.module_id for action in ranked(list(catalogue.values()), history)]
            places.append(order.index(catalogue[repr(tool)].module_id) + 1)
    print(f"{len(catalogue)} actions, {(time.process_time() - started) / len(places) * 1000:.1f} ms of CPU a ranking")
    for size in (1, 5, 10, 20):
        print(f"shortlist of {size}: {sum(place <= size for place in places)} of {len(places)}")


if __name__ == "__main__":
    main()
