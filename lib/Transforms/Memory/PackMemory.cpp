// Lays out the device's arena and the host's.
#include "gptc/Transforms/Passes.h"

#include "gptc/Analysis/Packing.h"
#include "gptc/Analysis/Stages.h"

#include <map>

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_PACKMEMORY
#include "gptc/Transforms/Passes.h.inc"

namespace {

using Lifetimes = SmallVector<std::pair<Value, exec::Lifetime>>;

/// Places the buffers from `start` on, and returns the bytes that they take.
int64_t packScratch(const Lifetimes &lifetimes, int64_t start, bool reuse) {
  std::vector<PackingItem> items;
  for (const auto &[buffer, lifetime] : lifetimes)
    items.push_back({roundUp(exec::bytesOf(buffer), bufferAlignment), reuse ? lifetime.first : 0,
                     reuse ? lifetime.last : 0});
  int64_t bytes = 0;
  for (auto [buffer, item, offset] :
       llvm::zip(llvm::make_first_range(lifetimes), items, packItems(items))) {
    buffer.getDefiningOp<exec::AllocOp>().setArena(start + offset);
    bytes = std::max(bytes, offset + item.bytes);
  }
  return bytes;
}

/// An entry point's buffers on one side.
struct EntryScratch {
  EntryScratch(Block &entry, const SymbolTable &symbols, bool host) {
    std::map<int64_t, int64_t> chunks; // By the time of the boundary that begins a task.
    for (auto [time, launch] : llvm::enumerate(entry.getOps<exec::LaunchOp>()))
      if (exec::BoundaryOp boundary = boundaryOf(launch, symbols))
        chunks[static_cast<int64_t>(time)] = boundary.getShape().chunk;
    hasTasks = !chunks.empty();
    for (auto [buffer, lifetime] : exec::scratchLifetimes(entry)) {
      auto alloc = buffer.getDefiningOp<exec::AllocOp>();
      if (alloc.getHost() != host)
        continue;
      if (const auto next = chunks.lower_bound(lifetime.first);
          next == chunks.end() || next->first > lifetime.last) {
        withinTasks.emplace_back(buffer, lifetime);
        continue;
      }
      const auto task = std::prev(chunks.upper_bound(lifetime.first));
      // A receive may start as soon as the chunk's previous task has ended.
      for (auto earlier = chunks.begin(); task->first == lifetime.first && earlier != task;
           ++earlier)
        if (earlier->second == task->second)
          lifetime.first = std::next(earlier)->first;
      alloc.setSlotOf(task->second);
      inSlots[task->second].emplace_back(buffer, lifetime);
    }
  }

  bool hasTasks;
  Lifetimes withinTasks;
  std::map<int64_t, Lifetimes> inSlots; ///< Those that outlive a task, by chunk.
};

struct PackMemory : impl::PackMemoryBase<PackMemory> {
  using Base::Base;

  /// Returns the arena's size. It has the states, then a pipeline's slots, then other scratch.
  int64_t pack(bool host) {
    ModuleOp module = getOperation();
    int64_t stateEnd = 0;
    for (auto state : module.getOps<gpt::StateOp>()) {
      if (state.getWithin() || state.getHost() != host)
        continue;
      state.setArena(stateEnd);
      stateEnd += roundUp(state.getBytes(), bufferAlignment);
    }
    const SymbolTable symbols(module);
    std::vector<EntryScratch> entries;
    int64_t slotBytes = 0;
    for (auto entry : module.getOps<func::FuncOp>())
      for (Block &block : entry.getBody())
        for (const auto &[chunk, lifetimes] : entries.emplace_back(block, symbols, host).inSlots)
          slotBytes = std::max(slotBytes, packScratch(lifetimes, stateEnd, reuse));
    if (slotBytes)
      module->setAttr(host ? hostSlotBytesAttrName : slotBytesAttrName,
                      Builder(module).getI64IntegerAttr(slotBytes));
    int64_t end = stateEnd;
    for (const EntryScratch &entry : entries) {
      const int64_t start =
          stateEnd +
          (entry.hasTasks ? std::max<int64_t>(1, countIn(module, slotsAttrName)) * slotBytes : 0);
      end = std::max(end, start + packScratch(entry.withinTasks, start, reuse));
    }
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
