"""Showing trajectories and reports. Nothing here runs a policy."""

from peria.viz.overlay import show_call
from peria.viz.trace import save_trace, trace_html

__all__ = ["save_trace", "show_call", "trace_html"]
