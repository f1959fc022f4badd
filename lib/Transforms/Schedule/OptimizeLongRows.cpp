// Speeds up kernels whose rows are too long for a cache to serve, such as the loss's.
#include "gptc/Transforms/Passes.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_OPTIMIZELONGROWS
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// The loads of the first input row that several sweeps read, 16 bytes at a time.
SmallVector<exec::LoadOp> findRereadRow(exec::KernelOp kernel, int64_t lanes) {
  llvm::MapVector<std::pair<Value, AffineMap>, SmallVector<exec::LoadOp>> rows;
  for (auto sweep : kernel.getOps<exec::SweepOp>())
    for (auto load : sweep.getOps<exec::LoadOp>())
      if (load.getMap().isFunctionOfDim(0) && !load.getIndex() &&
          load.getBuffer().getType().getElementTypeBitWidth() / 8 * lanes == 16 &&
          llvm::none_of(load.getBuffer().getUsers(), llvm::IsaPred<exec::StoreOp>))
        rows[{load.getBuffer(), load.getMap()}].push_back(load);
  for (const auto &[row, loads] : rows)
    if (loads.front()->getParentOp() != loads.back()->getParentOp())
      return loads;
  return {};
}

constexpr int64_t halfBlock = 512;

/// Whether the kernel would spill with the 64 registers that a whole block leaves each thread. A
/// sweep defers its stores, and nvcc keeps a held row's tanh from one sweep to the next.
bool needsManyRegisters(exec::KernelOp kernel) {
  return llvm::any_of(kernel.getOps<exec::SweepOp>(), [](exec::SweepOp sweep) {
    return llvm::range_size(sweep.getOps<exec::StoreOp>()) > 2 ||
           !sweep.getOps<math::TanhOp>().empty();
  });
}

void holdRow(exec::KernelOp kernel, int sm) {
  const int64_t lanes = kernel.getTeam()->back();
  const SmallVector<exec::LoadOp> loads = findRereadRow(kernel, lanes);
  // Skip kernels with column sums: they need the registers, and are norms, whose rows stay cached.
  if (loads.empty() ||
      llvm::any_of(kernel.getSums(), [](exec::SumRowsOp sum) { return sum.getPerColumn(); }))
    return;
  for (exec::LoadOp load : loads)
    load.setHeld(true);
  // If two rows fit in an SM's shared memory, one block computes while the other waits.
  const int64_t halfOfSharedMemory = (sm == 90 || sm / 10 == 10 ? 112 : sm == 80 ? 80 : 48) << 10;
  constexpr int64_t registersForTwo = 64;
  if (kernel.getColumnsAttr().getInt() / lanes * 16 <= halfOfSharedMemory &&
      !needsManyRegisters(kernel)) {
    kernel.setTeam(ArrayRef<int64_t>{halfBlock, lanes});
    kernel.setRegisters(registersForTwo);
  }
}

bool isColumnNumber(Value value) {
  if (auto converted = value.getDefiningOp<arith::SIToFPOp>())
    value = converted.getIn();
  auto index = value.getDefiningOp<exec::IndexOp>();
  return index && exec::variesWithColumn(index.getMap());
}

/// If `op` is `column == v` with v constant along the row, returns v; otherwise null.
Value soughtColumn(Operation *op) {
  auto ofIntegers = dyn_cast<arith::CmpIOp>(op);
  auto ofFloats = dyn_cast<arith::CmpFOp>(op);
  const bool equality = (ofIntegers && ofIntegers.getPredicate() == arith::CmpIPredicate::eq) ||
                        (ofFloats && ofFloats.getPredicate() == arith::CmpFPredicate::OEQ);
  if (!equality)
    return nullptr;
  for (const unsigned side : {0, 1})
    if (Value other = op->getOperand(1 - side);
        isColumnNumber(op->getOperand(side)) && other.getParentBlock() != op->getBlock())
      return other;
  return nullptr;
}

/// Rewrites column comparisons as `exec.is_column`. A sweep can test only one column this way, so
/// comparisons with other values are left unchanged.
void singleOutColumn(exec::SweepOp sweep) {
  Value column;
  for (Operation &op : llvm::make_early_inc_range(*sweep.getBody())) {
    const Value sought = soughtColumn(&op);
    if (!sought || (column && sought != column))
      continue;
    column = sought;
    OpBuilder builder(&op);
    op.replaceAllUsesWith(exec::IsColumnOp::create(builder, op.getLoc(), column));
    op.erase();
  }
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*sweep.getBody())))
    if (isa<exec::IndexOp, arith::SIToFPOp>(op) && op.use_empty())
      op.erase();
}

struct OptimizeLongRows : impl::OptimizeLongRowsBase<OptimizeLongRows> {
  using Base::Base;

  void runOnOperation() override {
    for (auto kernel : getOperation().getOps<exec::KernelOp>()) {
      if (kernel.getColumns() <= cudaShortRowColumns)
        continue;
      if (const std::optional<ArrayRef<int64_t>> team = kernel.getTeam()) {
        if (team->front() > halfBlock && needsManyRegisters(kernel))
          kernel.setTeam(ArrayRef<int64_t>{halfBlock, team->back()});
        holdRow(kernel, sm);
      }
      for (auto sweep : kernel.getOps<exec::SweepOp>())
        singleOutColumn(sweep);
    }
  }
};

} // namespace
} // namespace gptc
