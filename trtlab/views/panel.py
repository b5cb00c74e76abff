"""A widget as a thin shell over a plain function."""

from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets

from trtlab.errors import TrtlabError
from trtlab.views.notes import Note, Table
from trtlab.views.picture import Picture

View = Picture | Table | Note
_LABEL = {"description_width": "initial"}


def slider(label: str, options: Sequence[Any], value: Any = None) -> Any:
    return ipywidgets.SelectionSlider(
        description=label,
        options=list(options),
        value=options[0] if value is None else value,
        continuous_update=False,
        style=_LABEL,
        layout={"width": "330px"},
    )


def switch(options: Sequence[str], value: str | None = None, upper: bool = True) -> Any:
    labelled = [(option.upper() if upper else option, option) for option in options]
    return ipywidgets.ToggleButtons(
        options=labelled, value=value or options[0], style={"button_width": "auto"}
    )


def text_box(label: str, value: str) -> Any:
    return ipywidgets.Text(value, description=label, style=_LABEL)


def upload(label: str) -> Any:
    return ipywidgets.FileUpload(description=label, layout={"width": "auto"})


class Panel:
    """Shows `draw(**settings)`, and again whenever a control changes."""

    def __init__(self, draw: Callable[..., View | Sequence[View]], **controls: Any) -> None:
        self.draw, self.controls = draw, controls
        self.screen = ipywidgets.HTML()
        row = ipywidgets.HBox(
            list(controls.values()), layout={"flex_flow": "row wrap", "grid_gap": "4px 16px"}
        )
        self.widget = ipywidgets.VBox([row, self.screen])
        self._show()
        for control in controls.values():
            control.observe(self._on_change, "value")

    def _show(self) -> None:
        drawn = self.draw(**{name: control.value for name, control in self.controls.items()})
        self.views = list(drawn) if isinstance(drawn, Sequence) else [drawn]
        self.screen.value = "".join(f"<div>{view.as_html()}</div>" for view in self.views)

    def _on_change(self, _: object) -> None:
        try:
            self._show()
        except Exception as error:
            self.screen.value = Note(str(error), "bad", f"{type(error).__name__}:").as_html()
            if not isinstance(error, TrtlabError):
                raise

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        still = next((view for view in self.views if isinstance(view, Picture)), self.views[0])
        return with_still(self.widget, still)


def with_still(widget: Any, still: View) -> tuple[dict[str, Any], dict[str, Any]]:
    """A widget's output, with a picture for wherever widgets don't run."""
    bundle = still._repr_mimebundle_()
    data, metadata = bundle if isinstance(bundle, tuple) else (bundle, {})
    if "image/png" in data:
        del data["text/html"]
    return {**widget._repr_mimebundle_(), **data}, metadata
