// Turns a kernel that computes one element into one that computes a row, in sweeps. A value's level
// is the number of sweeps that must finish before it can be computed.
#include "gptc/Transforms/Passes.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_STAGEKERNELS
#include "gptc/Transforms/Passes.h.inc"

namespace {

class Stager {
public:
  explicit Stager(exec::KernelOp kernel)
      : ops(llvm::to_vector(llvm::make_pointer_range(*kernel.getBody()))),
        builder(OpBuilder::atBlockEnd(kernel.getBody())), location(kernel.getLoc()) {
    for (Operation *op : ops)
      classify(op);
  }

  void run() {
    for (int level = 0; level <= lastLevel; ++level) {
      for (Operation *op : ops)
        if (!facts[op].varies && facts[op].level == level && op->getNumResults())
          builder.clone(*op, perRow);
      buildSweep(level);
    }
    for (Operation *op : ops)
      if (!facts[op].varies && !op->getNumResults())
        builder.clone(*op, perRow);
    for (Operation *op : llvm::reverse(ops))
      op->erase();
  }

private:
  struct Facts {
    int level = 0;
    bool varies = false; ///< Whether the op runs for each column.
  };

  void classify(Operation *op) {
    Facts own;
    own.varies = exec::variesWithColumn(op).value_or(false);
    for (Value operand : op->getOperands()) {
      Operation *source = operand.getDefiningOp();
      if (!source)
        continue;
      const bool reduced = isa<exec::ReduceOp>(source);
      own.level = std::max(own.level, facts[source].level + reduced);
      own.varies |= facts[source].varies && !reduced;
    }
    facts[op] = own;
    lastLevel = std::max(lastLevel, own.level);
  }

  /// The ops that the sweep at `level` runs: its effects and reductions, and what they need.
  DenseSet<Operation *> neededAt(int level) {
    DenseSet<Operation *> needed;
    for (Operation *op : llvm::reverse(ops)) {
      const bool root = isa<exec::ReduceOp>(op) || !op->getNumResults();
      if (!facts[op].varies || (root ? facts[op].level != level : !needed.contains(op))) {
        needed.erase(op);
        continue;
      }
      needed.insert(op);
      if (root || !stored.contains(op->getResult(0)))
        for (Value operand : op->getOperands())
          if (Operation *source = operand.getDefiningOp())
            needed.insert(source);
    }
    return needed;
  }

  /// Records which values can be reloaded from what `store` wrote, instead of being recomputed.
  void remember(exec::StoreOp store) {
    const Type element = store.getBuffer().getType().getElementType();
    if (element == store.getValue().getType())
      stored[store.getValue()] = store;
    for (Operation *user : store.getValue().getUsers())
      if (auto round = dyn_cast<exec::RoundOp>(user); round && round.getHalf() == element)
        stored[round] = store;
  }

  void buildSweep(int level) {
    const DenseSet<Operation *> needed = neededAt(level);
    if (needed.empty())
      return;
    SmallVector<exec::ReduceOp> reductions;
    for (Operation *op : ops)
      if (isa<exec::ReduceOp>(op) && needed.contains(op))
        reductions.push_back(cast<exec::ReduceOp>(op));
    auto sweep = exec::SweepOp::create(
        builder, location, SmallVector<Type>(reductions.size(), builder.getF32Type()),
        llvm::map_to_vector(reductions, [](exec::ReduceOp op) { return op.getLogSumExp(); }),
        nullptr);

    const auto maxima =
        llvm::map_to_vector(reductions, [](exec::ReduceOp op) { return op.getMax(); });
    if (llvm::is_contained(maxima, true))
      sweep.setMax(ArrayRef(maxima));
    const OpBuilder::InsertionGuard guard(builder);
    builder.createBlock(&sweep.getRegion());
    IRMapping values = perRow;
    for (Operation *op : ops) {
      if (!needed.contains(op) || !op->getNumResults() || isa<exec::ReduceOp>(op))
        continue;
      const Value result = op->getResult(0);
      if (exec::StoreOp store = stored.lookup(result))
        values.map(result, exec::LoadOp::create(builder, location, result.getType(),
                                                store.getBuffer(), store.getMap(), nullptr));
      else
        builder.clone(*op, values);
    }
    // Stores come last, so that an output can take an input's memory.
    for (Operation *op : ops) {
      if (!needed.contains(op) || op->getNumResults())
        continue;
      builder.clone(*op, values);
      if (auto store = dyn_cast<exec::StoreOp>(op))
        remember(store);
    }
    exec::YieldOp::create(builder, location,
                          llvm::map_to_vector(reductions, [&](exec::ReduceOp op) {
                            return values.lookupOrDefault(Value(op.getValue()));
                          }));
    for (auto [reduction, result] : llvm::zip(reductions, sweep.getResults()))
      perRow.map(Value(reduction), result);
  }

  SmallVector<Operation *> ops;
  OpBuilder builder;
  Location location;
  DenseMap<Operation *, Facts> facts;
  int lastLevel = 0;
  IRMapping perRow;
  DenseMap<Value, exec::StoreOp> stored;
};

struct StageKernels : impl::StageKernelsBase<StageKernels> {
  void runOnOperation() override {
    for (auto kernel : getOperation().getOps<exec::KernelOp>())
      if (kernel.getOps<exec::SweepOp>().empty())
        Stager(kernel).run();
  }
};

} // namespace
} // namespace gptc
