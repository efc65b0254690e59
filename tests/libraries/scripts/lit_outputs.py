"""Lightning with its CSV logger, its checkpoints, a schedule and a persistent worker."""
import argparse
import os

import lightning as L
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--steps", type=int, default=100)
args = parser.parse_args()


class Noisy(torch.utils.data.Dataset):
    def __len__(self):
        return 16

    def __getitem__(self, index):
        return torch.full((4,), index / 16) + torch.randn(4)


class Model(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 1)

    def training_step(self, x):
        loss = (self.layer(x) - 1).square().mean()
        self.log("loss", loss)
        return loss

    def validation_step(self, x):
        self.log("held_out", (self.layer(x) - 1).square().mean())

    def val_dataloader(self):
        return torch.utils.data.DataLoader(Noisy(), 8, num_workers=1, persistent_workers=True)

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=0.05)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)]


torch.manual_seed(0)
best = ModelCheckpoint(monitor="held_out", save_top_k=2, save_last=True)
trainer = L.Trainer(accelerator="gpu", max_epochs=args.epochs, max_steps=args.steps, callbacks=[best],
                    logger=CSVLogger("logs"), log_every_n_steps=1, num_sanity_val_steps=0,
                    enable_progress_bar=False, enable_model_summary=False)
trainer.fit(Model(), torch.utils.data.DataLoader(Noisy(), 4, shuffle=True))
print(os.path.relpath(best.best_model_path), torch.load(best.best_model_path)["state_dict"])
