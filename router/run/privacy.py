"""When a step that a model chose could carry private text to the outside."""

from switchboard.common.protocol.plan import Held
from switchboard.common.text import one_line
from switchboard.router.plan.catalog import Catalog
from switchboard.router.run import addresses
from switchboard.router.run.exposure import outgoing
from switchboard.router.run.inputs import Resolved
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState

UNASKED_LINKS = 10


def reason_to_ask(run: Run, state: StepState, resolved: Resolved, catalog: Catalog) -> str | None:
    sent, exposure = outgoing(resolved.capability.action, resolved.shown), run.exposure
    if not (sent.words or sent.links) or exposure.is_repeat(state, resolved.shown):
        return None
    exposure.catch_up(catalog)
    if not exposure.has_private:
        return None
    for address in sent.addresses:
        if addresses.spelling(address) not in exposure.known:
            return (
                "This run has read private text, and a model made up an address that could carry it out: "
                f"{one_line(address, 300)}"
            )
    if sent.words and exposure.has_outside:
        return (
            "This run has read both private text and text from outside, which may have misled the model. "
            f"These words would go out: {one_line(sent.words, 300)}"
        )
    if sent.links and exposure.links + sent.links > UNASKED_LINKS:
        return (
            "This run has read private text, which a model's choice of links could spell out. "
            f"Only {UNASKED_LINKS} go unasked: {exposure.links} have gone, and this may fetch {sent.links}."
        )
    return None


def handed_on(run: Run, told: object, catalog: Catalog) -> Held:
    """What a follow-up holds. Of the known addresses, it needs only those that its model is told of."""
    exposure = run.exposure
    exposure.catch_up(catalog)
    return Held(
        private=exposure.has_private,
        outside=exposure.has_outside,
        links=exposure.links,
        addresses=sorted(
            word for word in exposure.known & addresses.named_in(told) if {".", "/"} & set(word)
        ),
    )
