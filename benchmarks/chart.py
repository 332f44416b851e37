"""The chart of docs/performance.md: the contenders' rates on each backlog, as SVG."""

from html import escape

from benchmarks.parts import BACKLOGS
from benchmarks.results import Results
from changes.errors import Fatal

# Told apart without colour vision too. The card brings its own ground, so it suits any page.
_STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 } .title { font-weight: 600 }
.card { fill: #fff } .binhouse { fill: #0969da }
.rivet { fill: #d4762c } .Debezium { fill: #8c959f }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .card { fill: #0d1117 } .binhouse { fill: #58a6ff }
}
"""
_TITLE = "Changes a second while catching up. Each group has its own scale."
_CONTENDERS = ("binhouse", "rivet", "Debezium")
_WIDTH, _MARGIN, _TOP = 760, 16, 44
_BARS_AT, _LONGEST_BAR = 180, 420
_LINE, _BAR, _GAP = 17, 13, 12


def chart(results: Results) -> str:
    shapes, y = [], _TOP
    for trial, title in BACKLOGS.items():
        rates = {name: results.rate(trial, name) for name in _CONTENDERS if results.of(trial, name)}
        if not (fastest := max((rate or 0 for rate in rates.values()), default=0)):
            continue
        shapes.append(_text(_MARGIN, y, title))
        for name, rate in rates.items():
            length = round(_LONGEST_BAR * (rate or 0) / fastest)
            missing = "cannot read it" if results.failure(trial, name) else "too short to time"
            label = f"{name} {rate:,.0f}" if rate else f"{name}: {missing}"
            box = f'x="{_BARS_AT}" y="{y}" width="{length}" height="{_BAR}"'
            shapes += [f'<rect class="{name}" {box}/>', _text(_BARS_AT + length + 6, y, label)]
            y += _LINE
        y += _GAP
    if not shapes:
        raise Fatal(f"The chart needs results of at least one of: {', '.join(BACKLOGS)}.")
    size = f'width="{_WIDTH}" height="{y}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {_WIDTH} {y}" role="img">',
        f"<title>{_TITLE}</title><style>{_STYLE}</style>",
        f'<rect class="card" {size} rx="6"/>',
        f'<text class="title" x="{_MARGIN}" y="26">{_TITLE}</text>',
        *shapes,
        "</svg>\n",
    ]
    return "\n".join(lines)


def _text(x: int, top: int, words: str) -> str:
    return f'<text x="{x}" y="{top + _BAR - 2}">{escape(words)}</text>'
