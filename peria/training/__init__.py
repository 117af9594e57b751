"""Rewards, advantages, SFT and RL. Only the modules that train import torch."""

from peria.training.advantages import group_advantages

__all__ = ["group_advantages"]
