"""stall.py SOCKET|PORT COUNT: holds that many connections with a request that never ends, and says when it has."""

import contextlib
import resource
import socket
import sys
import time

place, count = sys.argv[1], int(sys.argv[2])
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
held = []
for _ in range(count):
    held.append(socket.socket(socket.AF_INET if place.isdigit() else socket.AF_UNIX))
    held[-1].connect(("127.0.0.1", int(place)) if place.isdigit() else place)
    with contextlib.suppress(OSError):
        held[-1].send(b"GET /v1/health HTTP/1.1\r\nHost: manager\r\nX-Slow: ")
print("stalled", flush=True)
while True:
    time.sleep(10)
    for connection in held:
        with contextlib.suppress(OSError):
            connection.send(b"x")
