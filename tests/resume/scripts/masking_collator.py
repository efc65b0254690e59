"""A Trainer whose collator masks at random."""
import os
import signal
import torch
from torch import nn
from transformers import Trainer, TrainingArguments


class Denoiser(nn.Linear):
    def forward(self, x, labels):
        if os.environ.get("PREEMPT") == str(trainer.state.global_step):
            signal.raise_signal(signal.SIGTERM)
        return {"loss": nn.functional.mse_loss(super().forward(x), labels)}


def mask(rows):
    whole = torch.stack([row["x"] for row in rows])
    return {"x": whole * (torch.rand(whole.shape) > 0.3), "labels": whole}


torch.manual_seed(0)
x = torch.randn(128, 8)
model = Denoiser(8, 8)
options = TrainingArguments("out", max_steps=12, learning_rate=0.1, save_strategy="no",
                            report_to=[], disable_tqdm=True)
trainer = Trainer(model, options, data_collator=mask, train_dataset=[{"x": row} for row in x])
trainer.train()
print(f"final_loss={model.cpu()(x, x)['loss'].item():.6f}")
