// transformers 5 holds all of a layer's experts in two tensors, and can save them that way.
#include "support/config/ExpertFiles.h"

#include "support/tensors/StackedExperts.h"

namespace gptc {

static StackedExperts stackedFormOf(std::string_view modelType) {
  if (modelType == "mixtral")
    return {.ownModule = "block_sparse_moe.experts.", .gate = "w1", .up = "w3", .down = "w2"};
  if (modelType == "gpt_oss")
    return {.transposed = true, .interleaved = true};
  return {};
}

void readExpertFiles(TensorFiles &files, std::string_view modelType) {
  separateExperts(files, stackedFormOf(modelType));
  if (modelType != "mixtral")
    return;
  constexpr std::string_view router = "mlp.gate.weight";
  for (const auto &[name, shape] : TensorShapes(files.shapes()))
    if (name.ends_with(router) && !files.typeOf(name).empty())
      files.divide(name,
                   {name.substr(0, name.size() - router.size()) + "block_sparse_moe.gate.weight"},
                   shape);
}

bool needsStackedExperts(std::string_view modelType) { return modelType == "gpt_oss"; }

void stackExpertFiles(TensorFiles &files, std::string_view modelType) {
  stackExperts(files, stackedFormOf(modelType));
}

} // namespace gptc
