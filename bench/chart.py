"""Draws the speed benchmark's results as SVG."""

from __future__ import annotations

WIDTH, LEFT, TOP, SCALE, BAR, GROUP = 640, 90, 64, 440, 16, 46
SIDES = (("gptc", "#2563a8"), ("PyTorch", "#9aa3ad"))


def _text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def draw(shares: dict[str, tuple[float, float]]) -> str:
    """`shares` has gptc's and PyTorch's share of the FMA limit, for each benchmark."""
    bottom = TOP + GROUP * len(shares)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 30}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(LEFT, 22, "A training step's FLOP/s, as a share of the FMA limit"),
    ]
    for percent in range(0, 101, 25):
        x = LEFT + SCALE * percent / 100
        parts.append(f'<path d="M{x:.0f} {TOP - 6}V{bottom}" stroke="#ddd"/>')
        parts.append(_text(x, bottom + 18, f"{percent}%", "middle"))
    for side, (name, colour) in enumerate(SIDES):
        x = LEFT + 80 * side
        parts.append(f'<rect x="{x}" y="34" width="12" height="12" fill="{colour}"/>')
        parts.append(_text(x + 18, 45, name))
    for row, (benchmark, pair) in enumerate(shares.items()):
        top = TOP + GROUP * row
        parts.append(_text(LEFT - 8, top + BAR + 5, benchmark, "end"))
        for side, share in enumerate(pair):
            y, length = top + side * (BAR + 1), SCALE * share
            size = f'width="{length:.0f}" height="{BAR}"'
            parts.append(f'<rect x="{LEFT}" y="{y}" {size} fill="{SIDES[side][1]}"/>')
            ratio = "" if side else f" ({pair[0] / pair[1]:.2f} times as fast)"
            parts.append(_text(LEFT + length + 6, y + BAR - 3, f"{share:.0%}{ratio}"))
    return "\n".join([*parts, "</svg>\n"])
