"""Tasks: loading them, the 13 benchmarks, generators, scoring and the judge."""

from peria.tasks.loading import load_tasks
from peria.tasks.scoring import score

__all__ = ["load_tasks", "score"]
