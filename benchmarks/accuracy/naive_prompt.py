"""Score the obvious constrained prompt: the tools' JSON in the system prompt, and one call for the whole answer."""

import asyncio
import json
import os

from cases import Call, Json, instructions
from openai import AsyncOpenAI
from scoring import arguments, score

FORMS = (
    'Answer with one JSON object. To call a tool, answer {"tool": NAME, "parameters": {...}}. '
    'If no tool fits, answer {"reply": TEXT}.'
)


def closed(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


async def main() -> None:
    given = arguments(__doc__)
    client = AsyncOpenAI(timeout=None)

    async def answer(case: Json) -> Call | None:
        tools = "\n".join(map(json.dumps, case["tools"]))
        branches = [closed(tool={"enum": [tool["name"]]}, parameters=tool["parameters"]) for tool in case["tools"]]
        schema = {"anyOf": [*branches, closed(reply={"type": "string"})]}
        stream = await client.chat.completions.create(
            model=os.environ["TURNSTEP_MODEL"],
            messages=[
                {"role": "system", "content": f"{instructions(case)}\n\nTools:\n{tools}\n\n{FORMS}"},
                *(message for message in case["messages"] if message["role"] != "system"),
            ],
            response_format={"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}},
            temperature=0,
            max_tokens=256,
            stream=True,
        )
        text = ""
        async with stream:
            async for chunk in stream:
                text += "".join(choice.delta.content or "" for choice in chunk.choices)
                if text.lstrip("{ \n").startswith('"reply"'):  # Its words are not marked.
                    return None
        written = json.loads(text)
        return written["tool"], written["parameters"]

    await score(given, answer)


if __name__ == "__main__":
    asyncio.run(main())
