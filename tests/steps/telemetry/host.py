"""An application that embeds the plugin, and has its own provider and Temporal's own tracing interceptor."""

import asyncio
import os
import signal

from temporalio import activity, workflow

with workflow.unsafe.imports_passed_through():
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
    from temporalio.client import Client
    from temporalio.contrib.opentelemetry import TracingInterceptor
    from temporalio.worker import Worker

    from turnstep.schemas import SelectionRequest
    from turnstep.worker import TurnstepPlugin
    from turnstep.workflows import select_tool


@workflow.defn(name="Embedding")
class Embedding:
    @workflow.run
    async def run(self) -> str:
        return (await select_tool(SelectionRequest(history=[], content_template="Greet.", conversation_id="c-1"))).text


@activity.defn
async def find_parcel(parameters: dict) -> dict:
    return {"status": "shipped"}


class Filing(SpanProcessor):
    """Does at once what a workflow may not."""

    def on_end(self, span):
        if span.instrumentation_scope.name == "turnstep":
            open(os.devnull).close()  # noqa: PTH123


async def main():
    client = await Client.connect(
        os.environ["TEMPORAL_ADDRESS"], plugins=[TurnstepPlugin()], interceptors=[TracingInterceptor()]
    )
    worker = Worker(
        client, task_queue=os.environ["TURNSTEP_TASK_QUEUE"], workflows=[Embedding], activities=[find_parcel]
    )
    provider = TracerProvider(resource=Resource({"service.name": "host"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    provider.add_span_processor(Filing())
    trace.set_tracer_provider(provider)
    stopping = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
    async with worker:
        await stopping.wait()


if __name__ == "__main__":
    asyncio.run(main())
