"""Compares millrace with GNU find on a seeded random tree, which it makes in the managed DIR.

random_find.py DIR SEED ROUNDS
"""
import os
import random
import subprocess
import sys
import time

root, rounds = sys.argv[1], int(sys.argv[3])
draw = random.Random(int(sys.argv[2]))
pick = draw.choice
NAMES = ["a", "B", "ab", "a.c", "b.C", ".h", "x y", "[a]", "*", "a\\b", "é", "É.c", "n\nl", "-n"]
OWNERS = [0, 1, 60001] if os.geteuid() == 0 else [os.geteuid()]
directories, files = [root], []


def make_tree():
    for number in range(150):
        path = f"{pick(directories)}/{pick(NAMES)}"
        if os.path.lexists(path):
            continue
        kind = pick("fffffdddlhp") if files else "f"
        if kind == "d":
            os.mkdir(path)
        elif kind == "l":
            os.symlink(pick(NAMES), path)
        elif kind == "h":
            os.link(pick(files), path, follow_symlinks=False)
        elif kind == "p":
            os.mkfifo(path)
        else:
            with open(path, "wb") as file:
                file.write(b"x" * pick([0, 0, 1, 511, 512, 513, 1024, 1025, 5000]))
                file.truncate(pick([file.tell()] * 4 + [1 << 20, (1 << 20) + 1, 3 << 30]))
        (directories if kind == "d" else files).append(path)
    for path in files + directories:
        if os.geteuid() == 0:
            os.lchown(path, pick(OWNERS), pick(OWNERS))
        if not os.path.islink(path):
            own = 0o700 if path in directories else 0
            os.chmod(path, pick([0o644, 0o755, 0o600, 0, draw.randrange(0o10000)]) | own)
        # No age comes near a limit that a test has, since the two programs read the clock apart.
        ages = [pick([-5000, 20, 3000, 50000, 100000, 200000, 400000, 9 * 10**8]) for _ in "am"]
        times = [time.time_ns() - age * 10**9 - draw.randrange(10**9) for age in ages]
        os.utime(path, ns=tuple(times), follow_symlinks=False)


def count(*values):
    return pick(["", "+", "-"]) + str(pick(values))


def glob():
    return "".join(draw.choices(["*", "*", "?", "a", "b", ".c", "[a-c]", "[!a]", "\\*", "é"], k=pick([1, 2, 3])))


def mode():
    clause = lambda: pick(["", "u", "g", "o", "a", "go"]) + pick("+=-") + pick(["r", "w", "x", "rw", "s", "t", "X", "u"])
    return pick(["", "-", "/"]) + pick(["644", "755", "0", "022", "4000", "u+r," + clause(), "a=r," + clause() + "," + clause()])


def test():
    return pick([
        lambda: [pick(["-name", "-iname", "-lname"]), glob()],
        lambda: ["-name", pick(NAMES)],
        lambda: [pick(["-path", "-ipath"]), "*/" + glob()],
        lambda: ["-regextype", "emacs", pick(["-regex", "-iregex"]), pick([".*a", ".*/[ab]+", ".*\\(\\.c\\|b\\)", "a"])],
        lambda: ["-type", pick(["f", "d", "l", "p", "f,l", "d,p"])],
        lambda: ["-size", count(0, 1, 2, 3, 512, 1024) + pick(["", "c", "w", "b", "k", "M", "G"])],
        lambda: ["-links", count(1, 2, 3)],
        lambda: [pick(["-uid", "-gid"]), count(*OWNERS)],
        lambda: [pick(["-user", "-group"]), str(pick(OWNERS + ["root"]))],
        lambda: [pick(["-nouser", "-nogroup", "-empty", "-true", "-false"])],
        lambda: ["-perm", mode()],
        lambda: [pick(["-mtime", "-ctime"]), count(0, 1, 2, 3, 1.5, 400)],
        lambda: ["-mmin", count(30, 100, 2000)],
        lambda: ["(", "-type", "f", "-atime", count(0, 1, 2), ")"],
        lambda: [pick(["-newer", "-cnewer", "-newermc"]), pick(files)],
        # GNU find opens this one, and would wait for ever on a FIFO.
        lambda: ["-samefile", pick([path for path in files if os.path.isfile(path) and not os.path.islink(path)])],
        lambda: ["-inum", count(os.lstat(pick(files)).st_ino)],
    ])()


def action():
    flags = lambda: pick(["", "", "", "-", "0", "#"]) + pick(["", "", "7"]) + pick(["", "", "", ".3"])
    fields = "".join("%" + flags() + pick(list("bcdfgGhHiklmMnpPstuUy") + ["T@", "C+", "TY", "TS", "Tj"]) + " " for _ in "123")
    return pick([["-print"], ["-print0"], ["-prune"], ["-printf", fields + "%p\\n"]])


def expression(depth):
    shape = pick("tttt&&&|!,a") if depth else "t"
    if shape in "ta":
        return test() if shape == "t" else action()
    if shape == "!":
        return [pick(["!", "-not"]), "("] + expression(depth - 1) + [")"]
    if shape == ",":
        # Without actions in them, GNU find may swap the two sides, and so the result.
        return ["(", *expression(depth - 1), "-print", ",", *expression(depth - 1), "-print0", ")"]
    operator = ["-o"] if shape == "|" else pick([[], ["-a"]])
    both = expression(depth - 1) + operator + expression(depth - 1)
    return pick([both, ["("] + both + [")"]])


def lines(command, locale):
    done = subprocess.run(command, capture_output=True, env={**os.environ, "LC_ALL": locale})
    if done.returncode != 0:
        sys.exit(f"{command}: {done.stderr}")
    return sorted(done.stdout.replace(b"\0", b"\0\n").split(b"\n"))


make_tree()
subprocess.run(["millrace", "scan", "-q"], check=True)
telling = 0
for _ in range(rounds):
    options = pick([[]] * 5 + [["-depth"], ["-maxdepth", "2"], ["-mindepth", "2"], ["-depth", "-maxdepth", "1"]])
    words = [pick([root, root, root + "/", pick(directories), pick(files)])] + options + expression(3)
    locale = pick(["C", "C.UTF-8"])
    theirs, ours = lines(["find"] + words, locale), lines(["millrace", "find"] + words, locale)
    if theirs != ours:
        sys.exit(f"{locale} {words}\nonly find: {[x for x in theirs if x not in ours][:3]}\n"
                 f"only millrace: {[x for x in ours if x not in theirs][:3]}")
    telling += len(ours) > 1
if telling < rounds / 4:
    sys.exit(f"only {telling} expressions printed anything")
