"""Widgets that still show something on GitHub and in exports."""

from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets as widgets


class Live(widgets.VBox):
    """Carries its present state as plain HTML, for wherever no kernel is running."""

    def __init__(self, children: Sequence[widgets.Widget], static: Callable[[], str]) -> None:
        super().__init__(list(children))
        self._static = static

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        bundle: dict[str, Any] = super()._repr_mimebundle_(**options)
        return bundle | {"text/plain": f"<{type(self).__name__}>", "text/html": self._static()}
