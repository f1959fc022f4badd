// Reverse-mode differentiation of a flat graph. There is no tape: a gradient op simply uses the
// forward values that it needs, which keeps them alive.
#include "gptc/Transforms/Passes.h"

#include "Rewrites.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_AUTODIFF
#include "gptc/Transforms/Passes.h.inc"

namespace {

class Differentiator {
public:
  Differentiator(gpt::BackwardOp request, SymbolTable &symbols)
      : request(request), symbols(symbols), builder(request.getContext()) {}

  LogicalResult run() {
    const SmallVector<Operation *> forward = findActiveOps(&request->getBlock()->front());
    if (!active.contains(request.getLoss()))
      return request.emitError("the loss depends on no parameter");
    builder.setInsertionPoint(request);
    builder.setOrigin(gpt::Phase::Backward, "seed");
    contribute(request.getLoss(), request.getSeed(), /*fresh=*/false);
    if (failed(differentiateAll(forward)))
      return failure();
    Block *block = request->getBlock();
    request.erase();
    eraseDeadOps(*block);
    return success();
  }

private:
  gpt::StateOp parameterOf(Value value) {
    auto read = value.getDefiningOp<gpt::ReadOp>();
    auto state = read ? symbols.lookup<gpt::StateOp>(read.getState()) : nullptr;
    if (state && state.getKind() == gpt::Kind::Copy && state.getParameter())
      state = symbols.lookup<gpt::StateOp>(*state.getParameter());
    return state && state.getKind() == gpt::Kind::Parameter ? state : nullptr;
  }

  /// The ops from `first` up to the request that depend on a parameter.
  SmallVector<Operation *> findActiveOps(Operation *first) {
    SmallVector<Operation *> ops;
    for (Operation *op = first; op != request; op = op->getNextNode()) {
      if (llvm::any_of(op->getOperands(), [&](Value value) { return active.contains(value); })) {
        ops.push_back(op);
        active.insert_range(op->getResults());
      } else if (op->getNumResults() == 1 && parameterOf(op->getResult(0))) {
        active.insert(op->getResult(0));
      }
    }
    return ops;
  }

  LogicalResult differentiateAll(ArrayRef<Operation *> ops) {
    return success(llvm::all_of(llvm::reverse(ops),
                                [&](Operation *op) { return succeeded(differentiate(op)); }));
  }

  /// The decomposition is built in the backward pass, so the op keeps only its operands alive.
  LogicalResult differentiateDecomposition(gpt::Decomposable op, ArrayRef<Value> ofResults) {
    Operation *before = request->getPrevNode();
    builder.setOrigin(gpt::Phase::Backward, gpt::originOf(op).getName(),
                      gpt::originOf(op).getLayer());
    const SmallVector<Value> results = decompose(op, builder);
    const SmallVector<Operation *> ops = findActiveOps(before->getNextNode());
    for (auto [result, gradient] : llvm::zip(results, ofResults))
      if (gradient)
        contribute(result, gradient, /*fresh=*/false);
    return differentiateAll(ops);
  }

  LogicalResult differentiate(Operation *op) {
    gpt::Gradients local;
    for (Value result : op->getResults())
      local.ofResults.push_back(gradients.lookup(result));
    if (llvm::none_of(local.ofResults, [](Value gradient) { return !!gradient; }))
      return success();
    auto rule = dyn_cast<gpt::Differentiable>(op);
    if (!rule && isa<gpt::Decomposable>(op))
      return differentiateDecomposition(cast<gpt::Decomposable>(op), local.ofResults);
    if (!rule)
      return op->emitOpError("has no gradient, but lies between a parameter and the loss");
    for (Value operand : op->getOperands())
      local.wanted.push_back(active.contains(operand));
    local.ofOperands.resize(op->getNumOperands());

    const gpt::OriginAttr origin = gpt::originOf(op);
    builder.setOrigin(gpt::Phase::Backward, (origin.getName() + "_grad").str(), origin.getLayer());
    Operation *before = request->getPrevNode();
    gpt::ExprBuilder b(builder, op->getLoc());
    if (failed(rule.differentiate(b, local)))
      return failure();

    llvm::SmallPtrSet<Operation *, 8> made;
    for (Operation *added = before->getNextNode(); added != request; added = added->getNextNode())
      made.insert(added);
    for (auto [operand, wanted, gradient] :
         llvm::zip(op->getOperands(), local.wanted, local.ofOperands))
      if (wanted && gradient)
        contribute(operand, gradient, made.contains(gradient.getDefiningOp()));
    return success();
  }

  /// Adds `gradient` to that of `value`. One that is `fresh` goes into its parameter's state at
  /// once, where its producer can do the adding.
  void contribute(Value value, Value gradient, bool fresh) {
    gpt::ExprBuilder b(builder, value.getLoc());
    if (gpt::StateOp parameter = parameterOf(value)) {
      const OpBuilder::InsertionGuard guard(builder);
      if (fresh)
        builder.setInsertionPointAfterValue(gradient);
      b.create<gpt::AccumulateOp>(gradientState(parameter).getSymName(),
                                  b(gradient).convert(builder.getF32Type()));
      return;
    }
    Value &sum = gradients[value];
    sum = (sum ? b(sum) + b(gradient) : b(gradient)).convert(gpt::typeOf(value).getElementType());
  }

  gpt::StateOp gradientState(gpt::StateOp parameter) {
    if (auto state = symbols.lookup<gpt::StateOp>(parameter.getCompanionName(gpt::Kind::Gradient)))
      return state;
    OpBuilder declarations(parameter->getNextNode());
    gpt::StateOp state = parameter.createCompanion(declarations, gpt::Kind::Gradient);
    symbols.insert(state);
    return state;
  }

  gpt::BackwardOp request;
  SymbolTable &symbols;
  gpt::OriginBuilder builder;
  DenseSet<Value> active;
  DenseMap<Value, Value> gradients;
};

struct Autodiff : impl::AutodiffBase<Autodiff> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto function : getOperation().getOps<func::FuncOp>())
      for (gpt::BackwardOp request : llvm::to_vector(function.getOps<gpt::BackwardOp>()))
        if (failed(Differentiator(request, symbols).run()))
          return signalPassFailure();
  }
};

} // namespace
} // namespace gptc
