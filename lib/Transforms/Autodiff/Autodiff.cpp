// Builds the backward pass, and adds what reaches each parameter to its gradient.
#include "gptc/Transforms/Passes.h"

#include "lib/Transforms/Utils/Backpropagation.h"
#include "lib/Transforms/Utils/Rewrites.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_AUTODIFF
#include "gptc/Transforms/Passes.h.inc"

namespace {

class Differentiator {
public:
  explicit Differentiator(SymbolTable &symbols)
      : symbols(symbols), builder(symbols.getOp()->getContext()) {}

  LogicalResult run(MutableArrayRef<gpt::BackwardOp> requests) {
    gpt::BackwardOp last = requests.back();
    Block &block = *last->getBlock();
    Backpropagation backward(builder, last, [&](Value leaf, Value gradient, bool fresh) {
      accumulate(leaf, gradient, fresh);
    });
    for (auto read : block.getOps<gpt::ReadOp>())
      if (trainedParameterOf(read))
        backward.addLeaf(read);
    const SmallVector<Operation *> forward = backward.findActiveOps(&block.front());
    builder.setInsertionPoint(last);
    builder.setOrigin(gpt::Phase::Backward, "seed");
    for (gpt::BackwardOp request : requests)
      backward.contribute(request.getLoss(), request.getSeed());
    if (failed(backward.run(forward)))
      return failure();
    if (!trains)
      return last.emitError("the loss depends on no parameter that is trained");
    for (const gpt::BackwardOp request : requests)
      request->erase();
    eraseDeadOps(block);
    return success();
  }

private:
  gpt::StateOp trainedParameterOf(gpt::ReadOp read) const {
    auto state = symbols.lookup<gpt::StateOp>(read.getState());
    if (state.getKind() == gpt::Kind::Copy)
      state = parameterOf(state, symbols);
    return state.isTrained() ? state : nullptr;
  }

  /// A `fresh` gradient is accumulated right after its producer, so that the producer can do the
  /// add.
  void accumulate(Value leaf, Value gradient, bool fresh) {
    gpt::ExprBuilder b(builder, leaf.getLoc());
    const OpBuilder::InsertionGuard guard(builder);
    if (fresh)
      builder.setInsertionPointAfterValue(gradient);
    gpt::StateOp state = gradientState(trainedParameterOf(leaf.getDefiningOp<gpt::ReadOp>()));
    b.create<gpt::AccumulateOp>(state.getSymName(), b(gradient).convert(builder.getF32Type()));
    trains = true;
  }

  gpt::StateOp gradientState(gpt::StateOp parameter) {
    if (auto state = symbols.lookup<gpt::StateOp>(parameter.getCompanionName(gpt::Kind::Gradient)))
      return state;
    OpBuilder declarations(parameter->getNextNode());
    gpt::StateOp state = parameter.createCompanion(declarations, gpt::Kind::Gradient);
    symbols.insert(state);
    return state;
  }

  SymbolTable &symbols;
  gpt::OriginBuilder builder;
  bool trains = false;
};

struct Autodiff : impl::AutodiffBase<Autodiff> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (auto requests = llvm::to_vector(function.getOps<gpt::BackwardOp>());
          !requests.empty() && failed(Differentiator(symbols).run(requests)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace gptc
