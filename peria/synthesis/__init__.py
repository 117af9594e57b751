"""Trajectories to learn from."""

from peria.synthesis.demonstrations import demonstrations, synthesize
from peria.synthesis.scripted_teacher import scripted_teacher

__all__ = ["demonstrations", "scripted_teacher", "synthesize"]
