// Llama, and the families that move or add a norm or a bias.
#include "Families.h"
#include "RotaryModel.h"

using namespace mlir;

namespace gptc {

using gpt::Expr;

/// Also builds Mistral, Mixtral and SmolLM3, whose keys say all that differs.
void buildLlama(ModuleOp module, CompileConfig config) {
  RotaryModel(module, config).stack(AttentionForm{});
}

void buildPhi3(ModuleOp module, CompileConfig config) {
  RotaryModel(module, config, {.packedInFiles = true}).stack(AttentionForm{});
}

void buildQwen2(ModuleOp module, CompileConfig config) {
  RotaryModel(module, config).stack({.inputBias = true});
}

void buildQwen3(ModuleOp module, CompileConfig config) {
  RotaryModel(module, config).stack({.norm = QueryKeyNorm::EachHead});
}

static void buildOlmo(ModuleOp module, CompileConfig config, const ModelForm &form) {
  RotaryModel model(module, config, form);
  model.stack([&](Expr x) {
    const Expr attended = model.attention(x, {.norm = QueryKeyNorm::AllHeads});
    x = x + model.norm(attended, "post_attention_layernorm");
    return x + model.norm(model.mlp(x), "post_feedforward_layernorm");
  });
}

void buildOlmo2(ModuleOp module, CompileConfig config) { buildOlmo(module, config, {}); }

void buildOlmo3(ModuleOp module, CompileConfig config) {
  buildOlmo(module, config, {.fullEvery = 4, .localFrequencies = true});
}

static void buildGemma(ModuleOp module, CompileConfig config, ModelForm form, QueryKeyNorm norm) {
  form.zeroCenteredNorms = form.scaledEmbedding = true;
  RotaryModel model(module, config, form);
  model.stack([&](Expr x) {
    const Expr attended = model.attention(model.norm(x, "input_layernorm"), {norm});
    x = x + model.norm(attended, "post_attention_layernorm");
    const Expr mixed = model.mlp(model.norm(x, "pre_feedforward_layernorm"));
    return x + model.norm(mixed, "post_feedforward_layernorm");
  });
}

void buildGemma2(ModuleOp module, CompileConfig config) {
  buildGemma(module, config, {.fullEvery = 2}, QueryKeyNorm::None);
}

void buildGemma3(ModuleOp module, CompileConfig config) {
  const int64_t period = config[keys::model::slidingWindowPattern];
  buildGemma(module, config, {.fullEvery = period, .localFrequencies = true},
             QueryKeyNorm::EachHead);
}

} // namespace gptc
