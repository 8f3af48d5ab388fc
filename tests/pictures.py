"""Small real pictures."""

from io import BytesIO

import PIL.Image


def picture(color="red", size=(8, 8), format="PNG", **options):
    data = BytesIO()
    PIL.Image.new("RGB", size, color).save(data, format, **options)
    return data.getvalue()
