"""What the gate's suites cannot do in the shell.

    gate_tool.py ways                 the ways of reaching a file's data
    gate_tool.py try DIR PLAIN        uses each on DIR/WAY and on PLAIN/WAY, and compares
    gate_tool.py truncate FILE SIZE   by name, without opening it
    gate_tool.py race DIR COUNT       races readers and writers against COUNT releases
    gate_tool.py service COMMAND...   runs it as systemd would, with a store of descriptors
"""
import fcntl
import json
import mmap
import multiprocessing
import os
import random
import socket
import subprocess
import sys
import tempfile


def contents(path):
    with open(path, "rb") as file:
        return file.read()


def into_scratch(copy):
    def way(path):
        with open(path, "rb") as file, tempfile.TemporaryFile(dir=os.path.dirname(path)) as out:
            while copy(file.fileno(), out.fileno()):
                pass
            out.seek(0)
            return out.read()
    return way


def changed_by(flags, change):
    def way(path):
        fd = os.open(path, flags)
        change(fd)
        os.close(fd)
        return contents(path)
    return way


def by_program(script):
    def way(path):
        with tempfile.TemporaryDirectory(dir=".") as out:
            subprocess.run(["sh", "-ec", script, "-", *os.path.split(path), out], check=True)
            return contents(os.path.join(out, os.path.basename(path)))
    return way


def mapped(path):
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)[:]


def direct(path):
    fd, room = os.open(path, os.O_RDONLY | os.O_DIRECT), mmap.mmap(-1, 1 << 20)
    return room[:os.readv(fd, [room])]


def truncated(size):
    return lambda path: os.truncate(path, size) or contents(path)


WAYS = {
    "read": contents,
    "mmap": mapped,
    "direct": direct,
    "seek_data": lambda path: os.lseek(os.open(path, os.O_RDONLY), 0, os.SEEK_DATA),
    "reopen": lambda path: contents(f"/proc/self/fd/{os.open(path, os.O_PATH)}"),
    "sendfile": into_scratch(lambda source, to: os.sendfile(to, source, None, 1 << 20)),
    "copy_range": into_scratch(lambda source, to: os.copy_file_range(source, to, 1 << 20)),
    "overwrite": changed_by(os.O_WRONLY, lambda fd: os.pwrite(fd, b"new", 5000)),
    "append": changed_by(os.O_WRONLY | os.O_APPEND, lambda fd: os.write(fd, b"new")),
    "o_trunc": changed_by(os.O_WRONLY | os.O_TRUNC, lambda fd: os.pwrite(fd, b"new", 5000)),
    "ftruncate": changed_by(os.O_WRONLY, lambda fd: os.ftruncate(fd, 5000)),
    "shrink": truncated(5000),
    "empty": truncated(0),
    "grow": truncated(500000),
    "cp": by_program('cp --reflink=never --sparse=always "$1/$2" "$3"'),
    "tar": by_program('tar -C "$1" -Scf - "$2" | tar -C "$3" -xf -'),
    "bsdtar": by_program('bsdtar -C "$1" -cf - "$2" | tar -C "$3" -xf -'),
    "rsync": by_program('rsync -aS "$1/$2" "$3"'),
}


def try_ways(directory, plain):
    wrong = [name for name, way in WAYS.items()
             if way(f"{directory}/{name}") != way(f"{plain}/{name}")]
    sys.exit(f"wrong data by: {wrong}" if wrong else 0)


FILES, RACERS = 100, 4
# By each racer during each command, however long that takes. With more, few files are released.
WRITES = 4


def use(path, model, rng, writes):
    """Does one thing to a file that only this process uses, and to its model."""
    data = rng.randbytes(rng.randrange(1, 9000))
    action = rng.randrange(4) if writes else rng.randrange(4, 8)
    if action == 0:
        with open(path, "wb") as file:
            file.write(data)
        model[:] = data
    elif action == 1:
        at, before = rng.randrange(len(model)), os.stat(path)
        with open(path, "r+b") as file:
            os.pwrite(file.fileno(), data[:len(model) - at], at)
        # Now only the ctime tells.
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        model[at:at + len(data)] = data[:len(model) - at]
    elif action == 2:
        with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as view:
            view[:1] = model[:1] = data[:1]
    elif action == 3:
        size = rng.randrange(1, len(model) + 1)
        os.truncate(path, size)
        del model[size:]
    elif (mapped if action == 4 else contents)(path) != model:
        sys.exit(f"{path} has wrong bytes")


def racer(number, paths, stop, phase, tally):
    rng = random.Random(number)
    models = {path: bytearray(contents(path)) for path in paths}
    seen, uses, last_uses = 0, 0, 50
    while not stop.wait(rng.random() / 100):
        if seen != phase.value:
            seen, uses, last_uses = phase.value, 0, uses
        path, writes = rng.choice(paths), rng.random() * last_uses < WRITES
        use(path, models[path], rng, writes)
        uses += 1
        with tally.get_lock():
            tally[writes] += 1
    sys.exit(any(contents(path) != model for path, model in models.items()))


def millrace(*words):
    # A file that is in use or has just changed is a failure, and is expected.
    done = subprocess.run(["millrace", *words, "--json"], capture_output=True)
    if done.returncode not in (0, 1) or not done.stdout:
        sys.exit(done.stderr.decode())
    return json.loads(done.stdout)


def race(directory, count):
    paths = [f"{directory}/{i}" for i in range(FILES)]
    for path in paths:
        with open(path, "wb") as file:
            file.write(os.urandom(20000))
    stop, phase = multiprocessing.Event(), multiprocessing.Value("l")
    tally = multiprocessing.Array("l", 2)
    racers = [multiprocessing.Process(target=racer, args=(i, paths[i::RACERS], stop, phase, tally),
                                      daemon=True) for i in range(RACERS)]
    for process in racers:
        process.start()
    released = refused = 0
    while released < int(count) and all(process.is_alive() for process in racers):
        for words in ["archive"], ["release", directory]:
            result = millrace(*words)
            phase.value += 1
        released, refused = released + result["released"], refused + result["failed"]
    stop.set()
    for process in racers:
        process.join()
    print(f"{released} released, {refused} refused, {tally[0]} reads, {tally[1]} writes")
    sys.exit(any(process.exitcode for process in racers) or released < int(count))


def start_service(command, store, address):
    pid = os.fork()
    if pid == 0:
        fds = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 100) for fd in store.values()]
        for i, fd in enumerate(fds):
            os.dup2(fd, 3 + i)
        os.environ.update(NOTIFY_SOCKET=address, LISTEN_PID=str(os.getpid()),
                          LISTEN_FDS=str(len(fds)), LISTEN_FDNAMES=":".join(store))
        os.execvp(command[0], command)
    return pid


def service(*command):
    """Makes ./ready when told so. After a failure it starts again once ./again exists."""
    address, store = os.path.abspath("notify"), {}
    notes = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    notes.bind(address)
    while True:
        pid = start_service(command, store, address)
        fields = {}
        while "READY" not in fields:
            text, fds, _, _ = socket.recv_fds(notes, 4096, 1)
            fields = dict(line.split("=") for line in text.decode().split("\n"))
            if "FDSTOREREMOVE" in fields and fields["FDNAME"] in store:
                os.close(store.pop(fields["FDNAME"]))
            if "FDSTORE" in fields:
                os.set_inheritable(fds[0], False)
                store[fields["FDNAME"]] = fds[0]
        open("ready", "w").close()
        if os.waitpid(pid, 0)[1] == 0:
            return
        os.unlink("ready")
        subprocess.run(["sh", "-c", "until rm again 2>/dev/null; do sleep 0.02; done"], check=True)


if __name__ == "__main__":
    {"ways": lambda: print(*WAYS), "try": try_ways, "race": race, "service": service,
     "truncate": lambda path, size: os.truncate(path, int(size))}[sys.argv[1]](*sys.argv[2:])
