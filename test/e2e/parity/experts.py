"""Experts in PyTorch: their losses, the balancing bias, and GPT-2 with Megatron's router."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn
from torch.nn import functional
from transformers.models.gpt2.modeling_gpt2 import GPT2MLP


class MegatronExperts(nn.Module):
    """The softmax comes before the choice. Every expert sees every token, most with no weight."""

    def __init__(self, config: Any, keys: dict[str, Any]) -> None:
        super().__init__()
        self.count, self.each = keys["num_local_experts"], keys["num_experts_per_tok"]
        self.gate = nn.Linear(config.n_embd, self.count, bias=False)
        self.experts = nn.ModuleList(GPT2MLP(config.n_inner, config) for _ in range(self.count))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        self.scores = self.gate(x)
        probabilities = self.scores.softmax(-1)
        chosen = functional.one_hot(probabilities.topk(self.each).indices, self.count).sum(-2)
        shares = chosen.double().mean(1) / self.each
        # Over each sequence.
        self.balance = self.count * (shares * probabilities.mean(1)).sum(-1).mean()
        outputs = torch.stack([expert(x) for expert in self.experts], -1)
        return (outputs * (probabilities * chosen).unsqueeze(-2)).sum(-1)


def add_experts(model: Any, keys: dict[str, Any]) -> None:
    for block in model.transformer.h:
        block.mlp = MegatronExperts(model.config, keys)


def crowd_one_expert(model: Any) -> None:
    """A lane that is large in every token sends all to the first expert, and none to the last."""
    model.model.embed_tokens.weight.data[:, 0] = 8
    for layer in model.model.layers:
        layer.post_attention_layernorm.weight.data[0] = 1
        column = layer.mlp.gate.weight.data[:, 0]
        column.zero_()
        column[0], column[-1] = 0.5, -0.5


def reach_the_clamps(model: Any) -> None:
    """Puts the first gate and the first two up values of each expert astride their limits."""
    for layer in model.model.layers:
        layer.mlp.experts.gate_up_proj_bias.data[:, :4] = torch.tensor([7, 7, 1, -7])


def balancing_biases(model: Any) -> dict[str, torch.Tensor]:
    return {name: x for name, x in model.named_buffers() if name.endswith("correction_bias")}


class Balancer:
    """Moves each balancing bias towards an even load, which transformers does not do."""

    def __init__(self, model: Any, rate: float) -> None:
        self.rate = rate
        routers = [model.get_submodule(name.rsplit(".", 1)[0]) for name in balancing_biases(model)]
        self.loads = {each: torch.zeros_like(each.e_score_correction_bias) for each in routers}
        for router in routers:
            router.register_forward_hook(self.count)

    def count(self, router: Any, _: Any, outputs: tuple[torch.Tensor, ...]) -> None:
        (choices,) = (each for each in outputs if not each.is_floating_point())
        self.loads[router] += choices.flatten().bincount(minlength=len(self.loads[router]))

    def step(self) -> None:
        for router, load in self.loads.items():
            router.e_score_correction_bias += self.rate * (load.mean() - load).sign()
            load.zero_()


def _report(
    scores: list[torch.Tensor], each: int, **losses: torch.Tensor
) -> dict[str, float | list[float]]:
    choices = [layer.topk(each).indices.flatten() for layer in scores]
    loads = torch.stack([c.bincount(minlength=scores[0].shape[-1]) / len(c) for c in choices])
    return {
        **{name: loss.item() for name, loss in losses.items()},
        "expert_load": loads.mean(0).tolist(),
        "expert_load_min": loads.min().item(),
        "expert_load_max": loads.max().item(),
    }


def run_mixtral(
    model: Any, tokens: torch.Tensor, micro_batch: int
) -> tuple[torch.Tensor, Any, dict[str, Any]]:
    """Returns the logits, what is added to the loss, and the metrics."""
    config = model.config
    parts = [
        model(part, use_cache=False, output_router_logits=True)
        for part in tokens.split(micro_batch)
    ]
    balance = torch.stack([part.aux_loss for part in parts])
    scores = [torch.cat(layer) for layer in zip(*(part.router_logits for part in parts))]
    return (
        torch.cat([part.logits for part in parts]),
        config.output_router_logits * config.router_aux_loss_coef * balance.mean(),
        _report(scores, config.num_experts_per_tok, aux_loss=balance.mean()),
    )


def run_megatron(
    model: Any, tokens: torch.Tensor, keys: dict[str, Any]
) -> tuple[torch.Tensor, Any, dict[str, Any]]:
    logits = model(tokens, use_cache=False).logits
    layers = [block.mlp for block in model.transformer.h]
    balance = torch.stack([layer.balance for layer in layers])
    z = torch.stack([layer.scores.logsumexp(-1).square().mean() for layer in layers])
    scores = [layer.scores for layer in layers]
    return (
        logits,
        keys["router_aux_loss_coef"] * balance.sum() + keys["router_z_loss_coef"] * z.sum(),
        _report(scores, layers[0].each, aux_loss=balance.mean(), router_z_loss=z.mean()),
    )
