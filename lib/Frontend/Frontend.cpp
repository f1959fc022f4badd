#include "gptc/Frontend/Frontend.h"

#include "Families.h"
#include "GraphFile.h"
#include "gptc/Dialect/Gpt/Layers.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <map>

using namespace mlir;

namespace gptc {

OwningOpRef<ModuleOp> buildForwardGraph(MLIRContext &context, CompileConfig config) {
  context.loadDialect<gpt::GptDialect, func::FuncDialect>();
  if (config.has(keys::model::graphSource))
    return readGraph(context, config);
  const std::string family = config[keys::model::modelType];
  OwningOpRef<ModuleOp> module = ModuleOp::create(NameLoc::get(StringAttr::get(&context, family)));
  const std::map<std::string, FamilyBuilder *> builders{{"deepseek_v3", buildDeepseekV3},
                                                        {"gemma2", buildGemma2},
                                                        {"gemma3", buildGemma3},
                                                        {"gemma3_text", buildGemma3},
                                                        {"gpt2", buildGpt2},
                                                        {"gpt_neox", buildGptNeoX},
                                                        {"gpt_oss", buildGptOss},
                                                        {"llama", buildLlama},
                                                        {"mistral", buildLlama},
                                                        {"mixtral", buildLlama},
                                                        {"olmo2", buildOlmo2},
                                                        {"olmo3", buildOlmo3},
                                                        {"phi3", buildPhi3},
                                                        {"qwen2", buildQwen2},
                                                        {"qwen3", buildQwen3},
                                                        {"qwen3_5", buildQwen35},
                                                        {"qwen3_5_text", buildQwen35},
                                                        {"qwen3_moe", buildQwen3Moe},
                                                        {"smollm3", buildLlama}};
  builders.at(family)(*module, config);
  return module;
}

int64_t layersWithEveryKind(CompileConfig config) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  int64_t layers = 1;
  buildForwardGraph(context, config)->walk([&](gpt::RepeatOp repeat) {
    const SmallVector<int64_t> kinds = repeat.getKinds();
    layers = llvm::max_element(kinds) - kinds.begin() + 1;
  });
  return layers;
}

std::map<std::string, std::vector<int64_t>> externalShapes(CompileConfig config) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  const OwningOpRef<ModuleOp> module = buildForwardGraph(context, config);
  std::map<std::string, std::vector<int64_t>> shapes;
  const gpt::LayeredStates layered(*module);
  for (auto state : module.get().getOps<gpt::StateOp>()) {
    for (const gpt::ExternalAttr external : state.getFileTensors()) {
      std::vector<int64_t> shape = state.getTensorType().getShape().vec();
      if (!shape.empty())
        shape.front() = external.getRows();
      if (external.getTransposed())
        std::ranges::reverse(shape);
      for (const std::string &name : layered.namesOf(state, external))
        shapes.emplace(name, shape);
    }
  }
  return shapes;
}

} // namespace gptc
