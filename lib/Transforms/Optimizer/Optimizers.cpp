#include "gptc/Transforms/Optimizers.h"

#include "AdamW.mlir.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;

namespace gptc {

StringRef adamWGraph() { return embedded::adamW; }

gpt::OptimizerOp optimizerOf(ModuleOp module) {
  if (auto stated = module.getOps<gpt::OptimizerOp>(); !stated.empty())
    return *stated.begin();
  const auto parsed = parseSourceString<ModuleOp>(adamWGraph(), module.getContext());
  auto adamW = cast<gpt::OptimizerOp>(parsed.get().getBody()->front());
  adamW->moveBefore(module.getBody(), module.getBody()->begin());
  adamW->walk([&](Operation *op) { op->setLoc(UnknownLoc::get(op->getContext())); });
  adamW.setKernel("adamw");
  return adamW;
}

} // namespace gptc
