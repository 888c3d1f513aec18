"""Figures on their way into a page and, as PNG, into the output folder."""

import base64
import io
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from upath import UPath

from wqscale.core.files import update_bytes

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from PIL.Image import Image


@dataclass
class Gallery:
    output: UPath
    files: list[str] = field(default_factory=list)

    def add(self, stem: str, figure: "Figure") -> str:
        """Write `figures/<stem>.png`, and return the link that embeds it."""
        from wqscale.monitor.figures import to_png

        content = to_png(figure)
        self.files.append(f"figures/{stem}.png")
        update_bytes(self.output / self.files[-1], content)
        return data_link(content)


def encoded(image: "Image", kind: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def data_link(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
