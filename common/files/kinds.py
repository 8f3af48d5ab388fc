"""What kind of file some content is, and a name that is safe to save it under."""

import mimetypes
import re

HEAD_BYTES = 32  # enough to tell a picture by
SHA256 = "[0-9a-f]{64}"
UNKNOWN = "application/octet-stream"
WEB_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")

_PICTURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF.{4}WEBP",
    "image/bmp": rb"BM.{4}\0\0\0\0",
    "image/tiff": rb"II\*\0|MM\0\*",
    "image/avif": rb".{4}ftypavi[fs]",
    "image/heic": rb".{4}ftyp(?:hei[cx]|mif1)",
}
_NAME_BYTES = 200
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def picture_type(head: bytes) -> str:
    """By the first bytes, since a name can lie. Nothing, for any other file."""
    return next((kind for kind, start in _PICTURES.items() if re.match(start, head, re.DOTALL)), "")


def media_type_of(head: bytes, name: str, claimed: str = "") -> str:
    if picture := picture_type(head):
        return picture
    guessed, packing = mimetypes.guess_type(f"_{name}")
    found = claimed or (guessed if guessed and not packing else UNKNOWN)
    return UNKNOWN if found.startswith("image/") and "svg" not in found else found


def plain_name(name: str, media_type: str = "") -> str:
    """Without folders or control characters. A long one keeps its end, which says what it is."""
    last = _UNSAFE.sub("_", re.split(r"[/\\]", name)[-1])
    if not last.strip(". "):
        return f"file{mimetypes.guess_extension(media_type) or ''}"
    return last.encode()[-_NAME_BYTES:].decode(errors="ignore")
