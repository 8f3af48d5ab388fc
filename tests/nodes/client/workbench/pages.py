"""What the browser tests do on a page, and look for in it."""

import pytest

from tests.project import eventually

expect = pytest.importorskip("playwright.sync_api").expect


def click(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()


def ask(page, request):
    page.get_by_label("Request").fill(request)
    page.keyboard.press("Enter")


def expect_status(page, status):
    expect(page.locator(".meta .state").last).to_have_text(status)


def toasted(page, text):
    """Waits for a toast with this text, and returns all that it said. It may have gone again by then."""
    return eventually(lambda: next((said for said in page.evaluate("toasted") if text in said), None))


def node(page, name):
    return page.locator(".node").filter(has=page.get_by_text(name, exact=True))


def hold_until(name):
    return f"until [ -e {name} ]; do sleep 0.05; done"


def excuse(page, *signs):
    """The browser itself logs each call that fails, and may do so until the page is closed."""
    page.excused += signs
