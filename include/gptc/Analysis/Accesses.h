// Finds the bytes that a launch's operand covers, before buffers have places in an arena.
#pragma once

#include "gptc/Analysis/Overlap.h"
#include "gptc/Dialect/Exec/Ops.h"

namespace gptc {

class AccessFinder {
public:
  explicit AccessFinder(const mlir::SymbolTable &symbols) : symbols(symbols) {}

  /// A `by_rank` shard counts as the whole state that contains it, so the result holds on every
  /// rank.
  Access find(mlir::Value operand, bool writes) {
    const exec::Range range = exec::rangeOf(operand);
    auto buffer = range.root.getDefiningOp<exec::StateOp>();
    if (!buffer)
      return {numberOf(range.root.getDefiningOp()), range.offset, range.offset + range.bytes,
              writes};
    auto state = symbols.lookup<gpt::StateOp>(buffer.getStateAttr().getAttr());
    auto outer = state.getWithin() ? symbols.lookup<gpt::StateOp>(*state.getWithin()) : state;
    if (state.getByRank())
      return {numberOf(outer), 0, outer.getBytes(), writes};
    const int64_t begin = range.offset + state.getOffsetBytes();
    return {numberOf(outer), begin, begin + range.bytes, writes};
  }

  /// Whether `operand` is scratch that `find` has not been asked about.
  bool isNewScratch(mlir::Value operand) const {
    mlir::Operation *root = exec::rangeOf(operand).root.getDefiningOp();
    return llvm::isa<exec::AllocOp>(root) && !numbers.contains(root);
  }

private:
  int64_t numberOf(mlir::Operation *root) {
    return numbers.try_emplace(root, numbers.size()).first->second;
  }

  const mlir::SymbolTable &symbols;
  llvm::DenseMap<mlir::Operation *, int64_t> numbers;
};

} // namespace gptc
