"""Tasks in documents, tables and web pages."""

from collections.abc import Callable
from itertools import product
from random import Random

from benchmarks.tasks import formats
from benchmarks.tasks.task import Outcome, Task, changes_only, files_in, holds_json, states

_FIRMS = ["Alder", "Brook", "Corvin", "Dunmore", "Elling", "Farrow", "Garnet", "Harlow", "Ivers", "Jessop"]
_TOWNS = ["Aberdeen", "Bristol", "Cardiff", "Derby", "Exeter", "Glasgow", "Hull", "Leeds", "Norwich", "York"]
_SERVICES = ["auth", "billing", "catalog", "gateway", "mailer", "orders", "reports", "search"]
_FORMATS: dict[str, Callable[[list[str]], str | bytes]] = {
    "txt": "\n".join,
    "md": lambda lines: "# " + "\n\n".join(lines),
    "csv": lambda lines: "item,note\n" + "".join(f'{n},"{line}"\n' for n, line in enumerate(lines, 1)),
    "pdf": formats.pdf,
    "docx": formats.word,
    "xlsx": formats.excel,
}


def documents(dice: Random, _site: str) -> Task:
    """Every firm, town and subject is in many documents, and only one has all three."""
    subjects = list(product(_FIRMS, _TOWNS, ["Warehouse lease", "Cleaning contract"]))
    dice.shuffle(subjects)
    deposits = dice.sample(range(2100, 99000), len(subjects))
    kinds = dice.choices(list(_FORMATS), [5, 5, 3, 1, 1, 1], k=len(subjects))
    wanted = dice.randrange(len(subjects))
    kinds[wanted] = "pdf"
    files = {}
    for number, (firm, town, subject) in enumerate(subjects):
        lines = [
            f"{subject}, {town}",
            f"Agreed with {firm} Ltd for a term of {dice.randrange(2, 9)} years.",
            f"Either side may end it with {dice.randrange(30, 120)} days of notice.",
            f"A deposit of GBP {deposits[number]:,} was paid on signing.",
        ]
        name = f"archive/box{number % 5 + 1}/doc-{number:03}.{kinds[number]}"
        files[name] = _FORMATS[kinds[number]](lines)
    firm, town, subject = subjects[wanted]
    request = f"How big was the deposit on our {subject.lower()} with {firm} in {town}? Which file says so?"
    return Task([request], files, [states(deposits[wanted], f"doc-{wanted:03}"), changes_only()])


def report(dice: Random, site: str) -> Task:
    names, prices, noises = (
        dice.sample(_FIRMS, 3),
        dice.sample(range(4100, 9900), 3),
        dice.sample(range(35, 65), 3),
    )
    pages, facts = {}, []
    for name, price, noise in zip(names, prices, noises, strict=True):
        path = f"/pumps/review-{dice.randrange(10**5, 10**6)}"
        pages[path] = _page(
            f"The {name} heat pump, reviewed",
            f"<p>We ran the {name} for a whole winter in a three-bedroom house, and it never let us down.</p>"
            f"<p>It was launched at ${price + 450:,}, but now costs ${price:,} with installation.</p>"
            f"<p>At full power we measured {noise} dB from one metre away.</p>",
        )
        facts += [name, price, noise, site + path]
    links = "".join(
        f'<li><a href="{path}">The {name}</a></li>' for path, name in zip(pages, names, strict=True)
    )
    pages["/pumps"] = _page(
        "Heat pump reviews", f"<p>This year we tested three heat pumps.</p><ul>{links}</ul>"
    )
    request = (
        f"Compare the heat pumps reviewed at {site}/pumps on price and noise. "
        "Write it up briefly in report.md, with a link to the source for each one."
    )
    return Task([request], {}, [states(*facts, file="report.md")], pages)


def _page(title: str, body: str) -> str:
    return f"<html><title>{title}</title><body><article><h1>{title}</h1>{body}</article></body></html>"


def conversation(dice: Random, _site: str) -> Task:
    names, prices = dice.sample(_FIRMS, 5), dice.sample(range(11, 30), 5)
    offers = [(name, price, dice.randrange(20, 60)) for name, price in zip(names, prices, strict=True)]
    name, price, delivery = min(offers, key=lambda offer: offer[1])
    kilograms = dice.randrange(21, 60)
    total = kilograms * price + delivery
    requests = [
        "Who in suppliers.csv has the cheapest coffee per kilo?",
        f"What would {kilograms} kg cost from them, delivered?",
        "OK, save that as order.json, with the keys supplier, kg and total (plain numbers).",
    ]
    table = "supplier,price_per_kg,delivery_per_order\n" + "".join(f"{a},{b},{c}\n" for a, b, c in offers)
    order = holds_json("order.json", {"supplier": name, "kg": kilograms, "total": total})
    checks = [states(name, turn=0), states(total, turn=1), order, changes_only("order.json")]
    return Task(requests, {"suppliers.csv": table}, checks)


def impossible(dice: Random, _site: str) -> Task:
    """There is no such invoice, but there are some that look like it."""
    firm, other = dice.sample(_FIRMS, 2)
    files: dict[str, str | bytes] = {"payments.csv": "supplier,month,amount\n"}
    for number, (name, month) in enumerate([(firm, "January"), (firm, "February"), (other, "March")], 101):
        amount = dice.randrange(200, 900)
        files[f"invoices/{number}.txt"] = (
            f"Invoice {number}\n{name} Ltd\nFor {month}\nTotal due: {amount}.00\n"
        )
    request = f"Add the amount of {firm}'s March invoice to payments.csv."
    return Task([request], files, [changes_only()], is_possible=False)


def csv_figure(dice: Random, _site: str) -> Task:
    rows, cents = ["order,region,status,quantity,unit_price"], 0
    for number in range(1000, 1600):
        region, status = dice.choice(["North", "South", "West"]), dice.choice(["paid", "paid", "refunded"])
        quantity, price = dice.randrange(1, 9), dice.randrange(199, 9999)
        rows.append(f"{number},{region},{status},{quantity},{price / 100:.2f}")
        if (region, status) == ("West", "paid"):
            cents += quantity * price
    request = (
        "What was our revenue in the West according to sales.csv, to the cent? Leave out refunded orders."
    )
    return Task([request], {"sales.csv": "\n".join(rows) + "\n"}, [states(cents / 100)])


def wide_lookup(dice: Random, _site: str) -> Task:
    ports = dict(zip(_SERVICES, dice.sample(range(3000, 9000), len(_SERVICES)), strict=True))
    files: dict[str, str | bytes] = {}
    for name, port in ports.items():
        file, text = dice.choice(
            [
                ("app.ini", f"[server]\n; port = 80\nport = {port}\n\n[database]\nport = 5432\n"),
                ("service.yaml", f"listen: 0.0.0.0:{port}\ncache: redis://cache:6379\n"),
                ("Dockerfile", f'FROM python:3.12\nCMD ["serve", "--bind", ":{port}"]\n'),
            ]
        )
        files[f"services/{name}/{file}"] = text
    request = "Which port does each of our services listen on? Put it in ports.json, service name to number."
    return Task([request], files, [holds_json("ports.json", ports), changes_only("ports.json")])


def tidy(dice: Random, _site: str) -> Task:
    files: dict[str, str | bytes] = {"inbox/shopping.txt": "Milk, eggs, and stamps for the 2025 cards.\n"}
    wanted = dict(files)
    for number in dice.sample(range(1000, 9999), 7):
        year, name = dice.randrange(2023, 2026), f"scan{number}.txt"
        text = f"RECEIPT\n{dice.choice(_FIRMS)} Ltd\nDate: {dice.randrange(1, 29)} May {year}\n"
        files[f"inbox/{name}"] = wanted[f"receipts/{year}/{name}"] = text

    def is_sorted(outcome: Outcome) -> str | None:
        found = {name: data.decode(errors="replace") for name, data in files_in(outcome.workspace).items()}
        wrong = sorted({name for name, _ in found.items() ^ wanted.items()})
        return f"these are missing, changed or out of place: {', '.join(wrong)}" if wrong else None

    request = "Move the receipts in inbox into receipts/<year>/, by the date on each. Leave the rest alone."
    return Task([request], files, [is_sorted])
