"""Files and pictures in the forms that existing dora nodes use: arrays of bytes, and frames of pixels."""

from contextlib import suppress
from io import BytesIO
from typing import Any, Literal

from switchboard import File, Image, InputError
from switchboard.common.link import Bytes

Form = Literal["bytes", "binary", "rgb8", "bgr8"]

# Pillow's mode and raw layout for each `encoding` of dora's cameras.
_FRAMES = {"rgb8": ("RGB", "RGB"), "bgr8": ("RGB", "BGR"), "mono8": ("L", "L")}


def outgoing(file: File, form: Form) -> Bytes:
    """With the metadata that dora's own nodes give a picture."""
    if form in _FRAMES:
        return _as_frame(file, form)
    about: dict[str, Any] = {"name": file.name, "media_type": file.media_type}
    if file.is_picture:
        about |= {"encoding": file.media_type.removeprefix("image/"), **_size_of(file)}
    return Bytes(file.read_bytes(), about)


def incoming(message: Bytes) -> File:
    about = message.metadata
    name = str(about.get("name", ""))
    if (encoding := about.get("encoding")) not in _FRAMES:
        return File(message.data, name)
    import PIL.Image

    mode, layout = _FRAMES[encoding]
    width, height = about.get("width", 0), about.get("height", 0)
    has_size = all(isinstance(side, int) and side > 0 for side in (width, height))
    if not has_size or width * height * len(mode) != len(message.data):
        raise InputError(
            f"The node sent a {encoding} frame of {len(message.data):,} bytes, "
            f"which does not fit its `width` and `height` of {width} and {height}."
        )
    frame = PIL.Image.frombytes(mode, (width, height), message.data, "raw", layout)
    frame.save(png := BytesIO(), "PNG", compress_level=1)
    return Image(png.getvalue(), "frame.png")


def _size_of(picture: File) -> dict[str, int]:
    import PIL.Image

    with suppress(OSError, PIL.Image.DecompressionBombError):  # the node may still know its format
        image = PIL.Image.open(BytesIO(picture.read_bytes()))
        return {"width": image.width, "height": image.height}
    return {}


def _as_frame(file: File, encoding: str) -> Bytes:
    import PIL.Image
    import PIL.ImageOps

    mode, layout = _FRAMES[encoding]
    try:
        frame = PIL.ImageOps.exif_transpose(PIL.Image.open(BytesIO(file.read_bytes()))).convert(mode)
    except (OSError, PIL.Image.DecompressionBombError):
        raise InputError(
            f"The node takes {encoding} frames, and {file.name} is no readable picture."
        ) from None
    about = {"encoding": encoding, "width": frame.width, "height": frame.height}
    return Bytes(frame.tobytes("raw", layout), about)
