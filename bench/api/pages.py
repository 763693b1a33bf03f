"""pages.py SOCKET SOCKET: prints each page's name, and its median milliseconds from each manager."""

import http.client
import socket
import statistics
import sys
import time

PAGES = {
    "overview": ["overview?hours=1"],
    "overview_month": ["overview?hours=720"],
    "jobs": ["jobs?quiet=1"],
    "job": ["jobs/1005000"],
    "nodes": ["nodes?limit=50"],
    "queue": ["queue"],
    "space_root": ["space?limit=200", "space/sums"],
    "space_below": ["space?limit=200&path=project-0050/run-07", "space/sums?path=project-0050/run-07"],
    "policies": ["policies"],
    "ranking": ["reports/gpu?limit=25"],
    "dry_run": ["policies/cleanup/dry-run"],
}


def fetch(path: str, targets: list[str]) -> float:
    start = time.perf_counter()
    for target in targets:
        connection = http.client.HTTPConnection("manager")
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(path)
        connection.request("GET", f"/v1/{target}")
        response = connection.getresponse()
        body = response.read()
        connection.close()
        if response.status != 200:
            sys.exit(f"{target}: {body!r}")
    return (time.perf_counter() - start) * 1000


for name, page in PAGES.items():
    rounds = [[fetch(path, page) for path in sys.argv[1:]] for _ in range(51)]
    print(name, *(statistics.median(times) for times in zip(*rounds)))
