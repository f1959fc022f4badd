"""Rounds a weights file's projections to NF4 with bitsandbytes: python -m parity.nf4 FROM TO"""

from __future__ import annotations

import sys

from bitsandbytes import functional as bnb
from safetensors.torch import load_file, save_file

if __name__ == "__main__":
    rounded = {
        name: bnb.dequantize_4bit(
            *bnb.quantize_4bit(weights, quant_type="nf4", compress_statistics=True)
        )
        for name, weights in load_file(sys.argv[1]).items()
        if "_proj" in name
    }
    save_file(rounded, sys.argv[2])
