// Trades a little arithmetic for the memory of norm, activation and rotary outputs.
//
//   dW = matmul(dy, gelu(h))              dg = matmul(dy, W)
//   dg = matmul(dy, W)              =>    g = gelu(h);  dh = gelu_grad(h, dg)     one kernel
//   dh = gelu_grad(h, dg)                 dW = matmul(dy, g)
#include "gptc/Transforms/Passes.h"

#include "LayerWork.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_REMATERIALIZE
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// The first op after `op` that no generated kernel can reach past.
Operation *nextBarrier(Operation *op) {
  do
    op = op->getNextNode();
  while (!isFusionBarrier(op));
  return op;
}

/// If `user` computes a weight gradient and the kernel after the input-gradient GEMM loads `input`,
/// moves `user` past that kernel and returns the op that loads `input`. Otherwise returns null.
Operation *delayWeightGradient(Value input, Operation *user) {
  auto accumulate = dyn_cast<gpt::AccumulateOp>(user->getNextNode());
  if (!user->hasTrait<gpt::MatmulLike>() || !accumulate || !user->hasOneUse() ||
      accumulate.getValue().getDefiningOp() != user)
    return nullptr;
  Operation *inputGradient = nextBarrier(user);
  if (!inputGradient->hasTrait<gpt::MatmulLike>() || !inputGradient->hasTrait<gpt::Accumulating>())
    return nullptr;
  Operation *end = nextBarrier(inputGradient);
  for (Operation *next = inputGradient->getNextNode(); next != end; next = next->getNextNode()) {
    if (llvm::is_contained(next->getOperands(), input)) {
      user->moveBefore(end);
      accumulate->moveBefore(end);
      return next;
    }
  }
  return nullptr;
}

bool feedsColumnParallel(Operation *op, const SymbolTable &symbols) {
  return llvm::any_of(op->getUsers(), [&](Operation *user) {
    auto linear = dyn_cast<gpt::LinearOp>(user);
    auto read = linear ? linear.getWeight().getDefiningOp<gpt::ReadOp>() : nullptr;
    return read && parameterOf(symbols.lookup<gpt::StateOp>(read.getState()), symbols).getRole() ==
                       gpt::Role::Column;
  });
}

/// Appends, in dependency order, the forward ops that recompute `op`'s operands from `kept` values.
/// Returns false if that takes more than a short chain of cheap ops.
bool findSources(Operation *op, const DenseSet<Value> &kept, llvm::SetVector<Operation *> &sources,
                 int depth = 6) {
  return llvm::all_of(op->getOperands(), [&](Value operand) {
    Operation *source = operand.getDefiningOp();
    if (isa_and_present<gpt::ReadOp, gpt::ConstantOp>(source) || kept.contains(rootOf(operand)) ||
        sources.contains(source))
      return true;
    if (!source || !(source->hasTrait<gpt::Recomputable>() || isa<gpt::ReshapeOp>(source)) ||
        depth == 0 || !findSources(source, kept, sources, depth - 1))
      return false;
    sources.insert(source);
    return true;
  });
}

void rematerialize(Block &block, function_ref<bool(Operation *)> mayDelay) {
  DenseSet<Value> kept;
  SmallVector<Operation *> candidates;
  for (Operation &op : block) {
    if (isBackward(&op))
      kept.insert_range(llvm::map_range(op.getOperands(), rootOf));
    else if (op.hasTrait<gpt::Recomputable>())
      candidates.push_back(&op);
  }

  for (Operation *op : candidates) {
    const SmallVector<Operation *> users = llvm::filter_to_vector(op->getUsers(), isBackward);
    llvm::SetVector<Operation *> redone;
    // The fused loss's gradient runs together with the loss, so its input is not kept for long.
    if (users.empty() || !llvm::all_of(users, runsLater) || !findSources(op, kept, redone))
      continue;
    redone.insert(op);
    Operation *position = users.size() == 1 && mayDelay(op)
                              ? delayWeightGradient(redone.front()->getOperand(0), users.front())
                              : nullptr;
    if (!position)
      position = *llvm::min_element(users, std::mem_fn(&Operation::isBeforeInBlock));

    gpt::OriginBuilder builder(op->getContext());
    builder.setInsertionPoint(position);
    IRMapping copies;
    for (Operation *each : redone)
      redoForward(builder, each, copies);
    op->replaceUsesWithIf(copies.lookup(op)->getResults(),
                          [](OpOperand &use) { return isBackward(use.getOwner()); });
    kept.erase(op->getResult(0));
  }
}

struct Rematerialize : impl::RematerializeBase<Rematerialize> {
  using Base::Base;

  void runOnOperation() override {
    const SymbolTable symbols(getOperation());
    for (auto function : getOperation().getOps<func::FuncOp>())
      for (Block &block : function.getBody())
        rematerialize(block, [&](Operation *op) {
          return !tensorParallel || !feedsColumnParallel(op, symbols);
        });
  }
};

} // namespace
} // namespace gptc
