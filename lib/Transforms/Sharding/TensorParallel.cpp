// Splits parameters among the tensor ranks. Propagation.cpp propagates the splits through the ops.
#include "gptc/Transforms/Passes.h"

#include "Forms.h"
#include "Propagation.h"
#include "lib/Transforms/Utils/MetricStates.h"
#include "lib/Transforms/Utils/Rewrites.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_TENSORPARALLEL
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Maps the weight and bias of each projection or convolution to the sizes of the pieces packed in
/// its output.
DenseMap<Operation *, SmallVector<int64_t>> findPackedOutputs(ModuleOp module,
                                                              const SymbolTable &symbols) {
  DenseMap<Operation *, SmallVector<int64_t>> packed;
  const auto note = [&](Operation *projection, int64_t copies) {
    const Value result = projection->getResult(0);
    SmallVector<int64_t> own = findPieces(result, gpt::typeOf(result).getRank() - 1), pieces;
    if (own.empty() && copies > 1)
      own = {gpt::shapeOf(result).back()};
    for (; copies > 0; --copies)
      pieces.append(own);
    for (const Value operand : projection->getOperands().drop_front())
      if (auto read = operand.getDefiningOp<gpt::ReadOp>(); read && !pieces.empty())
        packed.try_emplace(parameterOf(symbols.lookup<gpt::StateOp>(read.getState()), symbols),
                           pieces);
  };
  module.walk([&](Operation *op) {
    if (isa<gpt::LinearOp>(op) || isConvolution(op))
      note(op, 1);
  });
  module.walk([&](gpt::GroupedLinearOp experts) {
    note(experts, gpt::shapeOf(experts.getCounts()).front());
  });
  return packed;
}

LogicalResult splitStates(ModuleOp module, int64_t ranks) {
  const SymbolTable symbols(module);
  const auto packed = findPackedOutputs(module, symbols);
  for (auto state : module.getOps<gpt::StateOp>()) {
    gpt::StateOp parameter = parameterOf(state, symbols);
    gpt::Role role = parameter.getRole().value_or(gpt::Role::Replicated);
    if (const ArrayRef<int64_t> whole = state.getTensorType().getShape();
        role == gpt::Role::Vocabulary && !whole.empty() && whole.front() % ranks) {
      emitWarning(parameter.getLoc())
          << "each tensor rank holds all " << whole.front() << " rows: " << ranks
          << " ranks cannot share them evenly, and the ops on the logits rule out padding";
      role = gpt::Role::Replicated;
    }
    if (role == gpt::Role::Replicated) {
      if (state.getKind() == gpt::Kind::Gradient || isMetricSum(state))
        state.setPartial(Axes::Tensor);
      continue;
    }
    SmallVector<int64_t> shape(state.getTensorType().getShape());
    const size_t dimension = role == gpt::Role::Row;
    if (shape.size() <= dimension || shape.size() > 2)
      return state.emitError() << "has rank " << shape.size() << ", which its role cannot split";
    SmallVector<int64_t> segments{shape[dimension]};
    if (role == gpt::Role::Column && packed.contains(parameter)) {
      segments = packed.at(parameter);
      const int64_t scale = shape[dimension] / gpt::sumOf(segments);
      for (int64_t &segment : segments)
        segment *= scale;
    }
    for (const int64_t segment : segments)
      if (segment % ranks)
        return state.emitError() << "has a segment of " << segment << " in dimension " << dimension
                                 << ", which " << ranks << " ranks cannot share evenly";
    shape[dimension] /= ranks;
    state.setType(state.getTensorType().clone(shape));
    state.setSplit(gpt::SplitAttr::get(module.getContext(), dimension, segments), Axes::Tensor);
  }
  return success();
}

struct TensorParallel : impl::TensorParallelBase<TensorParallel> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(addAxis(module, Axes::Tensor, ranks)) || failed(splitStates(module, ranks)))
      return signalPassFailure();
    const SymbolTable symbols(module);
    for (auto entry : module.getOps<func::FuncOp>()) {
      if (!entry.isExternal() && entry.front().without_terminator().empty())
        continue;
      if (entry.getNumArguments() || !entry.getBody().hasOneBlock() ||
          !propagateShardings(entry.front(), symbols, ranks)) {
        entry.emitError("expected an entry point that reads the tokens");
        return signalPassFailure();
      }
    }
  }
};

} // namespace
} // namespace gptc
