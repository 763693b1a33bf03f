"""Makes the tree of bench/catalog.bash, the same each time: catalog_tree.py DIR PROJECTS

Each project has an owner, and 50 directories of 99 files: 5,001 entries. The files are sparse, with
sizes spread evenly by magnitude up to 16 MiB, and times spread over five years.
"""
import os
import random
import sys
import time

root, projects = sys.argv[1], int(sys.argv[2])
draw = random.Random(1)
now = time.time_ns()
for project in range(projects):
    owner = 70000 + project % 50
    for run in range(50):
        path = f"{root}/project-{project:04}/run-{run:02}"
        os.makedirs(path)
        directory = os.open(path, os.O_RDONLY)
        for _ in range(99):
            name = f"sample-{draw.getrandbits(48):012x}.dat"
            file = os.open(name, os.O_WRONLY | os.O_CREAT, 0o644, dir_fd=directory)
            os.ftruncate(file, int(2 ** draw.uniform(0, 24)))
            os.fchown(file, owner, owner)
            modified = now - draw.randrange(5 * 365 * 86400 * 10**9)
            os.utime(file, ns=(draw.randrange(modified, now), modified))
            os.close(file)
        os.close(directory)
