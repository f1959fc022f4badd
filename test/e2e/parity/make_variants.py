"""Makes a family's parity fixture on packed documents, or with PEFT's adapters."""

from __future__ import annotations

import argparse
import random
from dataclasses import replace
from pathlib import Path

import torch
import transformers

from parity import make_adapter_fixtures, make_fixtures
from parity.families import ROUTED_CASES, VARIANT_CASES

# Every linear layer of the text model's blocks. PEFT would take an MLP's names for the stacked
# experts' too, so with experts only attention's.
DENSE = r"(?!.*(vision|visual)).*\.layers\.\d+\..*(_proj\w*|dense\w*|query_key_value)"
ROUTED = r".*\.self_attn\.\w+_proj\w*"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+", help="CASE+documents or CASE+lora")
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for name in arguments.names:
        base, variant = name.split("+")
        case = VARIANT_CASES[base]
        model = {key: value for key, value in case.model.items() if key != "output_router_logits"}
        if variant == "lora":
            lora = {
                "r": 4,
                "lora_alpha": 8,
                "target_modules": ROUTED if base in ROUTED_CASES else DENSE,
            }
            case = replace(case, model=model, lora=lora)
            make_adapter_fixtures.write_fixture(case, arguments.folder / name)
        else:
            # transformers would give a short document, run alone, LongRoPE's short divisors.
            if "long_factor" in (scaling := model.get("rope_scaling", {})):
                model["rope_scaling"] = scaling | {"short_factor": scaling["long_factor"]}
            case, rng = (
                replace(case, model=model, document_end=5),
                random.Random(make_fixtures.SEED),
            )
            built, tokens = (
                make_fixtures.make_model(case, rng),
                make_fixtures.make_tokens(case, rng),
            )
            make_fixtures.write_fixture(case, built, tokens, arguments.folder / name, torch.float16)


if __name__ == "__main__":
    main()
