// Groups consecutive primitives into kernels. Autodiff and the decompositions emit related ops next
// to each other, so one scan finds the groups and cannot create a cycle.
#include "gptc/Transforms/Passes.h"

#include <map>

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_FUSE
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// The space that a primitive, or a group of them, iterates over.
struct Domain {
  SmallVector<int64_t> rows;
  int64_t columns = 1;
  /// Whether this is one value for each row, which a kernel of any width can compute.
  bool perRow = true;

  static Domain of(Operation *op) {
    Domain domain;
    domain.rows = cast<gpt::HasDimensionRule>(op).getDimensionRule()->getDomain();
    if (!domain.rows.empty())
      domain.columns = domain.rows.pop_back_val();
    domain.perRow = domain.columns == 1 && isa<gpt::HasScalarForm, gpt::ExpectOp, gpt::EmbeddingOp,
                                               gpt::SumRowsOp, gpt::WriteOp, gpt::AccumulateOp>(op);
    return domain;
  }

  bool fits(const Domain &other) const {
    return rows == other.rows && (perRow || other.perRow || columns == other.columns);
  }
};

class FusionGroup {
public:
  bool empty() const { return ops.empty(); }
  bool makes(Value value) const { return ops.contains(value.getDefiningOp()); }
  bool feeds(Operation *op) const {
    return llvm::any_of(op->getOperands(), [&](Value value) { return makes(value); });
  }

  /// A kernel loads before it stores, so of two additions to one state it would lose the first.
  bool alsoAddsTo(Operation *op) const {
    auto accumulate = dyn_cast<gpt::AccumulateOp>(op);
    return accumulate && accumulated.contains(accumulate.getState());
  }

  /// Whether `op` is a view or constant that the group's ops can be moved down past.
  bool canPass(Operation *op) const {
    return (op->hasTrait<gpt::View>() || isa<gpt::ConstantOp>(op)) && !feeds(op) &&
           !(stores && isa<gpt::ReadOp>(op));
  }

  bool accepts(Operation *op, const Domain &other) const {
    // Only further writes may follow a write in a kernel, and the kernel must have a single sweep:
    // a later sweep would reload the state and find it changed.
    if (isa<gpt::WriteOp>(op) ? reduces || !feeds(op) : isa<gpt::WriteOp>(ops.back()))
      return false;
    // A lookup may read any row, and a sum over rows is complete only when the kernel ends. So no
    // lookup can read this kernel's results, and no op here can use such a sum.
    if (isa<gpt::EmbeddingOp, gpt::UniformOp>(op) && feeds(op))
      return false;
    if (llvm::any_of(op->getOperands(), [&](Value value) {
          return makes(value) && value.getDefiningOp<gpt::SumRowsOp>();
        }))
      return false;
    return !alsoAddsTo(op) && domain.fits(other);
  }

  void add(Operation *op, const Domain &other) {
    if (empty() || !other.perRow)
      domain = other;
    add(op);
  }

  void add(Operation *op) {
    ops.insert(op);
    reduces |= isa<gpt::ReduceOp>(op);
    stores |= op->getNumResults() == 0;
    if (auto accumulate = dyn_cast<gpt::AccumulateOp>(op))
      accumulated.insert(accumulate.getState());
  }

  /// Moves the ops into a fusion, and starts afresh.
  void close() {
    if (empty())
      return;
    SmallVector<Value> escaping = findResults();

    OpBuilder builder(ops.back());
    const Location location = ops.back()->getLoc();
    domain.rows.push_back(domain.columns);
    auto fusion =
        gpt::FusionOp::create(builder, location, TypeRange(ValueRange(escaping)), domain.rows);
    for (auto [inside, outside] : llvm::zip(escaping, fusion.getResults()))
      inside.replaceUsesWithIf(outside,
                               [&](OpOperand &use) { return !ops.contains(use.getOwner()); });
    Block *body = builder.createBlock(&fusion.getRegion());
    for (Operation *op : ops)
      op->moveBefore(body, body->end());
    gpt::YieldOp::create(builder, location, escaping);
    *this = FusionGroup();
  }

private:
  /// The values that later ops use. One that two passes have each recomputed is stored only once.
  SmallVector<Value> findResults() {
    const auto escapes = [&](OpOperand &use) { return !ops.contains(use.getOwner()); };
    SmallVector<Value> results;
    for (Operation *op : ops)
      for (const Value result : op->getResults())
        if (llvm::any_of(result.getUses(), escapes))
          results.push_back(result);
    if (results.size() < 2)
      return results;
    DenseMap<Value, Value> stored;
    llvm::erase_if(results, [&](Value result) {
      const auto [twin, isNew] = stored.try_emplace(firstLike(result), result);
      if (!isNew)
        result.replaceAllUsesWith(twin->second);
      return !isNew;
    });
    for (Operation *op : llvm::to_vector(llvm::reverse(ops))) {
      if (op->getNumResults() && op->use_empty()) {
        ops.remove(op);
        op->erase();
      }
    }
    return results;
  }

  /// Value numbering: the first value seen that is computed as `value` is.
  Value firstLike(Value value) {
    Operation *op = value.getDefiningOp();
    if (!op || op->getNumResults() != 1 ||
        !(ops.contains(op) || op->hasTrait<gpt::View>() || isa<gpt::ConstantOp>(op)))
      return value;
    if (const Value known = numbers.lookup(value))
      return known;
    std::vector<const void *> key{op->getName().getAsOpaquePointer(),
                                  value.getType().getAsOpaquePointer(),
                                  op->getPropertiesAsAttribute().getAsOpaquePointer()};
    for (const Value operand : op->getOperands())
      key.push_back(firstLike(operand).getAsOpaquePointer());
    return numbers[value] = computations.try_emplace(std::move(key), value).first->second;
  }

  DenseMap<Value, Value> numbers;
  std::map<std::vector<const void *>, Value> computations;
  llvm::SetVector<Operation *> ops;
  DenseSet<StringRef> accumulated;
  Domain domain;
  bool reduces = false, stores = false;
};

struct Fuse : impl::FuseBase<Fuse> {
  using Base::Base;

  /// The op that can do `op`'s accumulation itself, if there is one.
  Operation *foldingProducer(Operation *op, const FusionGroup &group) const {
    auto accumulate = dyn_cast<gpt::AccumulateOp>(op);
    if (!foldAccumulation || !accumulate || !accumulate.getValue().hasOneUse())
      return nullptr;
    Operation *producer = accumulate.getValue().getDefiningOp();
    if (isa_and_present<gpt::SumRowsOp>(producer) && group.feeds(op) && !group.alsoAddsTo(op))
      return producer;
    return producer && producer == op->getPrevNode() && producer->hasTrait<gpt::Accumulating>()
               ? producer
               : nullptr;
  }

  void fuse(Block &block) const {
    FusionGroup group;
    for (Operation &op : llvm::make_early_inc_range(block)) {
      if (!op.hasTrait<gpt::Primitive>()) {
        if (!group.canPass(&op))
          group.close();
      } else if (Operation *producer = foldingProducer(&op, group)) {
        if (isa<gpt::SumRowsOp>(producer))
          group.add(&op);
        else
          cast<gpt::AccumulateOp>(op).setFolded(true);
      } else {
        const Domain domain = Domain::of(&op);
        if (!group.empty() && !(merge && group.accepts(&op, domain)))
          group.close();
        group.add(&op, domain);
      }
    }
  }

  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      for (Block &block : function.getBody())
        fuse(block);
  }
};

} // namespace
} // namespace gptc
