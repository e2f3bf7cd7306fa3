"""The controller that learns which strategy suits which request."""

from safeguard.controller.rl.controller import RLController
from safeguard.controller.rl.reward import default_reward

__all__ = ["RLController", "default_reward"]
