#include "gptc/Frontend/Frontend.h"

#include "GraphFile.h"
#include "ModelBuilder.h"

#include <map>

using namespace mlir;

namespace gptc {

OwningOpRef<ModuleOp> buildForwardGraph(MLIRContext &context, CompileConfig config) {
  context.loadDialect<gpt::GptDialect, func::FuncDialect>();
  if (config.has(keys::model::graphSource))
    return readGraph(context, config);
  const std::string family = config[keys::model::modelType];
  OwningOpRef<ModuleOp> module = ModuleOp::create(NameLoc::get(StringAttr::get(&context, family)));
  const std::map<std::string, void (*)(ModuleOp, CompileConfig)> builders{
      {"gpt2", buildGpt2},     {"llama", buildLlama}, {"mistral", buildLlama},
      {"mixtral", buildLlama}, {"olmo2", buildOlmo2}, {"qwen2", buildQwen2},
      {"qwen3", buildQwen3}};
  builders.at(family)(*module, config);
  return module;
}

std::map<std::string, std::vector<int64_t>> externalShapes(CompileConfig config) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  const OwningOpRef<ModuleOp> module = buildForwardGraph(context, config);
  std::map<std::string, std::vector<int64_t>> shapes;
  for (auto state : module.get().getOps<gpt::StateOp>()) {
    for (const gpt::ExternalAttr external : state.getFileTensors()) {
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
