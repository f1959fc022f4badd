// Llama, and the families that move or add a norm or a bias.
#include "RotaryModel.h"

using namespace mlir;

namespace gptc {

using gpt::Expr;

/// Also builds Mistral and Mixtral, whose sliding window is never shorter than the sequence here.
void buildLlama(ModuleOp module, CompileConfig config) {
  RotaryModel model(module, config);
  model.stack([&](Expr x) { return model.preNormBlock(x, {}); });
}

void buildQwen2(ModuleOp module, CompileConfig config) {
  RotaryModel model(module, config);
  model.stack([&](Expr x) { return model.preNormBlock(x, {.inputBias = true}); });
}

void buildQwen3(ModuleOp module, CompileConfig config) {
  RotaryModel model(module, config);
  model.stack([&](Expr x) { return model.preNormBlock(x, {.norm = QueryKeyNorm::EachHead}); });
}

void buildOlmo2(ModuleOp module, CompileConfig config) {
  RotaryModel model(module, config);
  model.stack([&](Expr x) {
    const Expr attended = model.attention(x, {.norm = QueryKeyNorm::AllHeads});
    x = x + model.norm(attended, "post_attention_layernorm");
    return x + model.norm(model.mlp(x), "post_feedforward_layernorm");
  });
}

} // namespace gptc
