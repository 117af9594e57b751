"""The sandbox, the 18 tools, and their model back ends."""

from peria.tools.definition import Box, Point, Points, Tool
from peria.tools.registry import TOOL_SETS, TOOLS, select, tool
from peria.tools.sandbox import Sandbox

__all__ = ["TOOLS", "TOOL_SETS", "Box", "Point", "Points", "Sandbox", "Tool", "select", "tool"]
