"""Train a PyTorch network on handwritten digits, fed from record files.

python train.py FOLDER [--on ray]

Run it again with more --epochs, and it goes on from its checkpoint.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits

from coterie import Dataset, RecordWriter, paramserv

HELD_OUT = 300


def write_records(path: Path) -> None:
    pixels, digits = load_digits(return_X_y=True)
    with RecordWriter(path, shards=4, overwrite=True) as writer:
        writer.write_columns({"pixels": (pixels / 16).astype(np.float32), "digit": digits})


def main(folder: Path, on: str, epochs: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_records(folder / "digits.mindrecord")
    rows = Dataset.from_records(folder / "digits.mindrecord0")
    held_out = rows.take(HELD_OUT).batch(HELD_OUT)[0]
    pixels, digits = torch.tensor(held_out["pixels"]), torch.tensor(held_out["digit"])

    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10))
    loss = torch.nn.CrossEntropyLoss()

    def validate(net: torch.nn.Module) -> dict:
        scores = net(pixels)
        return {
            "loss": loss(scores, digits),
            "accuracy": (scores.argmax(1) == digits).float().mean(),
        }

    result = paramserv.train_torch(
        net,
        loss,
        torch.optim.Adam(net.parameters(), lr=0.01),
        rows.skip(HELD_OUT).shuffle(seed=0),
        inputs="pixels",
        target="digit",
        validate=validate,
        batch_size=32,
        epochs=epochs,
        patience=3,
        checkpoint=folder / "checkpoint.safetensors",
        resume=True,
        on=on,
    )
    for epoch in result.history:
        print(f"epoch {epoch.epoch}: loss {epoch.metrics['loss']:.3f}")
    print(f"held-out accuracy {validate(net)['accuracy']:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--on", choices=["local", "ray"], default="local")
    parser.add_argument("--epochs", type=int, default=10)
    main(**vars(parser.parse_args()))
