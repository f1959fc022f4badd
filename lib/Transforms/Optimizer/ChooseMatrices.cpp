// Marks the parameters that Muon updates.
#include "gptc/Transforms/Passes.h"

#include "lib/Transforms/Utils/Projections.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_CHOOSEMATRICES
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// The rows of each tensor in weights files, unless one of those holds several experts.
SmallVector<int64_t> rowsOfMatrices(gpt::StateOp weight, Operation *projection) {
  auto grouped = dyn_cast<gpt::GroupedLinearOp>(projection);
  const int64_t experts = grouped ? gpt::shapeOf(grouped.getCounts()).front() : 1;
  SmallVector<int64_t> rows = llvm::map_to_vector(
      weight.getFileTensors(), [](gpt::ExternalAttr tensor) { return tensor.getRows(); });
  const size_t each = rows.size() / experts;
  if (rows.size() % experts || ArrayRef(rows).drop_front(each) != ArrayRef(rows).drop_back(each))
    rows.assign(experts, gpt::sumOf(rows) / experts);
  return rows;
}

struct ChooseMatrices : impl::ChooseMatricesBase<ChooseMatrices> {
  void runOnOperation() override {
    for (auto &[weight, users] : Projections(getOperation()).byWeight)
      if (weight.isTrained())
        weight.setMatrices(rowsOfMatrices(weight, users.front()));
  }
};

} // namespace
} // namespace gptc
