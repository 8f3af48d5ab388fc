"""Whether a delivery comes from someone who has a webhook's secret, and which delivery it is."""

import hmac
import re
from collections.abc import Mapping

from standardwebhooks import Webhook, WebhookVerificationError

from switchboard.common.errors import InputError

# The library drops other characters from a key without a word, which could leave one that is easy to guess.
_BASE64_KEY = re.compile(r"(?:whsec_)?[A-Za-z0-9+/][A-Za-z0-9+/_-]+=*")


def verify(secret: str, headers: Mapping[str, str], body: bytes) -> str:
    """The delivery's id, if it has one. `headers` have their names in lower case, and are Latin-1."""
    if "webhook-signature" in headers:
        _verify_standard(secret, headers, body)
        return headers["webhook-id"]  # the only id that is signed
    if "x-hub-signature-256" in headers:
        expected = "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()
        if not hmac.compare_digest(headers["x-hub-signature-256"].encode("latin-1"), expected.encode()):
            raise _refusal("X-Hub-Signature-256 does not match the body and this webhook's secret.")
    else:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        is_secret = hmac.compare_digest(token.strip().encode("latin-1"), secret.strip().encode())
        if scheme.lower() != "bearer" or not is_secret:
            raise _refusal(
                "Sign the body with this webhook's secret, as GitHub or Standard Webhooks do, "
                "or send the secret as `Authorization: Bearer`."
            )
    return headers.get("x-github-delivery") or headers.get("webhook-id") or headers.get("idempotency-key", "")


def _verify_standard(secret: str, headers: Mapping[str, str], body: bytes) -> None:
    try:
        if not _BASE64_KEY.fullmatch(secret):
            raise ValueError
        Webhook(secret).verify(body, dict(headers), json_parse=False)
    except WebhookVerificationError as error:
        raise _refusal(f"webhook-signature is refused: {error}.") from None
    except ValueError:  # said in the library's words, since a stranger must learn nothing of the secret
        raise _refusal("webhook-signature is refused: No matching signature found.") from None


def _refusal(message: str) -> InputError:
    return InputError(message, status=401)
