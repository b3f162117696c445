"""Export DistilBERT SST-2 with its tokenizer, and save the original's logits for some sentences.

The peers' interpreter runs this: python export_distilbert.py FOLDER SITE_PACKAGES_WITH_TORCH
"""

import sys
from pathlib import Path

import numpy as np

REPOSITORY = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SENTENCES = ["A warm, funny and moving film.", "Two hours that I will never get back."]


def export(folder):
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(REPOSITORY)
    model = AutoModelForSequenceClassification.from_pretrained(
        REPOSITORY, attn_implementation="eager"
    ).eval()
    tokenizer.save_pretrained(folder / "export")
    model.config.save_pretrained(folder / "export")
    encoded = tokenizer(SENTENCES, padding=True, return_tensors="pt")
    feed = {name: encoded[name] for name in ("input_ids", "attention_mask")}
    torch.onnx.export(
        model,
        tuple(feed.values()),
        folder / "export/model.onnx",
        input_names=list(feed),
        output_names=["logits"],
        dynamic_axes={"logits": {0: "batch"}} | {name: {0: "batch", 1: "tokens"} for name in feed},
        opset_version=17,
        dynamo=False,
    )
    np.savez(folder / "inputs.npz", **{name: value.numpy() for name, value in feed.items()})
    np.save(folder / "logits.npy", model(**feed).logits.detach().numpy())


if __name__ == "__main__":
    sys.path.append(sys.argv[2])  # last, so that the peers' own packages win
    export(Path(sys.argv[1]))
