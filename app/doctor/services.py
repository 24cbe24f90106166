"""The trials of Temporal, the shared cache, an MCP server and a Salesforce org."""

from contextlib import aclosing
from importlib.util import find_spec

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from turnstep.app.doctor.findings import Finding, Trial
from turnstep.app.local.stack import has_temporal_address
from turnstep.schemas.bindings import McpBinding
from turnstep.schemas.config import Config, SalesforceSettings
from turnstep.steps.actions.kinds.mcp import McpRunner
from turnstep.steps.actions.runner import Context
from turnstep.steps.config.references import Place, Variables
from turnstep.steps.config.settings import Settings
from turnstep.steps.hosting.acceptance import pollers
from turnstep.steps.hosting.lifecycle import REFUSALS, temporal_connection
from turnstep.steps.salesforce.org import Org
from turnstep.workflows.conversation import display


async def temporal(settings: Settings) -> Trial:
    if not has_temporal_address():
        yield Finding("note", "`chat`, `test` and `serve` would start a local server. A worker needs TEMPORAL_ADDRESS.")
        return
    connection = temporal_connection()
    try:
        client = await Client.connect(**connection)
    except (RuntimeError, ValueError) as error:
        is_refusal = "Unauthenticated" in str(error) or "PermissionDenied" in str(error)
        way_out = "TEMPORAL_API_KEY" if is_refusal else "TEMPORAL_ADDRESS and the TEMPORAL_TLS settings"
        yield Finding("wrong", f"cannot connect to {connection['target_host']}. Check {way_out}. ({error})")
        return
    try:
        await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=client.namespace))
        yield Finding("ok", f"{connection['target_host']} has the namespace {client.namespace}")
        for queue in dict.fromkeys(filter(None, [settings.task_queue, settings.selection_task_queue])):
            yield await _pollers(client, queue)
        if settings.search_attributes:
            yield await _search_attributes(client)
    except RPCError as error:
        way_out = REFUSALS.get(error.status, "the TEMPORAL_* settings and TURNSTEP_TASK_QUEUE")
        yield Finding("wrong", f"{error.message.removesuffix('.')}. Check {way_out}.")


async def _pollers(client: Client, queue: str) -> Finding:
    if await pollers(client, queue):
        return Finding("ok", f'a worker has polled "{queue}" lately')
    return Finding("note", f'no worker polls "{queue}". Run `turnstep worker`, or check TURNSTEP_TASK_QUEUE.')


async def _search_attributes(client: Client) -> Finding:
    """A query needs fewer rights than the operator's list of attributes does."""
    missing = []
    for key in (display.AGENT, display.TOPIC, display.STATUS):
        try:
            await client.count_workflows(f'{key.name} = "doctor"')
        except RPCError as error:
            if error.status != RPCStatusCode.INVALID_ARGUMENT:
                raise
            missing.append(key.name)
    if not missing:
        return Finding("ok", "the search attributes are registered")
    way_out = "Register each as a Keyword, or unset TURNSTEP_SEARCH_ATTRIBUTES."
    return Finding("wrong", f"the namespace lacks the search attributes {', '.join(missing)}. {way_out}")


async def cache(settings: Settings) -> Trial:
    if not settings.cache_url:
        yield Finding("ok", "in each worker's memory, since TURNSTEP_CACHE_URL is unset")
        return
    if not find_spec("redis"):
        yield Finding("wrong", "TURNSTEP_CACHE_URL needs an extra; install turnstep[redis]")
        return
    from redis.asyncio import Redis
    from redis.asyncio.retry import Retry
    from redis.backoff import NoBackoff
    from redis.exceptions import MovedError, RedisError

    from turnstep.steps.cache.shared import PREFIX
    from turnstep.steps.valkey import CONNECT_SECONDS, Valkey

    # A replica, or a user who may run no scripts, would answer a mere PING.
    write = ("EVAL", "return redis.call('SET', KEYS[1], '', 'PX', 1)", 1, f"{PREFIX}doctor")
    try:
        server = Redis.from_url(settings.cache_url, retry=Retry(NoBackoff(), 0))
    except ValueError:  # Its text may quote a part of the password.
        yield Finding("wrong", "TURNSTEP_CACHE_URL is not a valid URL. A password in it must be percent-encoded.")
        return
    try:
        async with server:
            await server.execute_command(*write)  # type: ignore[no-untyped-call]
    except MovedError:
        async with aclosing(Valkey(settings.cache_url, CONNECT_SECONDS, "the shared cache")) as cluster:
            works = await cluster.run(*write)
        unreached = "the cluster's other nodes do not answer at the addresses that they announce"
        yield Finding("ok", "the shared cache, a cluster, takes a write") if works else Finding("wrong", unreached)
    except RedisError as error:
        yield Finding("wrong", f"{str(error).removesuffix('.')}. Check TURNSTEP_CACHE_URL.")
    else:
        yield Finding("ok", "the shared cache takes a write")


async def mcp_server(name: str, binding: McpBinding, config: Config) -> Trial:
    """It has a runner of its own, so that no other binding's mistake stands in its way."""
    runner = McpRunner(binding, Place(config.file, "bindings") / name, Context(config.folder, Variables()))
    runner.prepare()
    try:
        await runner.connect()
    finally:
        await runner.close()
    tools = len(runner.module.actions or ()) if runner.module else 1
    yield Finding("ok" if tools else "note", f"it offers {tools} tool{'s' * (tools != 1)}")


async def salesforce(settings: SalesforceSettings, config: Config) -> Trial:
    """Nothing is asked of the org, which logs each sign-in and counts each request."""
    org = Org(settings, Place(config.file, "salesforce"), config.folder, Variables())
    org.prepare()
    way = "the `sf` command" if settings.alias else "client credentials" if settings.client_secret else "a key"
    yield Finding("ok", f"it is set to sign in with {way}, and to use version {org.version}.0 of the API")
    yield Finding("note", "the org is not called. `turnstep check --org` signs in, and compares each action with it.")
