"""A Lightning job for 4 GPUs that scales its rate by the world size."""
import lightning as L
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Regressor(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 1)

    def training_step(self, batch, index):
        return nn.functional.mse_loss(self.linear(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.02 * self.trainer.world_size)


torch.manual_seed(0)
x = torch.randn(512, 8)
y = x @ torch.randn(8, 1)
model = Regressor()
trainer = L.Trainer(devices=4, strategy="ddp", max_steps=16, barebones=True)
trainer.fit(model, DataLoader(TensorDataset(x, y), batch_size=8))
if trainer.is_global_zero:
    print(f"final_loss={nn.functional.mse_loss(model.cpu().linear(x), y).item():.4f}")
