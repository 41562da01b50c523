"""The report's charts, as inline SVG. Colors and dashes come from the page's style sheet, by method."""

from collections.abc import Mapping, Sequence
from statistics import NormalDist
from xml.etree.ElementTree import Element

import numpy as np

from streamer.arrays import Bools, Floats
from streamer.evaluation.markup import tag
from streamer.evaluation.metrics import NO_SCORE

Ticks = Mapping[float, str]
Curve = tuple[Floats, Floats]

_WIDTH, _HEIGHT = 400, 320
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 386, 10, 274
_DET_PERCENTS = (0.1, 0.5, 2, 5, 10, 20, 40, 60)
_NORMAL = NormalDist()


def det_plot(curves: Mapping[str, Curve]) -> Element:
    """Each method's false accepts and misses, on normal deviate axes. A curve that lies below them is told in words."""
    ticks = {_NORMAL.inv_cdf(percent / 100): f"{percent:g}" for percent in _DET_PERCENTS}
    deviates = np.linspace(min(ticks), max(ticks), 120)
    rates = np.array([_NORMAL.cdf(deviate) for deviate in deviates])
    lines, faultless = {}, []
    for method, (false_accepts, misses) in curves.items():
        missed = misses[np.searchsorted(false_accepts, rates, side="right") - 1]
        if missed[0] < rates[0]:
            faultless.append(method)
        else:
            lines[method] = deviates, np.array([_NORMAL.inv_cdf(rate) for rate in np.clip(missed, 1e-6, 1 - 1e-6)])
    title, axes = "DET curves", (("False accepts (%)", ticks), ("Misses (%)", ticks))
    figure = _chart(title, lines, *axes) if lines else tag("figure", tag("figcaption", title))
    if faultless:
        figure.append(
            tag("p", f"Too few errors to draw a curve for: {', '.join(faultless)}. More trials would show one.")
        )
    return figure


def histogram(title: str, scores: Floats, genuine: Bools) -> Element:
    """Genuine and impostor scores, each as a share of its own kind."""
    scored = scores > NO_SCORE
    across = _round_ticks(*np.percentile(scores[scored], [0, 100]))
    edges = np.linspace(min(across), max(across), 41)
    lines = {}
    for name, kind in (("impostor", ~genuine), ("genuine", genuine)):
        shares = 100 * np.histogram(scores[kind & scored], edges)[0] / kind.sum()
        lines[name] = np.repeat(edges, 2), np.pad(np.repeat(shares, 2), 1)
    up = _round_ticks(0, max(heights.max() for _, heights in lines.values()))
    return _chart(title, lines, ("Log-likelihood ratio", across), ("Share of trials (%)", up))


def length_plot(title: str, lines: Mapping[str, Curve], highest: float) -> Element:
    """Each method's equal error rate against the seconds of speech."""
    across = {float(seconds): f"{seconds:g}" for lengths, _ in lines.values() for seconds in lengths}
    return _chart(title, lines, ("Seconds of speech", across), ("In-set EER (%)", _round_ticks(0, highest)))


def _chart(title: str, lines: Mapping[str, Curve], x_axis: tuple[str, Ticks], y_axis: tuple[str, Ticks]) -> Element:
    (x_label, x_ticks), (y_label, y_ticks) = x_axis, y_axis
    parts = []
    for x, label in zip(_placed(list(x_ticks), x_ticks, _LEFT, _RIGHT), x_ticks.values(), strict=True):
        parts += [tag("line", x1=x, x2=x, y1=_TOP, y2=_BOTTOM), tag("text", label, x=x, y=_BOTTOM + 18)]
    for y, label in zip(_placed(list(y_ticks), y_ticks, _BOTTOM, _TOP), y_ticks.values(), strict=True):
        parts += [tag("line", x1=_LEFT, x2=_RIGHT, y1=y, y2=y), tag("text", label, x=_LEFT - 7, y=y + 4, class_="end")]
    parts.append(tag("text", x_label, x=(_LEFT + _RIGHT) / 2, y=_HEIGHT - 6))
    parts.append(tag("text", y_label, transform=f"translate(14 {(_TOP + _BOTTOM) / 2}) rotate(-90)"))
    # A nested viewport cuts off what leaves the axes.
    width, height = _RIGHT - _LEFT, _BOTTOM - _TOP
    inside = tag("svg", x=_LEFT, y=_TOP, width=width, height=height)
    for name, (xs, ys) in lines.items():
        points = zip(_placed(xs, x_ticks, 0, width), _placed(ys, y_ticks, height, 0), strict=True)
        inside.append(tag("polyline", points=" ".join(f"{x:.1f},{y:.1f}" for x, y in points), data_line=name))
    picture = tag("svg", *parts, inside, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=title)
    keys = (tag("li", tag("svg", tag("polyline", points="0,6 30,6", data_line=name)), name) for name in lines)
    return tag("figure", tag("figcaption", title), picture, tag("ul", *keys, class_="legend"))


def _placed(values: Floats | Sequence[float], ticks: Ticks, start: float, end: float) -> Floats:
    scale = (end - start) / (max(ticks) - min(ticks))
    return start + (np.asarray(values, dtype=np.float64) - min(ticks)) * scale


def _round_ticks(low: float, high: float) -> Ticks:
    """About six ticks at multiples of 1, 2 or 5 that span low to high."""
    high = max(high, low + 0.1)
    magnitude = 10 ** np.floor(np.log10((high - low) / 6))
    step = next(size * magnitude for size in (1, 2, 5, 10) if size * magnitude >= (high - low) / 6)
    return {index * step: f"{index * step:g}" for index in range(int(low // step), int(np.ceil(high / step)) + 1)}
