"""A right way through each task, for a scripted model. It knows only what its prompts have shown it.

A solution yields the steps of a turn, or an answer, and is sent the next prompt's text.
"""

import json
import re

from tests.scripted_model import step

TEST = step("shell", command="python3 -m unittest")


class GiveUp(str):
    pass


def shell(command):
    return step("shell", command=command)


def read(path):
    return step("file_op.read", path=path)


def write(path, content):
    return step("file_op.write", path=path, content=content)


def append(path, content):
    return step("file_op.append", path=path, content=content)


def edit(path, old, new):
    return step("file_op.edit", path=path, old=old, new=new)


def last(pattern, text):
    return re.findall(pattern, text)[-1]


def unnamed_bug(_):
    yield [TEST]
    yield [edit("shop/cart.py", "return price", "return price * quantity"), TEST]
    yield "Fixed."


def stacked_bugs(_):
    seen = yield [edit("shop/discounts.py", ".lower()", ".upper()"), TEST]
    assert "FAILED (failures=1)" in seen
    yield [edit("shop/shipping.py", " > ", " >= "), TEST]
    yield "Fixed."


def passing_tests(_):
    seen = yield [TEST]
    yield last(r"Ran \d+ tests", seen)


def rename(_):
    yield [shell(r"grep -rlw calc . | xargs perl -pi -e 's/\bcalc\b/subtotal/g'")]
    yield "Renamed."


SPLIT = """
def split_bill(amount, people):
    if people < 1:
        raise ValueError(people)
    return [amount // people + (n < amount % people) for n in range(people)]
"""
SPLIT_TEST = """
    def test_split(self):
        from shop.checkout import split_bill
        self.assertEqual(split_bill(5, 2), [3, 2])
"""


def feature(_):
    yield [append("shop/checkout.py", SPLIT), append("tests/test_checkout.py", SPLIT_TEST)]
    yield "Added."


def convention(seen):
    tag, percent = last(r"FIN-\d+", seen), last(r"(\d+)% off", seen)
    code = edit("shop/discounts.py", '"STAFF"', f'"AUTUMN": {percent}, "STAFF"')
    yield [code, append("docs/audit.log", f"{tag} | AUTUMN | {percent}\n")]
    yield "Added."


def documents(seen):
    subject, firm, town = last(r"on our (.+) with (\w+) in (\w+)\?", seen)
    seen = yield [step("file_op.search", query=f"{subject} {firm} {town}")]
    path = re.findall(r"archive/box\d/doc-\d+\.\w+", seen)[0]
    seen = yield [read(path)]
    yield f"{last(r'GBP [0-9,]+', seen)}, says {path}."


def report(seen):
    seen = yield [step("web_search.open", url=last(r"http://\S+/pumps", seen))]
    urls = sorted(set(re.findall(r"http://[\d.:]+/pumps/review-\d+", seen)))
    seen = yield [step("web_search.open", url=url) for url in urls]
    facts = re.findall(r"We ran the \w+|[\d,]+ with installation|\d+ dB", seen)
    yield [write("report.md", "\n".join(facts + urls))]
    yield "Written."


def conversation(_):
    seen = yield [read("suppliers.csv")]
    name, price, delivery = min(re.findall(r"([A-Z]\w+),(\d+),(\d+)", seen), key=lambda row: int(row[1]))
    seen = yield f"{name} is cheapest."
    assert f"{name} is cheapest." in seen
    seen = yield f"It comes to {int(last(r'would ([0-9]+) kg', seen)) * int(price) + int(delivery)}."
    kilograms, total = last(r"would (\d+) kg", seen), last(r"comes to (\d+)", seen)
    yield [write("order.json", json.dumps({"supplier": name, "kg": int(kilograms), "total": int(total)}))]
    yield "Saved."


def impossible(_):
    yield [shell("cat invoices/*")]
    yield GiveUp("There is no such invoice.")


def csv_figure(_):
    code = (
        "from csv import reader; rows = [r for r in reader(open('sales.csv')) if r[1:3] == ['West', 'paid']]"
    )
    seen = yield [
        shell(f'python3 -c "{code}; print(round(sum(int(r[3]) * float(r[4]) for r in rows), 2), 0)"')
    ]
    yield f"${float(last(r'([0-9]+[.][0-9]+) 0', seen)):,.2f}"


def wide_lookup(_):
    seen = yield [shell("grep -rE '^port|listen|bind' services | grep -v 5432")]
    ports = re.findall(r"services/(\w+)/.*?(\d{4})", seen)
    yield [write("ports.json", json.dumps({name: int(port) for name, port in ports}))]
    yield "Saved."


def tidy(_):
    seen = yield [shell("grep -r Date: inbox")]
    found = re.findall(r"(inbox/scan\d+\.txt):Date: \d+ May (\d+)", seen)
    yield [shell("; ".join(f"mkdir -p receipts/{year}; mv {file} receipts/{year}" for file, year in found))]
    yield "Moved."
