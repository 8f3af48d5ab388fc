"""The names under which people and their tools keep keys."""

import re

from switchboard.common.paths import STATE

_SPARE = r"(~|\.(bak|backup|old|orig|save|swp))?"  # an editor's or a person's copy
_CERTAIN = [
    r".*\.(env|key|p12|pfx|ppk|kubeconfig)|.*\.tfstate(\.\d+)?|\.env[._-].*",
    r"id_(rsa|dsa|ecdsa|ed25519)(_sk)?|[._]netrc|credentials\.tfrc\.json",
    r"\.(envrc|npmrc|pypirc|condarc|terraformrc|git-credentials|pgpass|my\.cnf|mylogin\.cnf)",
    r"\.(dockercfg|vault-token|s3cfg|boto|dev\.vars|ssh|gnupg|aws|azure|kube)",
    re.escape(STATE),
]
# Certificates, translations, schemas and other programs' settings have these names too.
_LIKELY = [
    r".*\.pem|(config|credentials|secrets)\.toml",
    r"((.*[-_.])?credentials|token|client_secrets?(_.*)?)\.json",
    r".*(service[-_]?account|firebase-adminsdk)[\w-]*\.json",
]
SECRET_NAME = re.compile(rf"(?is)(?!.*\.(example|sample|template|dist)\Z)({'|'.join(_CERTAIN)}){_SPARE}")
LIKELY_NAME = re.compile(rf"(?is)({'|'.join(_LIKELY)}){_SPARE}")


def is_key_file_name(name: str) -> bool:
    return bool(SECRET_NAME.fullmatch(name) or LIKELY_NAME.fullmatch(name))
