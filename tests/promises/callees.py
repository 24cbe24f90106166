"""The user's side of the recorded histories. They are replayed against these workflows, so leave them as they are."""

from temporalio import activity, workflow

from turnstep.schemas import CustomAction, Options, SelectionRequest, UserMessage
from turnstep.steps import action
from turnstep.workflows import run_action, select_tool


@action
def price() -> dict[str, int]:
    """Get the fare."""
    return {"fare": 12}


@activity.defn
async def timetable() -> list[str]:
    return ["09:00", "15:00"]


@workflow.defn(sandboxed=False)
class Claim:
    @workflow.run
    async def run(self, inputs: dict) -> dict:
        return {"text": "Filed."}


@workflow.defn(sandboxed=False)
class Embedding:
    @workflow.run
    async def run(self, bindings: list[str], task_queue: str | None, local: bool) -> str:
        actions = [
            CustomAction(module_id="ferry", action_id=name, description=name, smart_chain_binding_name=name)
            for name in bindings
        ]
        history, options = [UserMessage(text="Get me across.")], Options(custom_actions=actions, cache_variants=0)
        while True:
            request = SelectionRequest(history=history, content_template="Help.", options=options)
            result = await run_action(await select_tool(request, task_queue, local=local), task_queue=task_queue)
            history.append(result.event)
            if not result.should_execute_another_action:
                return result.text
