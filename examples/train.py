"""Stands in for training: reads every image once, and saves each class's mean brightness.

    train.py DATASET RUN_DIR
"""
import json
import sys
import time
from pathlib import Path

PIXELS = 28 * 28


def train(dataset: Path, run_dir: Path) -> None:
    start = time.monotonic()
    means: dict[str, float] = {}
    count = 0
    for folder in sorted(dataset.iterdir()):
        sums = [sum(image.read_bytes()[-PIXELS:]) for image in folder.iterdir()]
        means[folder.name] = round(sum(sums) / len(sums) / PIXELS, 1)
        count += len(sums)
    (run_dir / "model.json").write_text(json.dumps(means) + "\n")
    print(f"read {count} images in {time.monotonic() - start:.1f} s")


if __name__ == "__main__":
    train(Path(sys.argv[1]), Path(sys.argv[2]))
