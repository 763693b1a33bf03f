"""Stands between millrace and the tests' S3 server, on loopback, and misbehaves.

    s3_proxy.py OWN_PORT SERVER_PORT MODE

flaky: each request fails once, in turn with a 503, a lost answer, or a spoilt body or half answer.
full: packs are refused with 507. plain: conditional writes are refused with 501.
rotten: the first pack that is asked for always fails with 500.
planned: ./plan has "FAULT KIND [once]". Requests of that kind meet that fault, and are noted in ./struck.
Each request is logged on stdout.
"""
import http.client
import http.server
import os
import pathlib
import select
import sys

own_port, server_port, mode = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
seen = set()
rotten = {}


def kind_of(method, path):
    key, _, query = path.partition("?")
    if "uploadId=" in query:
        return {"PUT": "part", "POST": "complete", "DELETE": "abort"}[method]
    if "uploads=" in query:
        return "begin" if method == "POST" else "uploads"
    if "list-type=" in query:
        return "list"
    thing = "pack" if "/packs/" in key else "manifest" if "/manifests/" in key else "label"
    return f"{method.lower()}-{thing}"


def planned_fault(kind):
    fault, target, *once = pathlib.Path("plan").read_text().split()
    if target != kind or (once and pathlib.Path("struck").read_text()):
        return None
    with open("struck", "a") as struck:
        print(kind, file=struck)
    return fault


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

    def forward(self, body):
        server = http.client.HTTPConnection("127.0.0.1", server_port)
        server.request(self.command, self.path, body, dict(self.headers))
        response = server.getresponse()
        return response, response.read()

    def stall(self):
        """Until the client gives up. One whose upload is held up cannot say so."""
        poll = select.poll()
        poll.register(self.connection, select.POLLRDHUP)
        poll.poll(60_000)

    def break_off(self, fault):
        """A FAULT is busy, or drop-WHERE or stall-WHERE, for a place in the exchange."""
        how, _, where = fault.partition("-")
        length = int(self.headers.get("content-length", 0))
        body = self.rfile.read(length // 2 if where == "upload" else length)
        if how == "busy":
            return self.refuse(503, "SlowDown")
        if where not in ("upload", "request"):
            response, content = self.forward(body)
            # With no length, only the end of the connection ends the body.
            hidden = ["transfer-encoding", "connection"] + (["content-length"] if where == "unsized" and content else [])
            status = f"HTTP/1.1 {response.status} {response.reason}\r\n".encode()
            head = "".join(f"{name}: {value}\r\n" for name, value in response.getheaders() if name.lower() not in hidden)
            if where == "head" or (where != "answer" and not content):
                self.wfile.write(status)
            elif where != "answer":
                self.wfile.write(status + head.encode() + b"\r\n" + content[:len(content) // 2])
        if how == "stall":
            self.stall()

    def relay(self):
        # In one write: print() would let the threads' lines run into each other.
        os.write(1, f"{self.command} {self.path} {self.headers.get('range', '')}\n".encode())
        if mode == "planned" and (fault := planned_fault(kind_of(self.command, self.path))):
            return self.break_off(fault)
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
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
        response, content = self.forward(body)
        if fault is None or (body and not creates):
            self.answer(response.status, response.getheaders(), content)
        elif fault == 2 and "range" in self.headers:
            self.answer(response.status, response.getheaders(), content[:len(content) // 2])

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


http.server.ThreadingHTTPServer(("127.0.0.1", own_port), Proxy).serve_forever()
