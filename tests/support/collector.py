"""An OTLP receiver on loopback, for both protocols, that decodes what it is sent."""

import gzip
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)


def _value(value):
    if value.HasField("array_value"):
        return [_value(each) for each in value.array_value.values]
    return getattr(value, value.WhichOneof("value"))


def _attributes(holder):
    return {each.key: _value(each.value) for each in holder.attributes}


@dataclass
class Span:
    raw: object
    resource: dict

    def __post_init__(self):
        self.name, self.attributes = self.raw.name, _attributes(self.raw)
        self.trace, self.id = self.raw.trace_id.hex(), self.raw.span_id.hex()
        self.parent = self.raw.parent_span_id.hex()
        self.failed = self.raw.status.code == self.raw.status.STATUS_CODE_ERROR

    def __getitem__(self, name):
        return self.attributes[name]


class Collector:
    def __init__(self):
        self.spans, self.headers, self.bytes = [], [], b""
        self.answering = threading.Event()
        self.answering.set()
        self._stop = None

    def _receive(self, body, headers):
        self.answering.wait()
        self.bytes += body
        self.headers.append({name.lower(): value for name, value in headers})
        for group in ExportTraceServiceRequest.FromString(body).resource_spans:
            resource = _attributes(group.resource)
            self.spans += [Span(span, resource) for scope in group.scope_spans for span in scope.spans]

    def serve_http(self):
        receive = self._receive

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                known = self.path == "/v1/traces" and self.headers["Content-Type"] == "application/x-protobuf"
                if known:
                    packed = self.headers["Content-Encoding"] == "gzip"
                    receive(gzip.decompress(body) if packed else body, self.headers.items())
                self.send_response(200 if known else 404)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *arguments):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self._stop = lambda: (server.shutdown(), server.server_close())
        return f"http://127.0.0.1:{server.server_port}"

    def serve_grpc(self):
        import grpc

        def export(body, context):
            self._receive(body, context.invocation_metadata())
            return ExportTraceServiceResponse().SerializeToString()

        methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
        service = "opentelemetry.proto.collector.trace.v1.TraceService"
        server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler(service, methods)])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        self._stop = lambda: server.stop(0).wait()
        return f"http://127.0.0.1:{port}"

    def close(self):
        self.answering.set()
        self._stop()

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def tree(self):
        """Each span's name after those of its ancestors, sorted."""
        by_id = {span.id: span for span in self.spans}

        def line(span):
            return f"{line(by_id[span.parent])} > {span.name}" if span.parent in by_id else span.name

        return sorted(map(line, self.spans))
