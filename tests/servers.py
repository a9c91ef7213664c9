"""An HTTP server on loopback."""

import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serve_http(get_content, certificate=None, states_length=True, authorization=None):
    """Yield the server's origin.

    Args:
        get_content: maps a path with no leading slash to bytes; to an iterator of bytes, which are
            sent with no length; to a string, which is a redirect; or to None, for status 503.
        certificate: trustme's, for HTTPS.
        states_length: whether bytes are sent with Content-Length.
        authorization: the Authorization header that every request needs.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] != authorization:
                return self.send_headers(401, {"WWW-Authenticate": 'Basic realm="test"'})
            content = get_content(self.path.lstrip("/"))
            if content is None:
                return self.send_error(503)
            if isinstance(content, str):
                return self.send_headers(302, {"Location": content, "Content-Length": 0})
            is_bytes = isinstance(content, bytes)
            has_length = is_bytes and states_length
            self.send_headers(200, {"Content-Length": len(content)} if has_length else {})
            with suppress(OSError):
                for chunk in [content] if is_bytes else content:
                    self.wfile.write(chunk)

        def send_headers(self, status, headers):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            certificate.configure_cert(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http{'s' * bool(certificate)}://localhost:{server.server_port}"
        finally:
            server.shutdown()
