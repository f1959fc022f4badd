"""The transformers side of the generation benchmark. It prints ids as `gptc sample` does."""

from __future__ import annotations

import argparse

import torch
import transformers


class Printer:
    """A streamer for `generate`, which passes it the prompt and then each new token."""

    def put(self, ids: torch.Tensor) -> None:
        print("".join(f" {token}" for token in ids.flatten().tolist()), end="", flush=True)

    def end(self) -> None:
        print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--prompt", required=True)
    parser.add_argument("--tokens", type=int, required=True)
    arguments = parser.parse_args()

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(arguments.folder, dtype=torch.float32)
    model.generation_config.eos_token_id = None
    prompt = torch.tensor([[int(word) for word in arguments.prompt.split()]])
    with torch.inference_mode():
        model.generate(prompt, max_new_tokens=arguments.tokens, do_sample=False, streamer=Printer())


if __name__ == "__main__":
    main()
