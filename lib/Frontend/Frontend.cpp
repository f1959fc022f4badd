#include "gptc/Frontend/Frontend.h"

#include "GraphFile.h"
#include "ModelBuilder.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;

namespace gptc {

OwningOpRef<ModuleOp> buildForwardGraph(MLIRContext &context, const Config &config) {
  context.loadDialect<gpt::GptDialect, func::FuncDialect>();
  if (config.has("model.graph"))
    return readGraph(context, config);
  const std::string family = config.text("model.model_type");
  OwningOpRef<ModuleOp> module = ModuleOp::create(NameLoc::get(StringAttr::get(&context, family)));
  const auto build = llvm::StringSwitch<void (*)(ModuleOp, const Config &)>(family)
                         .Case("gpt2", buildGpt2)
                         .Cases({"llama", "mistral", "mixtral"}, buildLlama)
                         .Case("olmo2", buildOlmo2)
                         .Case("qwen2", buildQwen2)
                         .Case("qwen3", buildQwen3)
                         .DefaultUnreachable("the configuration admits no other family");
  build(*module, config);
  return module;
}

std::map<std::string, std::vector<int64_t>> externalShapes(const Config &config) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  const OwningOpRef<ModuleOp> module = buildForwardGraph(context, config);
  std::map<std::string, std::vector<int64_t>> shapes;
  for (auto state : module.get().getOps<gpt::StateOp>()) {
    for (auto external : state.getExternalsAttr().getAsRange<gpt::ExternalAttr>()) {
      std::vector<int64_t> shape = state.getTensorType().getShape().vec();
      shape.front() = external.getRows();
      if (external.getTransposed())
        std::ranges::reverse(shape);
      const auto [before, after] = external.getName().split(gpt::StateOp::layerPlaceholder);
      if (!state.getLayers())
        shapes.emplace(before, shape);
      for (uint64_t layer = 0; layer < state.getLayers().value_or(0); ++layer)
        shapes.emplace((before + Twine(layer) + after).str(), shape);
    }
  }
  return shapes;
}

} // namespace gptc
