// Lays out the arena.
#include "gptc/Transforms/Passes.h"

#include "gptc/Transforms/Packing.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_PACKMEMORY
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Places the scratch buffers of `entry` from `start` on, and returns where they end.
int64_t packScratch(Block &entry, int64_t start, bool reuse) {
  const auto lifetimes = exec::scratchLifetimes(entry);
  std::vector<PackingItem> items;
  for (const auto &[buffer, lifetime] : lifetimes)
    items.push_back({roundUp(exec::bytesOf(buffer), bufferAlignment), reuse ? lifetime.first : 0,
                     reuse ? lifetime.last : 0});
  int64_t end = start;
  for (auto [buffer, item, offset] : llvm::zip(lifetimes.keys(), items, packItems(items))) {
    buffer.getDefiningOp<exec::AllocOp>().setArena(start + offset);
    end = std::max(end, start + offset + item.bytes);
  }
  return end;
}

struct PackMemory : impl::PackMemoryBase<PackMemory> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    int64_t stateEnd = 0;
    for (auto state : module.getOps<gpt::StateOp>()) {
      if (state.getWithin())
        continue;
      state.setArena(stateEnd);
      stateEnd += roundUp(state.getBytes(), bufferAlignment);
    }
    int64_t end = stateEnd;
    for (auto entry : module.getOps<func::FuncOp>())
      for (Block &block : entry.getBody())
        end = std::max(end, packScratch(block, stateEnd, reuse));
    module->setAttr(exec::arenaBytesAttrName, Builder(module).getI64IntegerAttr(end));
  }
};

} // namespace
} // namespace gptc
