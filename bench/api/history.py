"""history.py STATE_DIRECTORY JOBS: gives a stopped manager that many past jobs, copied from its last.

They are 50 users', each with a GPU, and ended over the last 29 days. 100 nodes have reported.
"""

import json
import sqlite3
import sys
import time

directory, count = sys.argv[1], int(sys.argv[2])
now = int(time.time() * 1000)
jobs, annals = sqlite3.connect(f"{directory}/jobs.db"), sqlite3.connect(f"{directory}/annals.db")
last_key, order = jobs.execute("SELECT key, record FROM runs ORDER BY number DESC").fetchone()
(post,) = jobs.execute("SELECT record FROM posts WHERE key = ?", [last_key]).fetchone()
(report,) = annals.execute("SELECT record FROM nodes").fetchone()
for i in range(count):
    job, uid, at = 1000000 + i, 70000 + i % 50, now - (count - i) * 29 * 86400000 // count
    key = f"test-{job}-0-0"
    record = json.dumps(json.loads(order) | {"id": str(job), "key": key, "uid": uid}).encode()
    jobs.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?)", [key.encode(), b"%d" % job, uid, record, at, at])
    jobs.execute("INSERT INTO posts VALUES (?, ?, ?, 0)", [key.encode(), b"n1", post])
    use = {"job": job, "uid": uid, "node": "n1", "gpus": 1, "first_at": at, "points": [[5000, 50, 1 << 20]] * 60}
    row = [job, b"n1", at, at, uid, b"train", 300000, 150000, 0, i % 1000, 0, 1 << 30, json.dumps(use).encode()]
    annals.execute("INSERT INTO uses VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
    for span in 1, 60:
        annals.execute("INSERT OR IGNORE INTO traffic VALUES (?, ?, 0, ?)", [span, at // 60000 // span * span, 1 << 30])
for i in range(100):
    annals.execute("INSERT INTO nodes VALUES (?, ?, ?, 0, 0, ?)", [b"gpu%03d" % i, now, 2 * now, report])
jobs.commit()
annals.commit()
