"""An OTLP receiver on loopback, over HTTP and gRPC, that decodes with the protocol's own messages."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2, metrics_service_pb2_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc
from opentelemetry.proto.trace.v1.trace_pb2 import Status

REQUESTS = {
    "/v1/traces": trace_service_pb2.ExportTraceServiceRequest,
    "/v1/metrics": metrics_service_pb2.ExportMetricsServiceRequest,
}


def plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    attributes: dict
    failed: bool
    start: int
    end: int
    service: str


@dataclass
class Receiver:
    requests: list = field(default_factory=list)
    url: str = ""

    def Export(self, request, context):  # noqa: N802 - gRPC's name
        self.requests.append(request)
        return trace_service_pb2.ExportTraceServiceResponse()  # Both signals' responses are empty.

    @property
    def spans(self):
        spans = [
            Span(
                span.name,
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                plain(span.attributes),
                span.status.code == Status.STATUS_CODE_ERROR,
                span.start_time_unix_nano,
                span.end_time_unix_nano,
                plain(resource.resource.attributes)["service.name"],
            )
            for request in self.requests
            for resource in getattr(request, "resource_spans", [])
            for scope in resource.scope_spans
            for span in scope.spans
        ]
        return sorted(spans, key=lambda span: span.start)

    def tree(self, parent):
        """The names of the spans under a span's id, each followed by a list of its own, if it has any."""
        under = [(span.name, self.tree(span.id)) for span in self.spans if span.parent == parent]
        return [part for pair in under for part in pair if part]

    def points(self, name, labels):
        """From the last export, since the totals are cumulative."""
        last = [request for request in self.requests if hasattr(request, "resource_metrics")][-1]
        return [
            point
            for scope in last.resource_metrics[0].scope_metrics
            for metric in scope.metrics
            if metric.name == name
            for point in getattr(metric, metric.WhichOneof("data")).data_points
            if labels.items() <= plain(point.attributes).items()
        ]


@contextmanager
def receiving_http():
    receiver = Receiver()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            receiver.requests.append(REQUESTS[self.path].FromString(body))
            self.send_response_only(200)
            self.send_header("content-length", "0")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        receiver.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield receiver
        server.shutdown()


@contextmanager
def receiving_grpc():
    receiver, server = Receiver(), grpc.server(ThreadPoolExecutor(2))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(receiver, server)
    metrics_service_pb2_grpc.add_MetricsServiceServicer_to_server(receiver, server)
    receiver.url = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    yield receiver
    server.stop(None).wait()
