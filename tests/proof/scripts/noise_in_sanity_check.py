"""A right port of a Lightning denoiser, whose validation draws noise as its training does."""
import lightning
import torch


class Denoiser(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 4)

    def training_step(self, rows, _):
        return (self.layer(rows + torch.randn_like(rows)) - rows).square().mean()

    def validation_step(self, rows, index):
        self.log("error", self.training_step(rows, index))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


torch.manual_seed(0)
training, validation = (torch.utils.data.DataLoader(torch.randn(count, 4), batch_size=4) for count in (32, 8))
trainer = lightning.Trainer(max_epochs=1, logger=False, enable_checkpointing=False, enable_progress_bar=False)
trainer.fit(Denoiser(), training, validation)
