"""Profiles as rectangles over shapes, and the two widgets that move them."""

from collections.abc import Mapping, Sequence

from matplotlib.patches import Rectangle

from trtlab.engine.profiles import Profile, Shapes, choose_profile
from trtlab.errors import ShapeError
from trtlab.lessons.profiles.traffic import covering_profile, least_waste_groups, waste
from trtlab.views.notes import Note
from trtlab.views.panel import Panel, View, slider, switch
from trtlab.views.picture import SERIES, SLATE, Picture, drawing, log_scale, number


def profile_map(
    title: str,
    profiles: Sequence[Profile],
    seen: Sequence[Sequence[int]],
    asked: Sequence[int] | None = None,
) -> Picture:
    """The profiles of a two-axis input as rectangles, over the shapes that were seen."""
    spans = [next(iter(profile.values())) for profile in profiles]
    alt = f"{title}. Profiles: {'; '.join(map(str, spans))}."
    with drawing(alt, 3.2, fit=False) as (figure, picture):
        axes = figure.subplots()
        figure.subplots_adjust(right=0.66)
        for index, span in enumerate(spans):
            (y, x), (top, right) = (n / 1.12 for n in span.min), (n * 1.12 for n in span.max)
            colour, label = SERIES[(index + 1) % 5], f"profile {index}: {span}"
            axes.add_patch(
                Rectangle((x, y), right - x, top - y, fc=f"{colour}30", ec=colour, label=label)
            )
        rows, columns = zip(*set(map(tuple, seen)), strict=True)
        axes.plot(columns, rows, ".", color=SLATE, label="seen")
        if asked:
            axes.plot(asked[1], asked[0], "ko", ms=19, mfc="none", mew=1.5, label="asked for")
        log_scale(axes, "x", 2)
        log_scale(axes, "y", 2)
        axes.set(
            title=title,
            xlabel="columns (axis 1)",
            ylabel="rows (axis 0)",
            xlim=(1.5, 360),
            ylim=(0.7, 180),
        )
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8.5, markerscale=0.6)
    return picture


def routing_panel(choices: Mapping[str, Sequence[Profile]], seen: Sequence[Shapes]) -> Panel:
    """Ask for a shape, and see which profile takes it."""
    (name,) = seen[0]

    def draw(rows: int, columns: int, plan: str) -> list[View]:
        try:
            title = f"goes to profile {choose_profile(choices[plan], {name: (rows, columns)})}"
            why: list[View] = []
        except ShapeError as error:
            title, why = "is refused", [Note(str(error), "bad")]
        shapes = [shapes[name] for shapes in seen]
        return [
            profile_map(f"{rows}x{columns} {title}", choices[plan], shapes, (rows, columns)),
            *why,
        ]

    rows = slider("rows", (1, 2, 3, 16, 64, 128), 3)
    columns = slider("columns", (2, 4, 9, 32, 128, 256), 9)
    return Panel(draw, rows=rows, columns=columns, plan=switch(list(choices), upper=False))


def waste_panel(traffic: Sequence[Shapes]) -> Panel:
    """Allow more profiles, and see the waste fall."""
    shapes = [next(iter(request.values())) for request in traffic]
    groups = {k: least_waste_groups(traffic, k) for k in range(1, 6)}
    wasted = {k: sum(map(waste, found)) / len(traffic) for k, found in groups.items()}

    def draw(k: int) -> Picture:
        title = f"k = {k}: {number(wasted[k])} elements wasted a request"
        return profile_map(title, [covering_profile(g) for g in groups[k]], shapes)

    return Panel(draw, k=slider("profiles", list(groups), 3))
