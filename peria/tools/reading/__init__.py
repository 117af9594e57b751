"""Reading the text of an image of any size: detect in tiles, read each line, split off badges, join names."""

from peria.tools.reading.labels import join_labels, reading_order
from peria.tools.reading.lines import Line, read_lines

__all__ = ["Line", "join_labels", "read_lines", "reading_order"]
