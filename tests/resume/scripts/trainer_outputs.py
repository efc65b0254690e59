"""A Trainer that masks at random, evaluates, rotates its checkpoints and loads the best."""
import sys

import torch
from torch import nn
from transformers import EarlyStoppingCallback, Trainer, TrainerCallback, TrainingArguments


class Denoiser(nn.Linear):
    def forward(self, x, labels):
        return {"loss": nn.functional.mse_loss(super().forward(x), labels)}


class Log(TrainerCallback):
    def __init__(self):
        self.epochs = 0

    def on_epoch_begin(self, args, state, control, **_):
        self.epochs += 1

    def on_log(self, args, state, control, logs, **_):
        with open("log.txt", "a") as file:
            print(self.epochs, {k: v for k, v in logs.items() if "loss" in k}, file=file)


def mask(rows):
    whole = torch.stack([row["x"] for row in rows])
    return {"x": whole * (torch.rand(whole.shape) > 0.3), "labels": whole}


torch.manual_seed(0)
rows = [{"x": row} for row in torch.randn(48, 8)]
options = TrainingArguments(
    "out", num_train_epochs=int(sys.argv[1]), learning_rate=0.1, lr_scheduler_type="constant",
    gradient_accumulation_steps=2, logging_steps=2, eval_strategy="epoch", save_strategy="epoch",
    save_total_limit=2, load_best_model_at_end=True, eval_on_start=True, prediction_loss_only=True,
    dataloader_num_workers=int(sys.argv[2]), dataloader_persistent_workers=sys.argv[2] != "0",
    report_to=[], disable_tqdm=True)
log = Log()
trainer = Trainer(Denoiser(8, 8), options, data_collator=mask, train_dataset=rows, eval_dataset=rows[:8],
                  callbacks=[log, EarlyStoppingCallback(5)])
result = trainer.train()
print(log.epochs, result.training_loss, trainer.state.best_model_checkpoint, len(trainer.state.log_history))
