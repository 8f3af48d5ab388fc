"""The router's model: it writes, completes and repairs plans, judges goals and words answers."""

from switchboard.router.planner.planner import Planner, is_answer

__all__ = ["Planner", "is_answer"]
