"""`script.py DEVICE CHECKPOINT` takes two steps of training, and waits for a stop between them."""

import signal
import sys
from pathlib import Path

import numpy as np
import torch

device, saved = sys.argv[1], Path(sys.argv[2], "weights.pt")
if device == "npu":
    import simulated_device  # noqa: F401

resumed = saved.exists()
weights = torch.load(saved, device) if resumed else torch.zeros(4, device=device)
weights += 1
np.save("weights.npy", weights.cpu().numpy())
with Path("devices.txt").open("a") as file:
    print(weights.device.type, file=file)
if not resumed:
    torch.save(weights, saved)
    saved.with_name("whole").touch()
    signal.pause()
