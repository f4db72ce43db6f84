"""Draws ratios as an SVG bar chart."""

from html import escape

LEFT, UNIT, ROW, TOP = 120, 130, 26, 44


def bars(title: str, ratios: dict[str, float]) -> str:
    end = int(max(ratios.values())) + 1
    width, bottom = LEFT + UNIT * end + 50, TOP + ROW * len(ratios)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 28}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="12" y="24" font-weight="bold">{escape(title)}</text>',
    ]
    for tick in range(end + 1):
        x = LEFT + UNIT * tick
        parts.append(f'<path d="M{x} {TOP - 4}V{bottom + 2}" stroke="{"#333" if tick == 1 else "#ddd"}"/>')
        parts.append(f'<text x="{x}" y="{bottom + 18}" text-anchor="middle" fill="#555">{tick}</text>')
    for row, (name, ratio) in enumerate(ratios.items()):
        y, length = TOP + ROW * row, round(UNIT * ratio)
        parts.append(
            f'<rect x="{LEFT}" y="{y + 3}" width="{length}" height="{ROW - 8}" fill="#2a6fb0" fill-opacity="0.85"/>'
        )
        parts.append(f'<text x="{LEFT - 8}" y="{y + 16}" text-anchor="end">{escape(name)}</text>')
        parts.append(f'<text x="{LEFT + max(length, UNIT) + 6}" y="{y + 16}">{ratio:.2f}</text>')
    return "\n".join([*parts, "</svg>", ""])
