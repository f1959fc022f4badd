"""The kit's programs: what each is compiled from, and with which settings."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from parity.cases import CASES, DOCUMENT_CASES, FAMILY_CASES, HEAD_CASES
from parity.families import DENSE_CASES, ROUTED_CASES

Settings = dict[str, Any]


@dataclass(frozen=True)
class Parity:
    """A parity case, which must train as transformers did."""

    case: str
    precision: str
    variant: str = ""
    settings: Settings = field(default_factory=dict)

    @property
    def name(self) -> str:
        return "-".join(filter(None, (self.case, self.variant, self.precision)))

    @property
    def devices(self) -> int:
        return int(self.settings.get("target.devices", 1))


def _layout(case: str, precision: str, devices: int, tensor: int, zero: int) -> Parity:
    settings = {"target.devices": devices, "parallel.tensor": tensor, "parallel.zero": zero}
    settings |= {"train.micro_batch": 1, "parallel.bucket_size": 30000}
    return Parity(case, precision, f"{devices}-tensor{tensor}-zero{zero}", settings)


def _split(case: str, axis: str, devices: int) -> Parity:
    settings = {"target.devices": devices, "parallel.tensor": 1, f"parallel.{axis}": 2}
    return Parity(case, "fp32", f"{devices}-{axis}2", settings | {"train.micro_batch": 1})


_OFFLOAD = {"memory.offload": ["optimizer", "parameters", "activations"], "parallel.zero": 2}
_DPO: Settings = {"train.objective": "dpo", "eval.batches": 0}

# Without timing, CUTLASS is preferred, however small the model.
_CUTLASS = {"cuda.cutlass": True, "cuda.tune": False}

RESUMED = Parity("heads-64", "bf16")
PARITY = [
    *(Parity(case, precision) for case in CASES for precision in ("fp32", "bf16", "fp16")),
    *(Parity(case, "bf16") for case in FAMILY_CASES | DENSE_CASES),
    # In 16 bits, a close choice of experts could fall the other way.
    *(Parity(case, "fp32") for case in ("mixtral", "gpt2-experts", *ROUTED_CASES)),
    *(Parity(case, precision) for case in HEAD_CASES for precision in ("bf16", "fp16")),
    *(Parity(case, precision) for case in DOCUMENT_CASES for precision in ("fp32", "bf16")),
    *(Parity(case, "fp32") for case in ("lora-gpt2", "lora-mixtral", "qlora-llama")),
    Parity("lora-llama", "bf16"),
    Parity("qlora-gpt2", "bf16"),
    *(Parity(case, "fp32") for case in ("dpo", "distill", "muon")),
    Parity("muon", "bf16"),
    Parity("gpt2-biases", "bf16", "cutlass", _CUTLASS),
    Parity("heads-64", "fp16", "cutlass", _CUTLASS),
    Parity("heads-64", "bf16", "atomic", {"train.deterministic": False}),
    Parity("llama-grouped", "bf16", "offloaded", _OFFLOAD | {"memory.recompute": "full"}),
]
# The loss has a kernel of its own for long rows. Fixtures with these vocabularies would be too
# large, so the CPU's losses and norms stand in. Large weights give the softmax peaks.
LONG_ROWS: dict[str, Settings] = {
    "vocabulary-50257": {"model.vocab_size": 50257} | _CUTLASS,
    "vocabulary-50304": {"model.vocab_size": 50304, "compiler.epilogues": False},
    "vocabulary-128256": {"model.vocab_size": 128256, "compiler.epilogues": False},
}
LONG_ROWS_CONFIG = {
    "model": {"model_type": "llama", "num_hidden_layers": 1, "num_attention_heads": 2}
    | {"hidden_size": 16, "intermediate_size": 16, "initializer_range": 0.8},
    "data": {"train": "tokens.bin", "order": "sequential"},
    "train": {"seq_len": 16, "global_batch": 2, "micro_batch": 2, "steps": 3},
    "optimizer": {"lr": 3e-2, "schedule": "constant"},
}
SANITIZED = [
    Parity("gpt2-plain", "fp32"),
    Parity("gpt2-biases", "fp16"),
    Parity("llama-grouped", "fp16"),
    Parity("mixtral", "fp32"),
    Parity("gpt2-biases", "bf16", "cutlass", _CUTLASS),
]
LAYOUTS = [
    _layout("gpt2-biases", "fp32", devices=2, tensor=1, zero=0),
    _layout("llama-grouped", "bf16", devices=2, tensor=1, zero=1),
    _layout("gpt2-biases", "fp16", devices=2, tensor=1, zero=2),
    _layout("llama-grouped", "fp32", devices=2, tensor=1, zero=3),
    _layout("gpt2-biases", "fp32", devices=2, tensor=2, zero=0),
    _layout("llama-grouped", "bf16", devices=4, tensor=2, zero=3),
    _layout("qlora-llama", "fp32", devices=2, tensor=1, zero=3),
    _layout("muon", "fp32", devices=2, tensor=1, zero=3),
    _split("heads-64", "context", devices=2),
    _split("deepseek-v3", "expert", devices=2),
    _split("gpt2-biases", "pipeline", devices=4),
]

# In bf16 attention goes to cuDNN where it can, so fp16 keeps to the generated kernels. The default
# loss scale would overflow with these large weights, and skip steps that transformers takes.
FP16_SETTINGS = {"cuda.cudnn": False, "train.loss_scale.initial": 1024}


@dataclass(frozen=True)
class Timed:
    """An example, changed so that it is timed in seconds."""

    name: str
    example: str
    settings: Settings

    @property
    def on_pairs(self) -> bool:
        return self.settings.get("train.objective") == "dpo"

    def changed(self, variant: str, settings: Settings) -> Timed:
        return Timed(f"{self.name}-{variant}", self.example, self.settings | settings)


@dataclass(frozen=True)
class Choice:
    """A run that is timed beside `baseline`, if there is one."""

    name: str
    program: Timed
    baseline: Timed | None = None
    run_settings: Settings = field(default_factory=dict)
    trains_the_same: bool = True


def _timed(example: str, micro_batch: int, settings: Settings) -> Timed:
    common = {"train.micro_batch": micro_batch, "train.steps": 8, "compiler.rematerialize": False}
    common |= {"cuda.cutlass": True}
    return Timed(example, example, common | settings)


def _choices_for(baseline: Timed) -> list[Choice]:
    compiled: dict[str, Settings] = {
        "atomic": {"train.deterministic": False},
        "without-cudnn": {"cuda.cudnn": False},
        "without-epilogues": {"compiler.epilogues": False},
        "without-cutlass": {"cuda.cutlass": False},
        "fp8": {"train.precision": "fp8"},
        "rematerialized": {"compiler.rematerialize": True},
    }
    programs = (baseline.changed(*each) for each in compiled.items())
    untuned = Choice(f"{baseline.name}-untuned", baseline, baseline, {"cuda.tune": False})
    return [untuned, *(Choice(program.name, program, baseline) for program in programs)]


def _other_model(program: Timed, baseline: Timed | None = None) -> Choice:
    return Choice(program.name, program, baseline, trains_the_same=False)


@dataclass(frozen=True)
class Workloads:
    main: list[Timed]  # The first can also train on a text.
    choices: list[Choice]

    @property
    def programs(self) -> list[Timed]:
        every = [*self.main, *(choice.program for choice in self.choices)]
        return list({program.name: program for program in every}.values())


def _for_a_gpu() -> Workloads:
    """All fit in 24 GiB but the whole Llama 3 8B, which comes last, as it nearly fills a host."""
    char = _timed("shakespeare-char", 64, {"model.vocab_size": 65, "train.steps": 100})
    gpt2 = _timed("gpt2-124m", 32, {})
    llama = _timed("llama-282m-8k", 4, {"train.global_batch": 32})
    offloaded = {"target.devices": 1, "memory.offload": ["optimizer"], "train.steps": 4}
    offloaded |= {"train.global_batch": 32}  # The host's update takes seconds.
    offloaded |= {"parallel.zero": 0, "compiler.rematerialize": True}
    offloaded |= {"memory.budget": "76GiB", "memory.host_budget": "120GiB"}
    experts = _timed("megatron-small-experts", 32, {})
    plain_experts = experts.changed("without-cutlass", {"cuda.cutlass": False})
    large = _timed("llama3-8b", 1, {}).changed("offloaded", offloaded)
    adapted: Settings = {"target.devices": 1, "parallel.zero": 0, "lora.rank": 8}
    adapted |= {"train.seq_len": 2048}
    adapted |= {"train.global_batch": 2, "memory.recompute": "auto", "compiler.rematerialize": True}
    lora = _timed("llama3-8b", 2, {}).changed("lora", adapted | {"cuda.cutlass": False})
    nf4 = lora.changed("nf4", {"model.quantize": "nf4"})
    others = [
        _other_model(gpt2.changed("muon", {"optimizer.kind": "muon", "cuda.cutlass": False})),
        _other_model(llama.changed("heads-128", {"model.num_attention_heads": 6}), llama),
        _other_model(experts),
        Choice(plain_experts.name, plain_experts, experts),
        _other_model(lora),
        _other_model(nf4, lora),
        _other_model(nf4.changed("dpo", _DPO | {"train.seq_len": 8192, "train.micro_batch": 1})),
        _other_model(large),
    ]
    return Workloads([char, gpt2, llama], _choices_for(gpt2) + _choices_for(llama) + others)


def _for_the_emulator() -> Workloads:
    """A tiny model takes their place, to try the timing stages' code."""
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 2, "hidden_size": 32}
    sizes |= {"intermediate_size": 64, "vocab_size": 256}
    settings: Settings = {f"model.{key}": size for key, size in sizes.items()}
    settings |= {"train.seq_len": 32, "train.global_batch": 4, "train.steps": 5}
    tiny = Timed("rehearsal", "llama-282m-8k", _timed("llama-282m-8k", 2, settings).settings)
    offloaded = _other_model(tiny.changed("offloaded", {"memory.offload": ["optimizer"]}))
    paired = _other_model(tiny.changed("dpo", _DPO))
    return Workloads([tiny], [*_choices_for(tiny)[:2], offloaded, paired])


ON_A_GPU, ON_THE_EMULATOR = _for_a_gpu(), _for_the_emulator()
