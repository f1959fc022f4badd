#include "gptc/Frontend/Frontend.h"

#include "ModelBuilder.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;

namespace gptc {

OwningOpRef<ModuleOp> buildForwardGraph(MLIRContext &context, const Config &config) {
  context.loadDialect<gpt::GptDialect, func::FuncDialect>();
  const std::string family = config.text("model.model_type");
  OwningOpRef<ModuleOp> module = ModuleOp::create(NameLoc::get(StringAttr::get(&context, family)));
  const auto build = llvm::StringSwitch<void (*)(ModuleOp, const Config &)>(family)
                         .Case("gpt2", buildGpt2)
                         .Case("llama", buildLlama)
                         .DefaultUnreachable("the configuration admits no other family");
  build(*module, config);
  return module;
}

} // namespace gptc
