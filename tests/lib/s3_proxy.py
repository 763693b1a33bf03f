"""Stands between millrace and the tests' S3 server, on loopback, and misbehaves.

    s3_proxy.py OWN_PORT SERVER_PORT MODE

flaky: each request fails once, in turn with a 503, a lost answer, or a spoilt body or half answer.
full: packs are refused with 507. plain: conditional writes are refused with 501.
rotten: the first pack that is asked for always fails with 500.
Each request is logged on stdout.
"""
import http.client
import http.server
import sys

own_port, server_port, mode = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
seen = set()
rotten = {}


class Proxy(http.server.BaseHTTPRequestHandler):
    def answer(self, status, headers, body):
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("transfer-encoding", "connection"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def refuse(self, status, code):
        self.answer(status, [], f"<Error><Code>{code}</Code><Message>No.</Message></Error>".encode())

    def relay(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        print(self.command, self.path, self.headers.get("range", ""), flush=True)
        request = (self.command, self.path, self.headers.get("range"))
        fault = len(seen) % 3 if mode == "flaky" and request not in seen else None
        seen.add(request)
        if mode == "full" and self.command == "PUT" and "/packs/" in self.path:
            return self.refuse(507, "InsufficientStorage")
        if mode == "plain" and "if-none-match" in self.headers:
            return self.refuse(501, "NotImplemented")
        if mode == "rotten" and "/packs/" in self.path and self.command == "GET":
            if rotten.setdefault("pack", self.path) == self.path:
                return self.refuse(500, "InternalError")
        creates = self.command in ("PUT", "POST") and "partNumber" not in self.path
        if fault == 0 and not creates:
            return self.refuse(503, "SlowDown")
        if fault is not None and body and not creates:
            body = bytes([body[0] ^ 1]) + body[1:]
        server = http.client.HTTPConnection("127.0.0.1", server_port)
        server.request(self.command, self.path, body, dict(self.headers))
        response = server.getresponse()
        content = response.read()
        if fault is None or (body and not creates):
            self.answer(response.status, response.getheaders(), content)
        elif fault == 2 and "range" in self.headers:
            self.answer(response.status, response.getheaders(), content[:len(content) // 2])

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


http.server.ThreadingHTTPServer(("127.0.0.1", own_port), Proxy).serve_forever()
