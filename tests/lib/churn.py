"""churn.py SEED STEPS DIR...: changes names and files at random in directories of one file system,
and moves and links them between those. It follows no symlink."""
import os
import random
import shutil
import sys
import time

draw = random.Random(int(sys.argv[1]))
tops = sys.argv[3:]


def anywhere():
    """A name that may be free, in a directory that exists."""
    path = draw.choice(tops)
    while True:
        path = os.path.join(path, draw.choice("abcde"))
        if not os.path.isdir(path) or draw.random() < 0.25:
            return path


def write(path):
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW), "ab") as file:
        file.write(b"x" * draw.randrange(5000))


def replace(path):
    write(path + ".new")
    os.rename(path + ".new", path)


def fill(path):
    os.makedirs(os.path.join(path, "a", "b"))
    write(os.path.join(path, "a", "b", "c"))


def invert(path):
    """Puts a directory into what was its child."""
    os.rename(os.path.join(path, "a"), path + ".up")
    os.rename(path, os.path.join(path + ".up", "a"))
    os.rename(path + ".up", path)


steps = [os.mkdir, fill, invert, write, write, write, replace, os.unlink, os.unlink, os.rmdir]
steps += [lambda path: os.rename(anywhere(), path)] * 6
steps += [lambda path: os.link(anywhere(), path, follow_symlinks=False)] * 4
steps += [
    lambda path: os.symlink(f"missing-{draw.randrange(100)}", path),
    lambda path: os.chmod(path, draw.choice([0o700, 0o755])),
    lambda path: os.lchown(path, draw.randrange(3), 0),
    lambda path: os.utime(path, (1, draw.randrange(10**9)), follow_symlinks=False),
    lambda path: os.truncate(path, draw.randrange(100)),
    lambda path: draw.random() < 0.2 and shutil.rmtree(path),
]
for _ in range(int(sys.argv[2])):
    try:
        draw.choice(steps)(anywhere())
    except OSError:
        pass
    if draw.random() < 0.01:
        time.sleep(draw.random() / 50)
