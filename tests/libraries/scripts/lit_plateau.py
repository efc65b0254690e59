"""Lightning with all that its own resume loses: shuffling, dropout, and an epoch's running means."""
import tempfile

import lightning as L
import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics import Accuracy, MeanMetric


class Classifier(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(6, 16), nn.Dropout(0.2), nn.Linear(16, 3))
        self.accuracy = Accuracy(task="multiclass", num_classes=3)
        self.held_out = MeanMetric()

    def training_step(self, batch):
        x, y = batch
        logits = self.net(x)
        loss = nn.functional.cross_entropy(logits, y)
        self.accuracy(logits, y)
        self.log("loss", loss, on_epoch=True, prog_bar=True)
        self.log("accuracy", self.accuracy, on_step=False, on_epoch=True)
        return loss

    def validation_step(self, batch):
        self.held_out(nn.functional.cross_entropy(self.net(batch[0]), batch[1]))
        self.log("held_out", self.held_out)

    def on_train_epoch_end(self):
        logged = self.trainer.callback_metrics
        print(*(f"{logged[name]:.6f}" for name in ("loss_epoch", "accuracy", "held_out")))

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), lr=0.05)
        plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=0, threshold=0.5)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": plateau, "monitor": "held_out"}}


def points(count):
    x = torch.randn(count, 6)
    return TensorDataset(x, x[:, :3].argmax(1))


L.seed_everything(0)
with tempfile.TemporaryDirectory() as out:
    trainer = L.Trainer(
        accelerator="gpu",
        max_epochs=3,
        accumulate_grad_batches=2,
        callbacks=[EarlyStopping("held_out", patience=5), ModelCheckpoint(out, monitor="held_out")],
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(Classifier(), DataLoader(points(30), 4, shuffle=True), DataLoader(points(10), 4))
