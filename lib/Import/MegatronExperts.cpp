// Megatron's experts, and its latent attention, which gptc has only together with them.
#include "LayerPattern.h"
#include "Megatron.h"
#include "support/base/Format.h"

#include <cmath>

namespace gptc {

static std::vector<bool> layersWithExperts(Source &flags) {
  return takeLayerPattern(flags, "--moe-layer-freq", flags.count("--num-layers", 1),
                          /*flagsLast=*/false);
}

static void translateBalancingLoss(Source &flags) {
  const std::string balancing =
      flags.choice("--moe-router-load-balancing-type", {"aux_loss", "seq_aux_loss", "none"});
  flags.out.set(
      "model", {{"output_router_logits", balancing != "none"},
                {"router_aux_loss_coef", flags.number("--moe-aux-loss-coeff", 0)},
                {"router_aux_loss_convention", "megatron"},
                {"router_aux_loss_scope", balancing == "seq_aux_loss" ? "sequence" : "micro_batch"},
                {"router_z_loss_coef", flags.number("--moe-z-loss-coeff", 0)}});
}

static void translateExpertGroups(Source &flags, int64_t choices) {
  const bool grouped = flags.has("--moe-router-group-topk");
  const int64_t kept = flags.count("--moe-router-group-topk", 1);
  if (grouped && choices / kept != 2)
    flags.out.refuse(strFormat("--moe-router-group-topk would change the training: gptc ranks a "
                               "group by its best two experts, and these flags by its best {}",
                               choices / kept));
  flags.out.set("model", {{"n_group", grouped ? flags.count("--moe-router-num-groups", 1) : 1},
                          {"topk_group", kept}});
  flags.needless("--moe-router-num-groups", because::unused);
}

static void translateSigmoidRouting(Source &flags, int64_t choices, int64_t width) {
  Translation &out = flags.out;
  if (flags.text("--moe-router-score-function") != "sigmoid")
    out.refuse("--multi-latent-attention needs --moe-router-score-function sigmoid: no family has "
               "it with a softmax; 'model.graph' can describe that");
  const std::vector<bool> sparse = layersWithExperts(flags);
  if (!std::ranges::is_sorted(sparse))
    out.refuse("--moe-layer-freq would change the training: with latent attention, gptc has the "
               "dense layers first");
  const int64_t shared = flags.integer("--moe-shared-expert-intermediate-size", 0);
  if (shared % width != 0)
    out.refuse(strFormat("--moe-shared-expert-intermediate-size must be a multiple of an expert's "
                         "width, {}",
                         width));
  const bool biased = flags.flag("--moe-router-enable-expert-bias");
  out.set("model", {{"first_k_dense_replace", std::ranges::count(sparse, false)},
                    {"n_shared_experts", shared / width},
                    {"norm_topk_prob", choices > 1},
                    {"routed_scaling_factor", flags.number("--moe-router-topk-scaling-factor", 1)},
                    {"router_bias_update_rate",
                     biased ? flags.number("--moe-router-bias-update-rate", 1e-3) : 0}});
  translateExpertGroups(flags, choices);
  flags.needless("--moe-router-pre-softmax", because::unused);
}

static void translateDenseLayers(Source &flags) {
  std::vector<size_t> dense;
  const std::vector<bool> sparse = layersWithExperts(flags);
  for (size_t layer = 0; layer < sparse.size(); ++layer)
    if (!sparse[layer])
      dense.push_back(layer);
  if (!dense.empty())
    flags.out.set("model.mlp_only_layers", dense);
}

void translateMegatronExperts(Source &flags, const std::string &family) {
  Translation &out = flags.out;
  const int64_t experts = flags.count("--num-experts", 1);
  if (experts == 1)
    return flags.needless("--moe-* --topk --expert-interval --ep-world-size", because::unused);
  if (flags.has("--deepspeed"))
    out.refuse(
        "--num-experts with --deepspeed would change the training: those experts drop tokens");
  const int64_t choices = flags.count("--moe-router-topk", 2);
  out.set("model", {{"num_local_experts", experts}, {"num_experts_per_tok", choices}});
  translateBalancingLoss(flags);
  if (family == "deepseek_v3" || family == "qwen3_moe") {
    const int64_t width = flags.count("--moe-ffn-hidden-size", gatedWidth(flags));
    out.set("model.moe_intermediate_size", width);
    if (family == "deepseek_v3") {
      translateSigmoidRouting(flags, choices, width);
    } else {
      out.set("model.norm_topk_prob", !flags.flag("--moe-router-pre-softmax"));
      translateDenseLayers(flags);
    }
  } else {
    out.set("model.router_softmax", flags.flag("--moe-router-pre-softmax") ? "before" : "after");
    if (flags.has("--moe-ffn-hidden-size"))
      out.set("model.intermediate_size", flags.count("--moe-ffn-hidden-size", 0));
  }
  flags.needless("--moe-router-bias-update-rate", because::unused);
}

void translateLatentAttention(Source &flags) {
  Translation &out = flags.out;
  if (!flags.flag("--qk-layernorm") || flags.count("--num-experts", 1) == 1)
    out.refuse("--multi-latent-attention needs --qk-layernorm and --num-experts: no family has it "
               "without them; 'model.graph' can describe that");
  out.set("model", {{"kv_lora_rank", flags.count("--kv-lora-rank", 32)},
                    {"qk_nope_head_dim", flags.count("--qk-head-dim", 128)},
                    {"qk_rope_head_dim", flags.count("--qk-pos-emb-head-dim", 64)},
                    {"v_head_dim", flags.count("--v-head-dim", 128)}});
  if (flags.has("--q-lora-rank"))
    out.set("model.q_lora_rank", flags.count("--q-lora-rank", 1));
  else
    out.setNull("model.q_lora_rank");
  flags.needless("--kv-channels", because::unused);
  const bool yarn = flags.choice("--rope-type", {"yarn", "rope"}) == "yarn";
  if (!yarn)
    flags.refuse("--rotary-scaling-factor", "gptc scales the scores only with YaRN", 1);
  if (const double factor = yarn ? flags.number("--rotary-scaling-factor", 1) : 1; factor > 1) {
    const auto scale = [&](double weight) { return 1 + 0.1 * weight * std::log(factor); };
    const double ofAll = flags.number("--mscale-all-dim", 0);
    out.set("model.rope_scaling",
            {{"rope_type", "yarn"},
             {"factor", factor},
             {"original_max_position_embeddings", 4096},
             {"mscale_all_dim", ofAll},
             {"attention_factor", scale(flags.number("--mscale", 1)) / scale(ofAll)}});
  }
  flags.needless("--mscale --mscale-all-dim", because::unused);
}

} // namespace gptc
