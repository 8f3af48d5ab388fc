"""The router's model: it plans a request turn by turn, and completes, repairs and judges pipelines."""

from switchboard.router.planner.planner import Planner

__all__ = ["Planner"]
