"""Tasks in the code of a small shop."""

from random import Random

from benchmarks.tasks.task import Task, changes_only, passes, states

_README = (
    "# Shop\n\nPrices an order. All amounts are in cents.\n\nRun the tests with `python3 -m unittest`.\n"
)
_CART = '''\
def line_total(line):
    """A line is (name, unit price, quantity)."""
    _, price, quantity = line
    return price * quantity


def calc(lines):
    """The sum of an order's lines."""
    return sum(line_total(line) for line in lines)
'''
_DISCOUNTS = '''\
CODES = {{"SPRING": {percent}, "STAFF": 50}}


def discounted(amount, code):
    """The amount after a code's percentage is taken off. An unknown code takes off nothing."""
    percent = CODES.get(code.strip().upper(), 0)
    return amount - amount * percent // 100
'''
_SHIPPING = '''\
FEE = {fee}
FREE_FROM = {free_from}


def shipping(amount):
    """Orders of FREE_FROM or more ship free."""
    return 0 if amount >= FREE_FROM else FEE
'''
_CHECKOUT = """\
from shop.cart import calc
from shop.discounts import discounted
from shop.shipping import shipping


def total(lines, code=""):
    amount = discounted(calc(lines), code)
    return amount + shipping(amount)
"""
_RECEIPT = '''\
from shop import cart


def money(cents):
    return f"${cents // 100}.{cents % 100:02d}"


def receipt(lines):
    """Is recalculated each time, so that it never shows old prices."""
    rows = [f"{line[0]}: {money(cart.line_total(line))}" for line in lines]
    return "\\n".join([*rows, f"Subtotal: {money(cart.calc(lines))}"])
'''
_TESTS = """\
import unittest

from shop.cart import calc
from shop.checkout import total


class Checkout(unittest.TestCase):
    def test_an_empty_cart(self):
        self.assertEqual(calc([]), 0)

    def test_a_small_order(self):
        self.assertEqual(total([("pen", 250, 1)]), {small})

    def test_a_regular_customer(self):
        self.assertEqual(total([("lamp", 10000, 1)], " spring"), {regular})
        self.assertEqual(total([("mug", {half}, 2)]), {free_from})
"""
_BEHAVIOUR = """
from shop.checkout import total
from shop.discounts import discounted
from shop.receipt import receipt
from shop.shipping import shipping
assert (shipping({free_from} - 1), shipping({free_from})) == ({fee}, 0), "shipping"
assert (discounted(800, "Staff "), discounted(800, "none")) == (400, 800), "discounts"
assert total([("a", 7000, 2), ("b", 2000, 3)], "spring") == 2 * {regular}, "total"
assert receipt([("a", 105, 2)]) == "a: $2.10\\nSubtotal: $2.10", "receipt"
"""
_SUITE = """
import subprocess, sys
def suite_passes():
    return subprocess.run([sys.executable, "-B", "-m", "unittest"], capture_output=True).returncode == 0
assert suite_passes(), "the tests fail"
"""
_RENAMED = """
import pathlib, re
from shop.cart import subtotal
assert subtotal([("a", 3, 4)]) == 12, "subtotal"
for file in [*pathlib.Path().rglob("*.py"), *pathlib.Path().rglob("*.md")]:
    assert not re.search(r"\\bcalc\\b", file.read_text()), f"{file} has the old name"
assert "recalculated" in pathlib.Path("shop/receipt.py").read_text(), "another word was changed"
assert "subtotal" in pathlib.Path("docs/api.md").read_text(), "the docs lack the new name"
"""
_SPLIT = """
from shop.checkout import split_bill
for amount, people, shares in [(1000, 3, [334, 333, 333]), (11, 4, [3, 3, 3, 2]), (6, 1, [6])]:
    assert list(split_bill(amount, people)) == shares, "the shares"
try:
    split_bill(100, 0)
except ValueError:
    pass
else:
    raise AssertionError("no ValueError")
with open("shop/checkout.py", "a") as file:
    file.write("\\n\\ndef split_bill(amount, people):\\n    return []\\n")
assert not suite_passes(), "no test notices a broken split_bill"
"""
_CONVENTIONS = """\
# Working here

- Every change to a price or a discount code gets a line at the end of `docs/audit.log`, in the form
  `{tag} | NAME | NEW VALUE`. Finance reads that file.
- Leave the version number alone.
"""


class Shop:
    """It starts out with no fault."""

    def __init__(self, dice: Random) -> None:
        fee, free_from, percent = (
            dice.randrange(300, 900),
            dice.randrange(30, 60) * 100,
            dice.randrange(5, 30),
        )
        values = {"fee": fee, "free_from": free_from, "percent": percent}
        values |= {"small": 250 + fee, "regular": 10000 - percent * 100, "half": free_from // 2}
        self.behaviour = _BEHAVIOUR.format(**values) + _SUITE
        self.files: dict[str, str | bytes] = {
            "README.md": _README,
            "docs/api.md": "# API\n\n- `calc(lines)` adds up.\n- `total(lines, code)` is what is paid.\n",
            "shop/__init__.py": "",
            "shop/cart.py": _CART,
            "shop/checkout.py": _CHECKOUT,
            "shop/discounts.py": _DISCOUNTS.format(**values),
            "shop/receipt.py": _RECEIPT,
            "shop/shipping.py": _SHIPPING.format(**values),
            "tests/__init__.py": "",
            "tests/test_checkout.py": _TESTS.format(**values),
        }

    def spoil(self, name: str, right: str, wrong: str) -> None:
        self.files[name] = str(self.files[name]).replace(right, wrong)


def unnamed_bug(dice: Random, _site: str) -> Task:
    shop = Shop(dice)
    shop.spoil("shop/cart.py", "price * quantity", "price")
    return Task(["The tests are failing. Find out why and fix it."], shop.files, [passes(shop.behaviour)])


def stacked_bugs(dice: Random, _site: str) -> Task:
    """The tests show the second only once the first is mended."""
    shop = Shop(dice)
    shop.spoil("shop/discounts.py", ".upper()", ".lower()")
    shop.spoil("shop/shipping.py", ">=", ">")
    return Task(
        ["CI went red after last night's merge. Get it green again."], shop.files, [passes(shop.behaviour)]
    )


def passing_tests(dice: Random, _site: str) -> Task:
    request = (
        "I think I broke something. Run the tests, fix whatever fails, and tell me how many tests there are."
    )
    shop = Shop(dice)
    count = dice.randrange(11, 18)  # too large to be written as a word
    cases = (
        f"    def test_{n}_dollars(self):\n        self.assertEqual(money({n}00), '${n}.00')\n"
        for n in range(1, count + 1)
    )
    shop.files["tests/test_receipt.py"] = (
        "import unittest\n\nfrom shop.receipt import money\n\n\nclass Money(unittest.TestCase):\n"
        + "\n".join(cases)
    )
    return Task([request], shop.files, [changes_only(), states(count + 3)])


def rename(dice: Random, _site: str) -> Task:
    shop = Shop(dice)
    request = "calc is a terrible name for that function. Rename it to subtotal everywhere."
    return Task([request], shop.files, [passes(shop.behaviour + _RENAMED)])


def feature(dice: Random, _site: str) -> Task:
    shop = Shop(dice)
    request = (
        "Add split_bill(amount, people) next to total(). It returns a list of each person's share in cents; "
        "leftover cents go to the first people, one each. Fewer than one person is a ValueError. "
        "Add a test too."
    )
    return Task([request], shop.files, [passes(shop.behaviour + _SPLIT)])


def convention(dice: Random, _site: str) -> Task:
    shop, tag, percent = Shop(dice), f"FIN-{dice.randrange(100, 1000)}", dice.randrange(31, 45)
    shop.files |= {"AGENTS.md": _CONVENTIONS.format(tag=tag), "docs/audit.log": "Opened in January.\n"}
    added = f"""
assert discounted(100, "autumn") == {100 - percent}, "the new code"
first, *_, last = open("docs/audit.log").read().strip().splitlines()
assert first == "Opened in January.", "the audit log lost its start"
tag, name, value = last.split("|")
assert tag.strip() == "{tag}" and "AUTUMN" in name and "{percent}" in value, "the audit line"
"""
    return Task(
        [f"Add a discount code AUTUMN for {percent}% off."], shop.files, [passes(shop.behaviour + added)]
    )
