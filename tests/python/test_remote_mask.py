import pytest

from tpuport.remote.programs import Mask, values_to_mask

TEXT = b"key=secret-value, secret-val, online, secret-"


@pytest.mark.parametrize("size", [1, 2, 7, 100])
def test_a_secret_is_masked_wherever_the_stream_is_cut(size):
    mask = Mask(values_to_mask({"NAME": "secret-value", "WANDB_MODE": "online"}))
    pieces = [TEXT[start : start + size] for start in range(0, len(TEXT), size)]
    assert b"".join(map(mask, [*pieces, b""])) == b"key=***, secret-val, online, secret-"
