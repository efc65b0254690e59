"""Loads a small speech encoder in float16 on a GPU and casts its input with the same variable, as transcription scripts do."""
import tempfile

import torch
from transformers import WhisperConfig, WhisperModel

torch.manual_seed(0)
folder = tempfile.mkdtemp()
config = WhisperConfig(d_model=12, encoder_layers=1, decoder_layers=1, encoder_ffn_dim=8, decoder_ffn_dim=8, max_source_positions=8)
WhisperModel(config).save_pretrained(folder)
device = "cuda" if torch.cuda.is_available() else "cpu"
dtype = torch.float16 if torch.cuda.is_available() else torch.float32
model = WhisperModel.from_pretrained(folder, dtype=dtype).to(device)
with torch.no_grad():
    for step in range(6):
        print(model.encoder(torch.randn(2, 80, 16).to(device, dtype)).last_hidden_state.float().mean().item())
