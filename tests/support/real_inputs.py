"""Inputs such as the real models see in use: English sentences, as tokens and as images."""

import re
from pydoc_data.topics import topics

import numpy as np

from tests.support.real_models import MINILM, from_hub


def sentences(count, seed=0):
    """From the language reference that comes with Python."""
    text = " ".join(" ".join(topics.values()).split())
    found = sorted(set(re.findall(r"(?<=\. )[A-Z][a-z]+ [A-Za-z ,()-]{25,200}\.", text)))
    return np.random.default_rng(seed).choice(found, count, replace=False).tolist()


def minilm_feeds(texts, folder):
    from tokenizers import Tokenizer

    from_hub(MINILM, "tokenizer.json")(path := folder / "tokenizer.json")
    tokenizer = Tokenizer.from_file(str(path)).compile()
    for text in texts:
        encoded = tokenizer.encode(text)
        ids = np.array([encoded.ids[: sum(encoded.attention_mask)]], np.int64)
        yield {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}


def text_line_feeds(texts):
    """For the OCR classifier: dark text on light paper. Every second line is upside down."""
    from PIL import Image, ImageDraw

    random = np.random.default_rng(0)
    for number, text in enumerate(texts):
        paper, ink = (tuple(random.integers(low, low + 80, 3).tolist()) for low in (170, 0))
        image = Image.new("RGB", (192, 48), paper)
        size = int(random.integers(24, 38))
        ImageDraw.Draw(image).text((2, 24), text, ink, anchor="lm", font_size=size)
        pixels = np.asarray(image.rotate(180 * (number % 2)), np.float32) / 127.5 - 1
        yield {"x": pixels.transpose(2, 0, 1)[None]}


def as_goldens(feeds, folder):
    """A folder with one case per feed."""
    folder.mkdir()
    for number, feed in enumerate(feeds):
        np.savez(folder / f"case_{number}.npz", **feed)
    return folder
