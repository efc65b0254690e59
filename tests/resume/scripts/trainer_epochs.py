"""A Trainer that takes its number of epochs from the command line."""
import sys
import torch
from torch import nn
from transformers import Trainer, TrainingArguments


class Regressor(nn.Linear):
    def forward(self, x, labels):
        return {"loss": nn.functional.mse_loss(super().forward(x), labels)}


torch.manual_seed(0)
x = torch.randn(64, 8)
y = x @ torch.randn(8, 1)
model = Regressor(8, 1)
options = TrainingArguments("out", num_train_epochs=int(sys.argv[1]), learning_rate=0.1,
                            save_strategy="no", report_to=[], disable_tqdm=True)
trainer = Trainer(model, options, train_dataset=[{"x": a, "labels": b} for a, b in zip(x, y)])
trainer.train()
print(f"final_loss={model.cpu()(x, y)['loss'].item():.4f}")
