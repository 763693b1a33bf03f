"""Times four copytools in the guest of tests/lustre/lab.yaml, and prints lines of NAME VALUE.

All get the same requests from lfs, and keep their archives on the guest's own disk.
See ../lustre.bash for the settings."""

import contextlib
import glob
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import time

MOUNT, OTHER_MOUNT = os.environ["MILLRACE_LUSTRE"], os.environ["MILLRACE_LUSTRE2"]
TOOLS = os.environ.get("BENCH_TOOLS", "posix idle lhsmtool packs").split()
PARTS = os.environ.get("BENCH_PARTS", "small large sparse blocked").split()
ROUNDS = int(os.environ.get("BENCH_ROUNDS", 3))
FILES = int(os.environ.get("BENCH_FILES", 1000))
BACKLOG = int(os.environ.get("BENCH_BACKLOG", 10000))
LARGE_MIB = int(os.environ.get("BENCH_LARGE_MIB", 256))
SPARSE_MIB = int(os.environ.get("BENCH_SPARSE_MIB", 1024))
MAX_REQUESTS = int(os.environ.get("BENCH_MAX_REQUESTS", 3))
MIB = 1 << 20
FILES_IN_A_REQUEST = 48
PATIENCE = 3600

TREE = f"{MOUNT}/bench-{os.getpid()}"
LOCAL = tempfile.mkdtemp(dir="/var/tmp")
ARCHIVE = f"{LOCAL}/archive"
os.environ.update(MILLRACE_HOME=f"{LOCAL}/home", SLURM_CONF="/dev/null")


def run(*words):
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def sample(name, value):
    print(name, value, flush=True)


def parameter(name):
    """Starting lctl for each look would take a good part of an emulated processor."""
    paths = glob.glob(f"/proc/fs/lustre/mdt/*-MDT0000/hsm/{name}")
    paths += glob.glob(f"/sys/kernel/debug/lustre/mdt/*-MDT0000/hsm/{name}")
    with open(paths[0]) as file:
        return file.read()


def coordinator(*settings):
    run("lctl", "set_param", *(f"mdt.*.{setting}" for setting in settings))


def wait_until(is_done, what):
    deadline = time.monotonic() + PATIENCE
    while not is_done():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(0.05)


def is_idle():
    if parameter("active_requests"):
        return False
    actions = parameter("actions")
    return "status=WAITING" not in actions and "status=STARTED" not in actions


def lfs(verb, paths, *options):
    for at in range(0, len(paths), FILES_IN_A_REQUEST):
        run("lfs", verb, *options, *paths[at : at + FILES_IN_A_REQUEST])


def archive(tool, paths):
    lfs("hsm_archive", paths, "--archive", "31" if tool == "idle" else "1")


def require_state(paths, flags):
    for at in range(0, len(paths), 500):
        for line in run("lfs", "hsm_state", *paths[at : at + 500]).splitlines():
            if f") {flags}," not in line:
                sys.exit(f"expected '{flags}': {line}")


def forget_caches():
    os.sync()
    run("lctl", "set_param", "ldlm.namespaces.*-[mo][ds]c-ffff*.lru_size=clear")
    with open("/proc/sys/vm/drop_caches", "w") as file:
        file.write("1")


def timed(name, start):
    forget_caches()
    began = time.monotonic()
    start()
    wait_until(is_idle, name)
    sample(name, round(time.monotonic() - began, 3))


def command_of(tool):
    if tool == "idle":
        return ["idle-copytool", MOUNT]
    if tool != "packs":
        program = "lhsmtool_posix" if tool == "posix" else "lhsmtool_millrace"
        return [program, "--quiet", "--archive=1", "--archive-format=v2", "-p", ARCHIVE, MOUNT]
    run("millrace", "init", TREE, "--archive", ARCHIVE)
    with open(f"{LOCAL}/home/millrace.conf", "a") as file:
        file.write("feed { follow = no; scan_interval = 0; rescan_interval = 0 }\n")
        file.write(f"lustre {{ hsm = yes; max_requests = {MAX_REQUESTS} }}\n")
    return ["millraced", "manager"]


@contextlib.contextmanager
def serving(tool):
    """With an empty archive and an empty queue."""
    os.mkdir(ARCHIVE)
    process = subprocess.Popen(command_of(tool), stdout=sys.stderr)
    try:
        wait_until(lambda: process.poll() is not None or parameter("agents"), f"{tool} to register")
        if process.poll() is not None:
            sys.exit(f"{tool} did not start")
        yield
    finally:
        coordinator("hsm_control=purge")
        process.terminate()
        process.wait()
        coordinator("hsm_control=purge", "hsm_control=shutdown")
        wait_until(lambda: "stopped" in run("lctl", "get_param", "mdt.*0.hsm_control"), "a stop")
        wait_until(lambda: subprocess.run(["lctl", "set_param", "mdt.*.hsm_control=enabled"],
                                          capture_output=True).returncode == 0, "a start")
        shutil.rmtree(ARCHIVE)
        shutil.rmtree(f"{LOCAL}/home", ignore_errors=True)


def make_small(directory, count):
    os.mkdir(f"{TREE}/{directory}")
    paths = [f"{TREE}/{directory}/{number}" for number in range(count)]
    for path in paths:
        with open(path, "wb") as file:
            file.write(os.urandom(4096))
    return paths


def make_big(name, mib, places):
    """Has a MiB of data at each of `places`."""
    data = os.urandom(MIB)
    with open(f"{TREE}/{name}", "wb") as file:
        for place in places:
            file.seek(place * MIB)
            file.write(data)
        file.truncate(mib * MIB)
    return [file.name]


def digest(paths, places):
    total = hashlib.md5()
    for path in paths:
        with open(path, "rb") as file:
            total.update(str(os.fstat(file.fileno()).st_size).encode())
            for place in places:
                total.update(os.pread(file.fileno(), MIB, place * MIB))
    return total.digest()


def round_trip(name, tool, paths, places=(0,)):
    """The content is compared at `places`, in MiB."""
    before = digest(paths, places)
    timed(f"{name}_archive_{tool}", lambda: archive(tool, paths))
    require_state(paths, "exists archived")
    lfs("hsm_release", paths)
    timed(f"{name}_restore_{tool}", lambda: lfs("hsm_restore", paths))
    require_state(paths, "exists archived")
    if tool != "idle" and digest(paths, places) != before:
        sys.exit(f"{tool} restored other data")


def count_packs():
    return sum(len(names) for _, _, names in os.walk(f"{ARCHIVE}/packs"))


def small(tool):
    round_trip("small", tool, make_small(f"small-{tool}", FILES))
    if tool != "packs":
        return
    packs = count_packs()
    sample("files_per_pack", FILES / packs)
    paths = make_small("small-verb", FILES)
    timed("small_archive_verb", lambda: run("millrace", "archive", "-q", f"{TREE}/small-verb"))
    require_state(paths, "exists archived")
    sample("files_per_pack_verb", FILES / (count_packs() - packs))


def big(name, tool, mib, places, compared):
    paths = make_big(f"{name}-{tool}", mib, places)
    with serving(tool):
        round_trip(name, tool, paths, compared)
    os.unlink(paths[0])


def blocked(tool, backlog):
    """Each read comes while the archives are being served."""
    wanted = make_small(f"wanted-{tool}", ROUNDS)
    archive(tool, wanted)
    wait_until(is_idle, "the files to be read")
    lfs("hsm_release", wanted)
    require_state(wanted, "released exists archived")
    coordinator("hsm_control=disabled")
    archive(tool, backlog)
    coordinator("hsm_control=enabled")
    wait_until(lambda: parameter("active_requests"), "the first archive")
    for path in wanted:
        began = time.monotonic()
        with open(OTHER_MOUNT + path[len(MOUNT) :], "rb") as file:
            file.read()
        sample(f"blocked_read_{tool}", round(time.monotonic() - began, 3))
    coordinator("hsm_control=disabled")
    sample(f"still_waiting_{tool}", parameter("actions").count("status=WAITING"))
    coordinator("hsm_control=enabled")


def main():
    if os.environ.get("MILLRACE_LUSTRE_MDS") != "localhost":
        sys.exit("it changes the servers' settings, so it runs only in the lab's guest")
    run("lfs", "mkdir", "-i", "0", TREE)
    run("lfs", "setdirstripe", "-D", "-i", "0", "-c", "1", TREE)
    coordinator(f"hsm.max_requests={MAX_REQUESTS}", "hsm.grace_delay=1")
    real_tools = [tool for tool in TOOLS if tool != "idle"]
    for tool in TOOLS if "small" in PARTS else []:
        with serving(tool):
            small(tool)
    islands = range(0, SPARSE_MIB, SPARSE_MIB // 4)
    for tool in real_tools * ROUNDS:
        if "large" in PARTS:
            big("large", tool, LARGE_MIB, range(LARGE_MIB), range(0, LARGE_MIB, 16))
        if "sparse" in PARTS:
            big("sparse", tool, SPARSE_MIB, islands, [*islands, 1, SPARSE_MIB - 1])
    backlog = make_small("backlog", BACKLOG) if "blocked" in PARTS else []
    for tool in real_tools if backlog else []:
        with serving(tool):
            blocked(tool, backlog)


main()
