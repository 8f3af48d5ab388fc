"""The secrets that this process knows: what counts as one, and which of them its children must not get."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, quote_plus, unquote, unquote_plus

_SECRET_NAME = re.compile(
    r"(?:^|[_-])(?:(?:API)?(?:KEY|TOKEN)|PASS|AUTH|AUTHORIZATION|PAT|PW|CREDENTIALS?|SALT|COOKIE)$"
    r"|[_-]PWD$|(?:SECRET|PASSWORD|PASSWD|PASSPHRASE)$|(?:^|[_-])(?:SECRET|PASSWORD|WEBHOOK|API_KEY)[_-]",
    re.IGNORECASE,
)
_ANY_KEY = re.compile(r"(?<!API)(?<!ACCESS)(?<!SECRET)(?<!PRIVATE)_KEY$")  # as of a cache or a bucket
_RANDOM = re.compile(r"[A-Za-z0-9+]{16,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|-----BEGIN")
_WORD = re.compile(r"[A-Z]?[a-z_-]+|[A-Z_-]+|[0-9.]+")
_QUERY_PAIR = re.compile(r"[?&]([^=&?#]+)=([^&#\s]+)")
_QUERY_KEYS = ("code", "sig", "signature")  # as Azure and signed addresses name them
_SWITCHES = ("", "0", "1", "true", "false", "yes", "no", "on", "off", "none")
_OURS = ("SWITCHBOARD_", "DORA_")
_SALT = os.urandom(16)


class Spelling(NamedTuple):
    """One way in which a secret may stand in a text."""

    secret: str
    label: str  # names it in its marker
    lead: str  # the start of the spelling that stays visible
    in_json: str


spellings: dict[str, Spelling] = {}
_labels: dict[str, str] = {}  # by secret
_configured: set[str] = set()  # the configuration gives these again, so they are never stored
_withheld: set[str] = set()  # from children


@lru_cache(maxsize=1024)  # every step brings its caller's variables
def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def looks_random(value: str) -> bool:
    """Whether a value holds a stretch that no person would have chosen as a word."""
    return any(not _WORD.fullmatch(stretch) for stretch in _RANDOM.findall(value))


def secrets_in_query(url: str) -> dict[str, str]:
    """The values in a URL's query that may be keys, as written, each with its name."""
    return {
        value: name
        for name, value in _QUERY_PAIR.findall(url)
        if is_secret_name(name) or name.lower() in _QUERY_KEYS or looks_random(value)
    }


def distinct_label(name: str, secret: str) -> str:
    """Tells secrets of one name apart, and gives no way to test a guess at them."""
    tag = hashlib.blake2s(secret.encode(errors="replace"), key=_SALT, digest_size=2).hexdigest()
    return f"{name}#{tag}"


def hide(secret: str, name: str) -> None:
    """Keeps a value out of what people and models are shown."""
    if secret.lower() in _SWITCHES:
        return
    name = re.sub(r"[^\w.-]", "_", name.partition("#")[0], flags=re.ASCII)
    if secret not in _labels:
        _labels[secret] = distinct_label(name, secret) if name in _labels.values() else name
    if _is_distinctive(secret):
        escaped = (json.dumps(secret)[1:-1], _in_json(secret))
        forms = [("", text) for text in (secret, quote(secret, safe="", errors="replace"), *escaped)]
    else:  # "postgres" or "not-needed" is also an ordinary word, and a secret only after its name
        forms = [(f"{name}{sign}", secret) for sign in ("=", '="', "='", ": ", ' = "')]
    for lead, text in forms:
        spellings[lead + text] = Spelling(secret, _labels[secret], lead, _in_json(lead + text))


def keep_secret(secret: str, name: str) -> None:
    """Hides a key that was given to Switchboard itself, and keeps it from children too."""
    hide(secret, name)
    _configured.add(secret)
    if len(secret) >= 16 or (len(secret) >= 8 and not secret.isalpha()):  # a word may be the user's name
        _withheld.add(secret)


def keep_query_secrets(url: str) -> None:
    """A server may repeat one as it was written, as it was sent, or decoded."""
    for value, name in secrets_in_query(url).items():
        decoded = unquote_plus(value)
        for spelling in dict.fromkeys((value, unquote(value), decoded, quote_plus(decoded))):
            keep_secret(spelling, name)


def hide_variables(environment: Mapping[str, str]) -> None:
    """A command may need the user's own GITHUB_TOKEN, but no record does."""
    for name, value in environment.items():
        if not is_secret_name(name):
            continue
        is_plain_key = _ANY_KEY.search(name) and not looks_random(value)
        if not is_plain_key and not names_file(value):
            hide(value, name)


def names_file(value: str) -> bool:
    """SSH_KEY and the like hold the path of a secret, which is none itself."""
    return ("/" in value or "." in value) and os.path.exists(value)


def configured_texts() -> set[str]:
    """Every text that stands for a key of the configuration."""
    known = list(spellings.items())
    return {text.removeprefix(each.lead) for text, each in known if each.secret in _configured}


def secrets_in(row: str) -> dict[str, str]:
    """The known secrets in a row of JSON, by label, so that its receiver can hide them too."""
    if not spellings:
        return {}
    return {each.label: each.secret for each in list(spellings.values()) if each.in_json in row}


def learn(secrets: Mapping[str, str] | None) -> None:
    for label, secret in (secrets or {}).items():
        hide(secret, label)


def without_ours(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if not name.startswith(_OURS)}


def own_environment() -> dict[str, str]:
    """The environment of whoever started this dataflow."""
    path = os.environ.get("SWITCHBOARD_CALLER_PATH") or os.environ.get("PATH", os.defpath)
    return without_ours(os.environ) | {"PATH": path}


def child_environment(environment: Mapping[str, str] | None = None) -> dict[str, str]:
    """An environment, by default the dataflow's, without model keys and configured secrets."""
    variables = own_environment() if environment is None else environment
    return {
        name: value
        for name, value in variables.items()
        if value not in _withheld and not name.endswith("_API_KEY")
    }


def _is_distinctive(secret: str) -> bool:
    return len(secret) >= (12 if _WORD.fullmatch(secret) and not secret.startswith("sk-") else 6)


def _in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
