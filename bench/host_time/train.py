"""Trains a narrow, deep model, so that a step's time is the host's. Written for a GPU."""

import json
import sys
import time
from typing import Any

import torch
import transformers

device = torch.device("cuda")
STEPS, WARM_UP, TURN = 155, 5, 10
WIDTH, LAYERS = 16, 12
BLOCKS: dict[str, Any] = {"hidden_size": WIDTH, "num_hidden_layers": LAYERS}
BLOCKS |= {"num_attention_heads": 2, "intermediate_size": 2 * WIDTH}


class Clock:
    """Times the steps. After each turn it waits for a line, so that several runs can alternate."""

    def __init__(self) -> None:
        self.steps: list[float] = []
        self._began = time.process_time()

    def tick(self) -> None:
        self.steps.append(time.process_time() - self._began)
        if len(self.steps) % TURN == WARM_UP:
            print("waiting", flush=True)
            sys.stdin.readline()
        self._began = time.process_time()


def make_model(name: str) -> Any:
    if name == "gpt2":
        gpt2 = transformers.GPT2Config(
            vocab_size=64, n_positions=8, n_embd=WIDTH, n_layer=LAYERS, n_head=2
        )
        return transformers.GPT2LMHeadModel(gpt2)
    if name == "llama":
        return transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=64, **BLOCKS))
    if name == "vit":
        vit = transformers.ViTConfig(image_size=16, patch_size=8, num_labels=8, **BLOCKS)
        return transformers.ViTForImageClassification(vit)
    resnet = transformers.ResNetConfig(
        embedding_size=4, hidden_sizes=[4] * 4, depths=[2] * 4, layer_type="basic", num_labels=8
    )
    return transformers.ResNetForImageClassification(resnet)


def make_batch(name: str) -> tuple[torch.Tensor, torch.Tensor]:
    if name in ("gpt2", "llama"):
        tokens = torch.randint(64, (4, 8))
        return tokens, tokens
    return torch.randn(4, 3, 16, 16), torch.randint(8, (4,))


def train_by_trainer(model: Any, clock: Clock) -> float:
    class Timer(transformers.TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            clock.tick()

    rows = [{"input_ids": row, "labels": row} for row in torch.randint(64, (4 * STEPS, 8))]
    options: dict[str, Any] = {"save_strategy": "no", "logging_strategy": "no", "report_to": []}
    options |= {"per_device_train_batch_size": 4, "num_train_epochs": 1, "optim": "adamw_torch"}
    settings = transformers.TrainingArguments("out", disable_tqdm=True, **options)
    trainer = transformers.Trainer(model, settings, train_dataset=rows, callbacks=[Timer()])
    return float(trainer.train().training_loss)


def train_by_loop(model: Any, name: str, clock: Clock) -> float:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
    batches = [make_batch(name) for _ in range(STEPS)]
    for inputs, labels in batches:
        inputs, labels = inputs.to(device), labels.to(device)
        loss = model(inputs, labels=labels).loss
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        clock.tick()
    return float(loss.item())


@torch.no_grad()
def infer(model: Any, name: str, clock: Clock) -> float:
    model.eval()
    outputs = []
    for inputs, _ in [make_batch(name) for _ in range(STEPS)]:
        outputs.append(model(inputs.to(device)).logits.cpu())
        clock.tick()
    return float(outputs[-1].square().mean())


def main(name: str, how: str) -> None:
    torch.manual_seed(0)
    transformers.logging.set_verbosity_error()
    model = make_model(name).to(device)
    model.tie_weights()  # which a move by hand splits
    for layer in model.modules():
        if isinstance(layer, torch.nn.Dropout):
            layer.p = 0.0
    clock = Clock()
    if how == "trainer":
        loss = train_by_trainer(model, clock)
    else:
        loss = (infer if how == "inference" else train_by_loop)(model, name, clock)
    steps = clock.steps
    print(json.dumps({"loss": loss, "warm_up": sum(steps[:WARM_UP]), "steps": steps[WARM_UP:]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
