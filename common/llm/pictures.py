"""Shows a model the pictures that its messages name, in a size that its server and its context take.

A message names a picture by its reference, anywhere in its text. It then gains the key `pictures`.
"""

import math
import re
from dataclasses import dataclass, field
from functools import lru_cache
from io import BytesIO
from typing import Any, NamedTuple

from switchboard.common.errors import InputError
from switchboard.common.files.kinds import WEB_PICTURES
from switchboard.common.llm.exchange import Message
from switchboard.common.llm.tokens import count_tokens
from switchboard.common.secrets.markers import map_texts
from switchboard.common.text import as_text
from switchboard.common.values.files import File
from switchboard.common.values.references import HASH, Reference, is_picture, references_in

_MOST = 20  # in one request; above that, providers take only smaller ones
_SIDES = (1568, 1024, 768, 512, 384)  # in pixels. Providers shrink anything longer than the first.
_BYTES = 1_000_000  # so that all together fit in the 20 MB of a request
_PIXELS_PER_TOKEN = 750
_LEAST_TOKENS = 260  # some models spend this on the smallest picture
_DECODED_PIXELS = 64_000_000
_FILE_BYTES = 100_000_000
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")
_ORIENTATION = 0x0112
_SIGHT = r"\b(?:images?|image_url|vision|multi-?modal)\b"
_LACK = r"support|unknown variant|not a multi|missing data"
_BLINDNESS = re.compile(
    rf"{_SIGHT}.{{0,80}}(?:{_LACK})|(?:{_LACK}).{{0,80}}(?:{_SIGHT}|modal)", re.IGNORECASE
)
_DATA_URI = re.compile(r"(data:[\w/+.-]+;base64,)[\w+/=-]{200,}")


@dataclass(frozen=True)
class Picture:
    name: str
    media_type: str
    data: bytes = field(repr=False)
    tokens: int


class Shown(NamedTuple):
    messages: list[Message]
    unseen: dict[str, str]  # why, by name

    @property
    def has_pictures(self) -> bool:
        return any("pictures" in message for message in self.messages)


def named_in(messages: list[Message]) -> list[tuple[int, Reference]]:
    """Each picture once, with the first message that names it, so that servers can cache the start."""
    first: dict[str, tuple[int, Reference]] = {}
    for index, message in enumerate(messages):
        if message["role"] in ("user", "tool"):
            for reference in filter(is_picture, references_in(message.get("content"))):
                first.setdefault(reference[HASH], (index, reference))
    return list(first.values())


def show(messages: list[Message], context: int, obstacle: str = "") -> Shown:
    """`obstacle` says why none can be shown. The model is told of each that it does not get. This blocks."""
    shown, named = Shown([dict(message) for message in messages], {}), named_in(messages)
    if not named:
        return shown
    written = sum(count_tokens(as_text(message.get("content"))) for message in messages)
    # A caller keeps part of the context free for the reply, and pictures may always use some of that.
    room = max(context - written - context // 8, min(context // 8, 4000))
    count = min(len(named), _MOST, room // _LEAST_TOKENS)
    side = next((side for side in _SIDES if _tokens(side, side) * count <= room), _SIDES[-1])
    for position, (index, reference) in enumerate(named):
        message = shown.messages[index]
        try:
            file = File.of(reference)
        except InputError:  # any text can look like a reference
            _tell(message, reference["name"], "there is no such file")
            continue
        try:
            if obstacle or position < len(named) - count:
                raise InputError(obstacle or f"there was room for only the last {count}")
            message.setdefault("pictures", []).append(_prepared(file, side))
        except InputError as error:
            shown.unseen[file.name] = str(error)
            _tell(message, file.name, str(error))
    return shown


def left_out(files: list[Reference], messages: list[Message]) -> dict[str, str]:
    """The pictures among these files that no message names, each with why it is unseen."""
    named = {reference[HASH] for _, reference in named_in(messages)}
    missing = (each for each in files if is_picture(each) and each[HASH] not in named)
    return {each["name"]: "the prompt had no room to name so many files" for each in missing}


def says_blind(error: Exception) -> bool:
    """Whether a server's refusal says that its model takes no pictures."""
    return bool(_BLINDNESS.search(str(error)))


def in_words(unseen: dict[str, str]) -> str:
    names: dict[str, list[str]] = {}
    for name, why in unseen.items():
        names.setdefault(why, []).append(name)
    return " ".join(f"The model has not seen {', '.join(each)}: {why}." for why, each in names.items())


def logged(message: Message) -> Message:
    """A message without its pictures' bytes, also those that its caller put in as data: addresses."""
    kept = {key: value for key, value in message.items() if key != "state"}
    if isinstance(kept.get("content"), list):
        kept["content"] = map_texts(kept["content"], lambda text: _DATA_URI.sub(r"\1…", text))
    if "pictures" in kept:
        kept["pictures"] = [
            {"name": each.name, "type": each.media_type, "size": len(each.data), "tokens": each.tokens}
            for each in kept["pictures"]
        ]
    return kept


def tokens_in(message: Message) -> int:
    """An estimate for a message's content and pictures."""
    text = as_text(message.get("content"))
    if isinstance(message.get("content"), list):
        text, inline = _DATA_URI.subn("", text)
        return count_tokens(text) + inline * _tokens(1024, 1024)
    return count_tokens(text) + sum(each.tokens for each in message.get("pictures", ()))


def _tell(message: Message, name: str, why: str) -> None:
    note = f"[The picture {name} is not shown to you: {why}. Do not guess at it. If it matters, say so.]"
    content = message["content"]
    message["content"] = (
        [*content, {"type": "text", "text": note}] if isinstance(content, list) else f"{content}\n\n{note}"
    )


def _tokens(width: int, height: int) -> int:
    return max(_LEAST_TOKENS, math.ceil(width * height / _PIXELS_PER_TOKEN))


@lru_cache(maxsize=_MOST)  # every turn of a conversation shows them again
def _prepared(file: File, side: int) -> Picture:
    from PIL import Image

    is_portable = file.media_type in WEB_PICTURES and file.size <= _BYTES
    try:
        if file.size > _FILE_BYTES:
            raise ValueError
        data = file.read_bytes()
        with Image.open(BytesIO(data), formats=_FORMATS) as image:
            is_plain = image.getexif().get(_ORIENTATION, 1) == 1 and not getattr(image, "is_animated", False)
            if is_portable and is_plain and max(image.size) <= side:
                return Picture(file.name, file.media_type, data, _tokens(*image.size))
            return _redrawn(file.name, image, side)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise InputError("it is damaged, too large, or of a kind that must be saved as PNG or JPEG") from None


def _redrawn(name: str, image: Any, side: int) -> Picture:
    from PIL import Image, ImageOps

    is_photo = image.format in ("JPEG", "MPO")
    image.draft("RGB", (side, side))  # a JPEG is decoded at a fraction of its size
    if image.width * image.height > _DECODED_PIXELS:
        raise ValueError
    if image.mode.startswith("I"):  # 16 bits, which `convert` would clip to white
        image = image.convert("I").point(lambda level: level / 256)
    image = ImageOps.exif_transpose(image).convert("RGBA")
    image.thumbnail((side, side))
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    for kind, options in [("PNG", {}), ("JPEG", {"quality": 85}), ("JPEG", {"quality": 40})][is_photo:]:
        flat.save(data := BytesIO(), kind, **options)
        if data.tell() <= _BYTES:
            break
    return Picture(name, f"image/{kind.lower()}", data.getvalue(), _tokens(*flat.size))
