// transformers 5 holds all of a layer's experts in two tensors, and can save them that way.
#include "support/config/ExpertFiles.h"

#include "support/tensors/StackedExperts.h"

namespace gptc {

/// Null for a family whose files have no stacks.
static const StackedExperts *stackedFormOf(std::string_view modelType) {
  static const std::map<std::string_view, StackedExperts> forms{
      {"deepseek_v3", {}},
      {"gpt_oss", {.transposed = true, .interleaved = true}},
      {"mixtral",
       {.ownModule = "block_sparse_moe.experts.", .gate = "w1", .up = "w3", .down = "w2"}},
      {"qwen3_moe", {}}};
  const auto found = forms.find(modelType);
  return found == forms.end() ? nullptr : &found->second;
}

void nameRouters(TensorFiles &files, const std::function<bool(const std::string &)> &isOwnName) {
  constexpr std::string_view router = "mlp.gate.weight";
  for (const auto &[name, shape] : TensorShapes(files.shapes())) {
    if (!name.ends_with(router) || files.typeOf(name).empty())
      continue;
    const std::string own =
        name.substr(0, name.size() - router.size()) + "block_sparse_moe.gate.weight";
    if (isOwnName(own))
      files.divide(name, {own}, shape);
  }
}

void readExpertFiles(TensorFiles &files, std::string_view modelType) {
  if (const StackedExperts *form = stackedFormOf(modelType))
    separateExperts(files, *form);
  nameRouters(files, [&](const std::string &) { return modelType == "mixtral"; });
}

bool needsStackedExperts(std::string_view modelType) { return modelType == "gpt_oss"; }

void stackExpertFiles(TensorFiles &files, std::string_view modelType) {
  stackExperts(files, *stackedFormOf(modelType));
}

} // namespace gptc
