"""The loop, and the two ways into it: ask one question, or evaluate many."""

from peria.agent.asking import ask
from peria.agent.evaluation import evaluate
from peria.agent.loop import run_episodes

__all__ = ["ask", "evaluate", "run_episodes"]
