// Lays out the device's arena and the host's.
#include "gptc/Transforms/Passes.h"

#include "gptc/Analysis/Packing.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_PACKMEMORY
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Places the scratch buffers of `entry` from `start` on, and returns where they end.
int64_t packScratch(Block &entry, int64_t start, bool host, bool reuse) {
  auto lifetimes = exec::scratchLifetimes(entry);
  lifetimes.remove_if([&](const std::pair<Value, exec::Lifetime> &each) {
    return each.first.getDefiningOp<exec::AllocOp>().getHost() != host;
  });
  std::vector<PackingItem> items;
  for (const auto &[buffer, lifetime] : lifetimes)
    items.push_back({roundUp(exec::bytesOf(buffer), bufferAlignment), reuse ? lifetime.first : 0,
                     reuse ? lifetime.last : 0});
  int64_t end = start;
  for (auto [buffer, item, offset] :
       llvm::zip(llvm::make_first_range(lifetimes), items, packItems(items))) {
    buffer.getDefiningOp<exec::AllocOp>().setArena(start + offset);
    end = std::max(end, start + offset + item.bytes);
  }
  return end;
}

struct PackMemory : impl::PackMemoryBase<PackMemory> {
  using Base::Base;

  /// Returns the arena's size.
  int64_t pack(bool host) {
    ModuleOp module = getOperation();
    int64_t stateEnd = 0;
    for (auto state : module.getOps<gpt::StateOp>()) {
      if (state.getWithin() || state.getHost() != host)
        continue;
      state.setArena(stateEnd);
      stateEnd += roundUp(state.getBytes(), bufferAlignment);
    }
    int64_t end = stateEnd;
    for (auto entry : module.getOps<func::FuncOp>())
      for (Block &block : entry.getBody())
        end = std::max(end, packScratch(block, stateEnd, host, reuse));
    return end;
  }

  void runOnOperation() override {
    Builder builder(getOperation());
    getOperation()->setAttr(exec::arenaBytesAttrName, builder.getI64IntegerAttr(pack(false)));
    if (const int64_t bytes = pack(true))
      getOperation()->setAttr(exec::hostBytesAttrName, builder.getI64IntegerAttr(bytes));
  }
};

} // namespace
} // namespace gptc
