"""The values that a request spells out."""

import re

_CLOSERS = r"\s\"'<>`\u3000-\u303f\uff00-\uffef“”"
URL = re.compile(rf"[a-z]+://[^{_CLOSERS}]*[^{_CLOSERS}.,;:!?)]")
FILE = re.compile(
    r"(?<![\w./~-])(?:[\w./~-]{0,200}\.[A-Za-z][A-Za-z0-9]{0,7}(?![A-Za-z0-9])|[\w.~-]*/[\w./-]*\w)"
)
_QUOTED = re.compile(r"\"([^\"\n]+)\"|(?<!\w)'([^'\n]+)'|`([^`\n]+)`|“([^”\n]+)”")
_UNSPACED = re.compile(r"[\u2e80-\ud7ff]+(?=[A-Za-z0-9])")
_BREAK = re.compile(r"(?:[,;.?!](?=\s)|[，；。？！]|\s(?=(?:and|then)\s))\s*(?:and\s+)?(?:then\s+)?")
_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve"
_STEM = 3


def addresses(text: str) -> list[str]:
    return list(dict.fromkeys(URL.findall(text)))


def files(text: str) -> list[str]:
    """Chinese puts no space before a name, so there a name may also start where the script changes."""
    text = URL.sub(" ", text)
    quoted = ("".join(each) for each in _QUOTED.findall(text))
    found = [*FILE.findall(text), *FILE.findall(_UNSPACED.sub(" ", text))]
    return list(dict.fromkeys([*found, *(each for each in quoted if FILE.search(each))]))


def clauses(text: str) -> list[str]:
    return [part.strip() for part in _BREAK.split(text) if part.strip()]


def tasks(text: str) -> list[str]:
    """Each clause, and the rest of the text from each clause on unless that names a file or an address."""
    rests = [text, *(text[match.end() :] for match in _BREAK.finditer(text))]
    plain = [rest.strip() for rest in rests if not URL.search(rest) and not FILE.search(rest)]
    return list(dict.fromkeys(filter(None, [*clauses(text), *plain])))


def mentions(text: str, value: object) -> bool:
    """Whether a value may come from the text. Scale is ignored, since 4% is 0.04."""
    text = text.lower()
    if isinstance(value, bool) or value is None:
        return True
    if isinstance(value, int | float):
        spelt = (str(number) for number, word in enumerate(_NUMBERS.split()) if word in text)
        return _digits(str(value)) in map(
            _digits, [*re.findall(r"[0-9]+(?:,[0-9]{3}|\.[0-9]+)*", text), *spelt]
        )
    if isinstance(value, str):
        return any(word[:_STEM] in text for word in re.findall(r"[^\W_]+", value.lower()))
    items = list(value.values() if isinstance(value, dict) else value if isinstance(value, list) else [])
    return bool(items) and all(mentions(text, item) for item in items)


def _digits(number: str) -> str:
    return re.sub("[^0-9]", "", number).strip("0")
