"""Writes a small training script for each seed, from the pieces in features.txt."""

import random
import re
import textwrap
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

STEPS = 12
IN_STEP = ["before backward", "before update", "after update"]
END_MARK = "== end"

HEAD = """\
import collections, copy, csv, json, logging, math, os, random, statistics, sys
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
"""
SETUP = """\
torch.manual_seed(1)
random.seed(2)
np.random.seed(3)
device = <<torch.device("cuda" if torch.cuda.is_available() else "cpu")||\
"cuda:0" if torch.cuda.is_available() else "cpu">>
inputs, targets = torch.randn(32, 6) + <<0||0||3>>, torch.randn(32, 4)
labels = torch.arange(32) % 4
head = nn.Linear(5, 4)
model = nn.Sequential(nn.Linear(6, 5, bias=False), \
<<nn.Tanh()||nn.ELU()||nn.LayerNorm(5)||nn.BatchNorm1d(5)||nn.GELU()>>, head).to(device)
optimizer = torch.optim.<<SGD(model.parameters(), lr=0.05)||\
SGD(model.parameters(), lr=0.02, momentum=0.9)||Adam(model.parameters(), lr=0.01, eps=1e-4)||\
AdamW(model.parameters(), lr=0.01, eps=1e-4)||RMSprop(model.parameters(), lr=0.003, eps=1e-3)>>

def evaluate():
    model.eval()
    total = 0.0
    with torch.no_grad():
        for start in range(0, 16, 8):
            rows = inputs[start:start + 8].to(device)
            total += F.mse_loss(model(rows), targets[start:start + 8].to(device)).item()
    model.train()
    return total / 2
"""
# Each has what precedes the loop, the loop down to its batch, and the depth of its step. They copy
# the inputs, as a move to any device but the CPU does.
LOOPS = [
    (
        "data = torch.utils.data.TensorDataset(inputs, labels, targets)\n"
        "loader = torch.utils.data.DataLoader(data, batch_size=8, shuffle=SHUFFLE)\nstep = -1",
        "for epoch in range(3):\n    for x, y, t in loader:\n        step += 1\n"
        "        x, y, t = x.to(device), y.to(device), t.to(device)",
        2,
    ),
    (
        "xs, ys, ts = inputs.to(device, copy=True), labels.to(device), targets.to(device)",
        f"for step in range({STEPS}):\n    start = step % 4 * 8\n"
        "    x, y, t = xs[start:start + 8], ys[start:start + 8], ts[start:start + 8]",
        1,
    ),
    (
        "step = -1",
        f"while step < {STEPS - 1}:\n    step += 1\n"
        "    picked = torch.randint(8, (8,)) * 4 + torch.arange(8) % 4\n"
        "    x, y, t = (part[picked].to(device) for part in (inputs, labels, targets))",
        1,
    ),
    (
        "",
        "for epoch in range(3):\n"
        "    for index, (x, y, t) in enumerate(zip(inputs.split(8), labels.split(8), "
        "targets.split(8))):\n        step = epoch * 4 + index\n"
        "        x, y, t = x.to(device, copy=True), y.to(device), t.to(device)",
        2,
    ),
]
# The runner stops the script here, at a known step.
INTERRUPTION = """\
if os.environ.get("STOP_AT") == str(step):
    os.kill(os.getpid(), int(os.environ["STOP_BY"]))"""
FORWARD = """\
out = model(x)
loss = <<F.cross_entropy(out, y)||F.mse_loss(out, t)||(out - t).square().mean()>>"""
# Each has its set-up, its backward pass and its update.
UPDATES = [
    ("", "optimizer.zero_grad()\nloss.backward()", "optimizer.step()"),
    ("", "loss.backward()", "optimizer.step()\noptimizer.zero_grad(<<||set_to_none=False>>)"),
    (
        "",
        "(loss / 2).backward()",
        "if step % 2 == 1:\n    optimizer.step()\n    optimizer.zero_grad()",
    ),
    (
        "scaler = torch.amp.GradScaler(torch.device(device).type, growth_interval=4)",
        "optimizer.zero_grad()\nscaler.scale(loss).backward()\n"
        "if step in <<(0, 5)||(4,)||()>>:\n    head.bias.grad[0] = <<math.inf||math.nan>>\n"
        "scaler.unscale_(optimizer)",
        "scaler.step(optimizer)\nscaler.update()",
    ),
]
SAVE = 'torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "last.pt")'


class Feature(NamedTuple):
    title: str
    marks: set
    parts: list  # each with its choice of places, and its lines


def read_features():
    text = Path(__file__).with_name("features.txt").read_text()
    for block in text.split("\n=== ")[1:]:
        title, *sections = re.split(r"^(@.*)\n", block, flags=re.MULTILINE)
        marks = set(re.findall(r"random|raises|once", "".join(re.findall(r"\(.*\)", title))))
        parts = [
            (places_in(header), lines.strip("\n"))
            for header, lines in zip(sections[::2], sections[1::2], strict=True)
        ]
        yield Feature(title.strip(), marks, parts)


def places_in(header):
    names = [name.strip() for name in header.replace("epoch end", "epoch @end").split("@")[1:]]
    return [place for name in names for place in (IN_STEP if name == "step" else [name])]


FEATURES = list(read_features())


def choose(text, rng):
    return re.sub(r"<<(.*?)>>(?!>)", lambda found: rng.choice(found[1].split("||")), text)


def indented(text, depth):
    return textwrap.indent(text, "    " * depth)


def pick_features(rng, without):
    """The lines for each place, in a random order."""
    allowed = [feature for feature in FEATURES if not feature.marks & without]
    places, used = defaultdict(list), []
    for number, feature in enumerate(rng.choices(allowed, k=rng.randint(3, 8))):
        if "once" in feature.marks and feature in used:
            continue
        used.append(feature)
        for choices, lines in feature.parts:
            places[rng.choice(choices)].append(choose(lines, rng).replace("$", str(number)))
    for lines in places.values():
        rng.shuffle(lines)
    return defaultdict(str, {place: "\n".join(lines) for place, lines in places.items()})


def script(seed, without=frozenset()):
    """`without` holds the marks of the features to leave out."""
    rng = random.Random(seed)
    at = pick_features(rng, without)
    before, loop, depth = rng.choice(LOOPS)
    # Shuffled, a batch may lack a label that a feature selects.
    before = before.replace("SHUFFLE", str("pairs" not in "".join(at.values())))
    prepare, backward, update = (choose(part, rng) for part in rng.choice(UPDATES))
    step = [INTERRUPTION, at["batch"], choose(FORWARD, rng), at["loss"], at["before backward"]]
    step += [backward, at["before update"], update, at["after update"]]
    between = at["epoch"]
    if between and depth == 1:
        between = f"if step % 4 == 3:\n{indented(between, 1)}"
    training = [loop, indented("\n".join(filter(None, step)), depth), indented(between, 1)]
    training = "\n".join(filter(None, training))
    if rng.random() < 0.25:
        training = f"try:\n{indented(training, 1)}\nfinally:\n    {SAVE}"
    parts = [choose(SETUP, rng), prepare, before, at["setup"], training, f'print("{END_MARK}")']
    body = "\n".join(filter(None, [*parts, at["end"], 'print("loss", loss.item())', SAVE]))
    if rng.random() < 0.5:
        body = f'def main():\n{indented(body, 1)}\n\nif __name__ == "__main__":\n    main()'
    return "\n".join(filter(None, [HEAD, at["define"], body])) + "\n"
