"""Rows of pictures and sentences, as one web page that needs no other file."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from counterflow.utils.files import write_lines

HEAD = """<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { margin: 2rem; background: #16181d; color: #e8eaee; font: 15px/1.4 system-ui, sans-serif }
h1 { font-size: 1.4rem } h2 { font-size: 1rem; margin-top: 2rem }
section { display: flex; flex-wrap: wrap; gap: 12px }
figure { margin: 0; width: 240px; display: flex; flex-direction: column; background: #22252d; border-radius: 8px }
img { width: 100%; border-radius: 8px 8px 0 0 } p { flex: 1; margin: 14px; font-size: 1.05rem }
figcaption { margin-top: auto; padding: 8px 14px; color: #9aa1ae; font-size: 13px; overflow-wrap: anywhere }
</style>
"""
CAPTIONS = {"role": "{}", "video": "{}", "picture": "{}", "time": "{:.0f} s", "score": "score {:.3g}"}


class Card(NamedTuple):
    """A picture, or the `sentence` among its facts. The other facts are its caption."""

    facts: Mapping[str, object]
    picture: Callable[[], np.ndarray] | None = None

    @property
    def caption(self) -> str:
        facts = {name: Path(str(value)).name if name == "picture" else value for name, value in self.facts.items()}
        return ", ".join(form.format(facts[name]) for name, form in CAPTIONS.items() if name in facts)


def write_page(path: Path, title: str, rows: Sequence[tuple[str, Sequence[Card]]]) -> None:
    parts = [HEAD, f"<title>{escape(title)}</title><h1>{escape(title)}</h1>"]
    parts += [f"<h2>{escape(heading)}</h2><section>{''.join(map(_figure, cards))}</section>" for heading, cards in rows]
    write_lines(path, parts)


def _figure(card: Card) -> str:
    body = f"<p>{escape(str(card.facts.get('sentence')))}</p>"
    if card.picture:
        Image.fromarray(card.picture()).save(file := io.BytesIO(), "JPEG", quality=85)
        body = f'<img alt="" src="data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}">'
    return f"<figure>{body}<figcaption>{escape(card.caption)}</figcaption></figure>"
