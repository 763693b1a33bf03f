"""copytool.py MOUNT DIR [ID...]: the least that is a copytool, with nothing of millrace in it.

It keeps each file as DIR/FID, and prints each action and how it ended. While a file `hold` exists,
an action reports progress and does not end.
"""
import ctypes
import os
import shutil
import struct
import sys
import threading
import time

VERBS = {20: "archive", 21: "restore", 22: "remove", 23: "cancel"}
LIST, ITEM = struct.Struct("=IIQQII"), struct.Struct("=IIQII48x")
api = ctypes.CDLL("liblustreapi.so.1")
tool = ctypes.c_void_p()


def say(*words):
    os.write(1, " ".join(map(str, words)).encode() + b"\n")


def move(verb, action, copy):
    if verb == "remove":
        return os.unlink(copy)
    is_archive = verb == "archive"
    with open(api.llapi_hsm_action_get_fd(action), "rb" if is_archive else "wb") as file:
        with open(copy, "wb" if is_archive else "rb") as kept:
            shutil.copyfileobj(*((file, kept) if is_archive else (kept, file)))


def serve(verb, fid, item):
    action, extent = ctypes.c_void_p(), struct.pack("=QQ", 0, 0)
    code = -api.llapi_hsm_action_begin(ctypes.byref(action), tool, item, -1, 0, False)
    if code:
        api.llapi_hsm_action_begin(ctypes.byref(action), tool, item, -1, 0, True)
    say(verb, fid, "began")
    while not code and os.path.exists("hold"):
        code = -api.llapi_hsm_action_progress(action, extent, ctypes.c_uint64(0), 0)
        time.sleep(0.1)
    try:
        code or move(verb, action, os.path.join(sys.argv[2], fid))
    except OSError as error:
        code = error.errno
    say(verb, fid, "ended", code, api.llapi_hsm_action_end(ctypes.byref(action), extent, 0, code))


def main():
    ids = (ctypes.c_int * len(sys.argv[3:]))(*map(int, sys.argv[3:]))
    if api.llapi_hsm_copytool_register(ctypes.byref(tool), sys.argv[1].encode(), len(ids), ids, 0):
        sys.exit("cannot register")
    say("ready")
    at, size = ctypes.c_void_p(), ctypes.c_int()
    while api.llapi_hsm_copytool_recv(tool, ctypes.byref(at), ctypes.byref(size)) == 0:
        name = ctypes.string_at(at.value + LIST.size)
        place = at.value + LIST.size + (len(name) + 8 & ~7)
        for _ in range(LIST.unpack(ctypes.string_at(at, LIST.size))[1]):
            length, verb, *fid = ITEM.unpack(ctypes.string_at(place, ITEM.size))
            work = VERBS[verb], "0x%x:0x%x:0x%x" % tuple(fid), ctypes.string_at(place, length)
            if work[0] == "cancel":
                say(*work[:2])
            else:
                threading.Thread(target=serve, args=work).start()
            place += length + 7 & ~7


main()
