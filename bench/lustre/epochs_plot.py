"""Draws the output of epochs.py as SVG: a panel for each way, on the same scales."""
import json
import sys

PANELS = [("unstaged", "Without staging", "#c2410c"), ("pcc", "Attached to PCC", "#1d4ed8")]
WIDTH, LEFT, RIGHT, TOP, HEIGHT, GAP = 720, 60, 20, 50, 130, 60
MIB = 1 << 20


def rates(samples):
    """(from, to, MiB/s) between each two samples."""
    return [(t0, t1, (b1 - b0) / (t1 - t0) / MIB) for (t0, b0), (t1, b1) in zip(samples, samples[1:])]


def ticks(most, count):
    step = next(s * 10**p for p in range(9) for s in (1, 2, 5) if s * 10**p * count >= most)
    return range(0, int(most) + step + 1, step)


def text(x, y, words, anchor="middle", more=""):
    print(f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"{more}>{words}</text>')


def panel(run, title, colour, top, seconds, levels):
    def x(at):
        return LEFT + at / seconds[-1] * (WIDTH - LEFT - RIGHT)

    def y(rate):
        return top + HEIGHT - rate / levels[-1] * HEIGHT

    text(LEFT, top - 24, f"{title}: {run['samples'][-1][1] / MIB:.0f} MiB from the OSTs", "start", ' font-weight="bold"')
    for number, epoch in enumerate(run["epochs"], 1):
        start, end = x(epoch["start"]), x(epoch["end"])
        print(f'<rect x="{start:.1f}" y="{top}" width="{end - start:.1f}" height="{HEIGHT}" fill="#e5e7eb"/>')
        text((start + end) / 2, top - 5, f"epoch {number}", more=' font-size="11"')
    for level in levels:
        print(f'<path d="M{LEFT} {y(level):.1f}H{WIDTH - RIGHT}" stroke="#d1d5db"/>')
        text(LEFT - 6, y(level) + 4, level, "end")
    for second in seconds:
        text(x(second), top + HEIGHT + 16, second)
    steps = "".join(f"V{y(rate):.1f}H{x(end):.1f}" for _, end, rate in rates(run["samples"]))
    print(f'<path d="M{LEFT} {y(0)}{steps}V{y(0)}" fill="{colour}" fill-opacity="0.7" stroke="{colour}"/>')
    text(16, top + HEIGHT / 2, "OST reads, MiB/s", more=f' transform="rotate(-90 16 {top + HEIGHT / 2:.0f})"')


def main():
    runs = json.load(sys.stdin)
    steps = [step for name, _, _ in PANELS for step in rates(runs[name]["samples"])]
    seconds = ticks(max(step[1] for step in steps), 12)
    levels = ticks(max(step[2] for step in steps), 4)
    bottom = TOP + len(PANELS) * (HEIGHT + GAP) - 16
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom}" viewBox="0 0 {WIDTH} {bottom}" '
          'font-family="sans-serif" font-size="13" fill="#111827">')
    print(f'<rect width="{WIDTH}" height="{bottom}" fill="white"/>')
    for i, (name, title, colour) in enumerate(PANELS):
        panel(runs[name], title, colour, TOP + i * (HEIGHT + GAP), seconds, levels)
    text(WIDTH / 2, bottom - 8, "seconds")
    print("</svg>")


main()
