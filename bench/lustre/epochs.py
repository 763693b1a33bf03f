"""In the lab's Lustre guest: runs one job three ways, and prints what the OSTs served, as JSON.

Each epoch reads every file and then pauses. It starts by dropping the page cache, as a dataset
larger than memory would: else the client would itself keep this one.
"""
import glob
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time

EPOCHS, FILE_MIB, PAUSE_S, SAMPLE_S = 5, 4, 4, 0.5
STATS = glob.glob("/proc/fs/lustre/obdfilter/*/stats") or glob.glob("/sys/kernel/debug/lustre/obdfilter/*/stats")


def ost_bytes():
    total = 0
    for name in STATS:
        with open(name) as stats:
            total += sum(int(line.split()[6]) for line in stats if line.startswith("read_bytes"))
    return total


def drop_pages():
    os.sync()
    with open("/proc/sys/vm/drop_caches", "w") as control:
        control.write("1")


def job(data):
    for _ in range(EPOCHS):
        drop_pages()
        start, before, digest = time.monotonic(), ost_bytes(), hashlib.md5()
        for name in sorted(os.listdir(data)):
            with open(f"{data}/{name}", "rb") as file:
                digest.update(file.read()[::4096])
        print(json.dumps({"start": start, "end": time.monotonic(), "ost_bytes": ost_bytes() - before,
                          "digest": digest.hexdigest()}))
        time.sleep(PAUSE_S)


def measure(prefix, data, home):
    drop_pages()
    start, before, samples = time.monotonic(), ost_bytes(), [[0, 0]]
    with subprocess.Popen([*prefix, sys.executable, __file__, "job", data], stdout=subprocess.PIPE,
                          env={**os.environ, "MILLRACE_HOME": home}) as child:
        while child.poll() is None:
            time.sleep(SAMPLE_S)
            samples.append([time.monotonic() - start, ost_bytes() - before])
        epochs = [json.loads(line) for line in child.stdout]
    if child.returncode != 0:
        sys.exit("the job failed")
    for epoch in epochs:
        epoch.update(start=epoch["start"] - start, end=epoch["end"] - start)
    return {"samples": samples, "epochs": epochs}


def compare(mount, data, local):
    staged = ["millrace", "run", "--strict", "--ro", data, "--"]
    runs = {"unstaged": measure([], data, local), "view": measure(staged, data, f"{local}/view")}
    os.makedirs(f"{local}/home")
    os.makedirs(f"{local}/pcc", 0o700)
    with open(f"{local}/home/millrace.conf", "w") as config:
        config.write("pcc { roid = 5 }\n")
    subprocess.run(["lctl", "pcc", "add", mount, f"{local}/pcc", "-p", "projid={4242} roid=5 ropcc=1"], check=True)
    try:
        runs["pcc"] = measure(staged, data, f"{local}/home")
        if len(glob.glob(f"{local}/pcc/*/*")) != len(os.listdir(data)):
            sys.exit("the files were not attached")
    finally:
        subprocess.run(["lctl", "pcc", "del", mount, f"{local}/pcc"], check=True, stdout=sys.stderr)
    if len({epoch["digest"] for run in runs.values() for epoch in run["epochs"]}) != 1:
        sys.exit("the epochs did not all read the same data")
    return runs


def main(mib):
    if not STATS:
        sys.exit("there is no OST on this machine")
    mount = os.environ["MILLRACE_LUSTRE"]
    data = tempfile.mkdtemp(dir=mount)
    local = tempfile.mkdtemp(dir="/var/tmp")
    try:
        for number in range(mib // FILE_MIB):
            with open(f"{data}/{number}", "wb") as file:
                file.write(os.urandom(FILE_MIB << 20))
        json.dump(compare(mount, data, local), sys.stdout)
    finally:
        shutil.rmtree(data)
        shutil.rmtree(local)


if sys.argv[1] == "job":
    job(sys.argv[2])
else:
    main(int(sys.argv[1]))
