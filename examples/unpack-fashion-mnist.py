"""Unpacks Fashion-MNIST's training set to one PGM file per image, in a directory per class.

    unpack-fashion-mnist.py SOURCE_DIR DESTINATION [COUNT]
"""
import gzip
import sys
from pathlib import Path

SIDE = 28


def unpack(source: Path, destination: Path, count: int) -> None:
    labels = gzip.decompress((source / "train-labels-idx1-ubyte.gz").read_bytes())[8:]
    pixels = gzip.decompress((source / "train-images-idx3-ubyte.gz").read_bytes())[16:]
    for label in set(labels):
        (destination / str(label)).mkdir(parents=True)
    for index, label in enumerate(labels[:count]):
        image = pixels[index * SIDE * SIDE : (index + 1) * SIDE * SIDE]
        header = f"P5 {SIDE} {SIDE} 255\n".encode()
        (destination / str(label) / f"{index:05}.pgm").write_bytes(header + image)


if __name__ == "__main__":
    unpack(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else sys.maxsize)
