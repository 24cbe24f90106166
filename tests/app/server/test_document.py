import asyncio
import sys

from tests.app.server.serving import served

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# Half of the cases go to a conversation that exists, or every route would answer 404 and little else.
CONFIG = """
[dictionaries.ids]
values = ["{existing}"]

[parameters]
"path.conversation_id" = {{ dictionary = "ids", probability = 0.5 }}
"""


async def fuzz(site, folder, *options):
    arguments = ["run", f"{site.url}/openapi.json", "--checks", CHECKS, "--seed", "1", "--generation-database", "none"]
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "schemathesis.cli", *arguments, *options), cwd=folder, stdout=asyncio.subprocess.PIPE
    )
    output, _ = await process.communicate()
    return process.returncode, output.decode()


async def test_schemathesis_finds_no_server_error(temporal, queue, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(CONFIG.format(existing=queue))
    async with served(temporal, queue) as site:
        await site.http.post(f"/v1/conversations/{queue}/messages", json={"text": "hi"})
        # A live conversation's stream has no end, and `end` would leave the other routes nothing to work on.
        left_out = [word for name in ("follow_conversation", "end") for word in ("--exclude-operation-id", name)]
        status, output = await fuzz(site, tmp_path, "--phases", "fuzzing", "--max-examples", "8", *left_out)
        assert status == 0, output
        assert len(site.model.requests) > 1
