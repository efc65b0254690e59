"""A Transformers Trainer for 4 GPUs, with a fixed number of steps."""
import torch
from torch import nn
from transformers import Trainer, TrainingArguments


class Regressor(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 1)

    def forward(self, x, labels):
        return {"loss": nn.functional.mse_loss(self.linear(x), labels)}


torch.manual_seed(0)
x = torch.randn(256, 8)
y = x @ torch.randn(8, 1)
model = Regressor()
options = TrainingArguments("out", per_device_train_batch_size=8, max_steps=16, learning_rate=0.1,
                            save_strategy="no", report_to=[], disable_tqdm=True)
trainer = Trainer(model, options, train_dataset=[{"x": a, "labels": b} for a, b in zip(x, y)])
trainer.train()
if trainer.is_world_process_zero():
    print(f"epochs={trainer.state.epoch}")
    print(f"final_loss={model.cpu()(x, y)['loss'].item():.4f}")
