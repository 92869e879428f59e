"""A web server on loopback whose pages a test lists."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def site(pages, tls=None):
    """`pages` gives the status, headers and body for each path. `asked` has each request's first line."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(f"{self.command} {self.path}")
            server.headers.append(self.headers)
            self.rfile.read(int(self.headers.get("content-length", 0)))
            status, headers, body = pages.get(self.path, (404, {}, b"Not here"))
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_CONNECT = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *arguments: None
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.asked, server.headers, server.host = [], [], f"127.0.0.1:{server.server_port}"
        server.url = f"http{'s' if tls else ''}://{server.host}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
