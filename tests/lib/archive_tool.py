"""Reads and writes archives by docs/archive-format.md alone, sharing no code with millrace.

    extract ARCHIVE DEST   writes out the regular files that stand, and checks their checksums
    append ARCHIVE [FORMAT [TIME]]   commits the lines on stdin as the next manifest
    hold LOG SECONDS FILE...   makes each file's first open slow, as tape does, and logs it
"""
import ctypes
import fcntl
import glob
import os
import signal
import struct
import subprocess
import sys
import time
from urllib.parse import unquote_to_bytes


class Hash(ctypes.Structure):
    _fields_ = [("low", ctypes.c_uint64), ("high", ctypes.c_uint64)]


xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_128bits
xxh3.argtypes, xxh3.restype = [ctypes.c_char_p, ctypes.c_size_t], Hash


def halves(data):
    result = xxh3(data, len(data))
    return result.high, result.low


def hex128(data):
    return "%016x%016x" % halves(data)


def checksum(data):
    high = low = 0
    for at in range(0, len(data), 4096):
        if data[at:at + 4096].strip(b"\0"):
            term = halves(struct.pack(">QQQ", *halves(data[at:at + 4096]), at))
            high, low = (high + term[0]) % 2**64, (low + term[1]) % 2**64
    return hex128(struct.pack(">QQQ", high, low, len(data)))


def zstd(data, *options):
    return subprocess.run(["zstd", "-qc", *options], input=data, stdout=subprocess.PIPE, check=True).stdout


def read(path):
    with open(path, "rb") as file:
        return file.read()


def manifests(archive):
    for path in sorted(glob.glob(archive + "/manifests/*/*.zst")):
        text = zstd(read(path), "-d")
        lines = [line.split("\t") for line in text.decode("ascii").splitlines()]
        assert lines[-1] == ["end", hex128(text[:-37])], path
        yield lines


def content(archive, version):
    _, size, wanted, codec, source, key, _, data, _, _, part, _, extents, frames, _ = version
    size, data = int(size), int(data)
    stored = read(os.path.join(unquote_to_bytes(source or archive), unquote_to_bytes(key)))[data:]
    if codec == "zstd":
        stored = zstd(stored[:sum(map(int, frames.split(",")))], "-d") if frames else b""
    whole = bytearray(size)
    for extent in [] if extents == "-" else (extents or f"0+{size}").split(","):
        offset, length = map(int, extent.split("+"))
        whole[offset:offset + length], stored = stored[:length], stored[length:]
    assert checksum(bytes(whole)) == wanted, key
    return whole


def extract(archive, dest):
    keys = {"tree": 0, "pack": 1, "version": 1, "node": 2, "name": 3}
    tables = {word: {} for word in keys}
    every = list(manifests(archive))
    for lines in every[int(every[-1][0][4]) - 1:]:
        for word, *fields in lines[1:-1]:
            if word.startswith("drop-"):
                tables[word[5:]].pop(tuple(fields), None)
            else:
                tables[word][tuple(fields[:keys[word]])] = fields
    nodes = {node[0]: node for node in sorted(tables["node"].values(), key=lambda node: int(node[1]))}

    def write(parent, path):
        os.makedirs(path)
        for name in tables["name"].values():
            if name[0] == parent and name[3] == "0":
                node, child = nodes[name[4]], os.path.join(path, unquote_to_bytes(name[1]))
                if int(node[3]) >> 12 == 4:
                    write(node[0], child)
                elif node[14]:
                    with open(child, "wb") as file:
                        file.write(content(archive, tables["version"][node[14],]))

    write("1", os.fsencode(dest))


def append(archive, version="1", at=None):
    *_, last = manifests(archive)
    _, _, identity, number, base, moment, _ = last[0]
    number = int(number) + 1
    heading = ["millrace-manifest", version, identity, str(number), base, at or moment, last[-1][1]]
    text = "\t".join(heading).encode() + b"\n" + sys.stdin.buffer.read()
    text += f"end\t{hex128(text)}\n".encode()
    with open(f"{archive}/manifests/{number // 10000:08}/{number:012}.zst", "xb") as file:
        file.write(zstd(text, f"--stream-size={len(text)}"))


def hold(log, seconds, *paths):
    signal.signal(signal.SIGIO, signal.SIG_IGN)
    held = {path: os.open(path, os.O_RDONLY) for path in paths}
    for fd in held.values():
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    asked = {}
    with open(log, "w", buffering=1) as out:
        while held:
            time.sleep(0.01)
            for path, fd in list(held.items()):
                if path not in asked and fcntl.fcntl(fd, fcntl.F_GETLEASE) != fcntl.F_WRLCK:
                    asked[path] = time.monotonic()
                    print("asked", file=out)
                elif path in asked and time.monotonic() - asked[path] > float(seconds):
                    print("online", file=out)
                    os.close(held.pop(path))


{"extract": extract, "append": append, "hold": hold}[sys.argv[1]](*sys.argv[2:])
