"""Checked plans, by all that they were made from. A pipeline that runs again is not checked again."""

from collections import OrderedDict

from switchboard.common.protocol.plan import RunSpec, Step

_MOST_BYTES = 256 << 10  # of their pipelines together; as a plan, one takes about twenty times its size

Plan = tuple[RunSpec, list[Step]]


class KeptPlans:
    """Runs share a kept plan's steps, so nothing may change one in place."""

    def __init__(self) -> None:
        self._plans: OrderedDict[bytes, Plan] = OrderedDict()  # the least recently used first
        self._bytes = 0

    def get(self, origin: bytes) -> Plan | None:
        if origin not in self._plans:
            return None
        self._plans.move_to_end(origin)
        return self._plans[origin]

    def keep(self, origin: bytes, plan: Plan) -> None:
        if len(origin) > _MOST_BYTES:
            return
        self._plans[origin] = plan
        self._bytes += len(origin)
        while self._bytes > _MOST_BYTES:
            self._bytes -= len(self._plans.popitem(last=False)[0])
