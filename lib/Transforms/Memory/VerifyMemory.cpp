// Replays each entry point on a map of who last wrote each byte of the arena. It shares no lifetime
// analysis with the packer, whose mistakes it is there to catch.
#include "gptc/Transforms/Passes.h"

#include "gptc/Analysis/Stages.h"

#include <map>

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_VERIFYMEMORY
#include "gptc/Transforms/Passes.h.inc"

namespace {

class Arena {
public:
  /// Gives [begin, end) to `owner`, and returns the previous owners that it overwrites.
  SmallVector<Operation *> claim(int64_t begin, int64_t end, Operation *owner) {
    SmallVector<Operation *> evicted;
    auto next = spans.lower_bound(begin);
    if (next != spans.begin() && std::prev(next)->second.end > begin)
      --next;
    for (; next != spans.end() && next->first < end; next = spans.erase(next))
      if (next->second.owner != owner)
        evicted.push_back(next->second.owner);
    spans[begin] = {end, owner};
    return evicted;
  }

private:
  struct Span {
    int64_t end;
    Operation *owner;
  };
  std::map<int64_t, Span> spans;
};

LogicalResult verifyPlace(Operation *op, std::optional<uint64_t> offset, int64_t bytes,
                          int64_t begin, int64_t end) {
  if (!offset)
    return op->emitError("has no place in the arena");
  const auto first = static_cast<int64_t>(*offset);
  if (first % bufferAlignment)
    return op->emitError() << "starts at byte " << first << ", expected a multiple of "
                           << bufferAlignment;
  if (first < begin || first + bytes > end)
    return op->emitError() << "takes bytes " << first << " to " << first + bytes << ", outside "
                           << begin << " to " << end;
  return success();
}

/// Checks the states, and returns where the last one ends.
FailureOr<int64_t> verifyStates(ModuleOp module, int64_t arenaBytes, bool host) {
  const SymbolTable symbols(module);
  Arena outer;
  Arena inner;
  int64_t end = 0;
  for (auto state : module.getOps<gpt::StateOp>()) {
    auto root = state.getWithin() ? symbols.lookup<gpt::StateOp>(*state.getWithin()) : state;
    if (!root || !root.getArena())
      return state.emitError("has no place in the arena");
    if (state.getHost() != root.getHost())
      return state.emitError("is not on the same side of the link as the state that it is within");
    if (state.getHost() != host)
      continue;
    const int64_t base = root.getArenaAttr().getInt();
    const int64_t begin = base + state.getOffsetBytes();
    const int64_t bytes = state.getBytes() * (state.getByRank() ? state.countShards() : 1);
    if (failed(
            verifyPlace(state, begin, bytes, base, std::min(arenaBytes, base + root.getBytes()))))
      return failure();
    // A `by_rank` shard overlaps its unsharded state on purpose.
    if (!state.getByRank() &&
        !(root == state ? outer : inner).claim(begin, begin + state.getBytes(), state).empty())
      return state.emitError("overlaps another state");
    end = std::max(end, begin + state.getBytes());
  }
  return end;
}

/// Other micro-batches run at a boundary, and keep off only the slots of this one's chunks.
LogicalResult verifyTasks(func::FuncOp entry, const SymbolTable &symbols) {
  std::optional<uint64_t> chunk;
  DenseMap<Operation *, int64_t> tasks;
  int64_t task = 0;
  for (auto launch : entry.getOps<exec::LaunchOp>()) {
    exec::BoundaryOp boundary = boundaryOf(launch, symbols);
    for (auto [index, operand] : llvm::enumerate(launch.getOperands())) {
      auto alloc = exec::rangeOf(operand).root.getDefiningOp<exec::AllocOp>();
      const std::optional<uint64_t> own =
          boundary && index >= launch.getInputs().size() ? boundary.getChunk() : chunk;
      if (alloc &&
          (alloc.getSlotOf() ? alloc.getSlotOf() != own
                             : boundary || tasks.try_emplace(alloc, task).first->second != task))
        return launch.emitError() << "uses operand #" << index
                                  << " beyond one task, but it is not in the slot of this chunk";
    }
    if (boundary) {
      chunk = boundary.getChunk();
      ++task;
    }
  }
  return success();
}

LogicalResult verifyEntry(func::FuncOp entry, int64_t stateEnd, int64_t arenaBytes, bool host) {
  auto module = entry->getParentOfType<ModuleOp>();
  const int64_t slotBytes = countIn(module, host ? hostSlotBytesAttrName : slotBytesAttrName);
  const bool hasSlots = llvm::any_of(entry.getOps<exec::AllocOp>(),
                                     [](exec::AllocOp alloc) { return alloc.getSlotOf(); });
  const int64_t slotsEnd = stateEnd + (hasSlots ? countIn(module, slotsAttrName) * slotBytes : 0);
  std::map<std::optional<uint64_t>, Arena> arenas; // Each chunk has a slot of its own.
  DenseSet<Operation *> written;
  DenseSet<Operation *> clobbered;
  const auto scratchOf = [&](Value buffer) {
    auto alloc = exec::rangeOf(buffer).root.getDefiningOp<exec::AllocOp>();
    return alloc && alloc.getHost() == host ? alloc : nullptr;
  };
  for (auto launch : entry.getOps<exec::LaunchOp>()) {
    const size_t inputs = launch.getInputs().size();
    for (auto [index, operand] : llvm::enumerate(launch.getInputs()))
      if (exec::AllocOp alloc = scratchOf(operand); alloc && !written.contains(alloc))
        return launch.emitError() << "reads operand #" << index << " before anything writes it";
    for (Value operand : launch.getOperands().drop_front(inputs)) {
      exec::AllocOp alloc = scratchOf(operand);
      if (!alloc || !written.insert(alloc).second)
        continue;
      const int64_t bytes = exec::bytesOf(alloc);
      const bool inSlot = alloc.getSlotOf().has_value();
      if (failed(verifyPlace(alloc, alloc.getArena(), bytes, inSlot ? stateEnd : slotsEnd,
                             inSlot ? roundUp(stateEnd, bufferAlignment) + slotBytes : arenaBytes)))
        return failure();
      const int64_t begin = alloc.getArenaAttr().getInt();
      clobbered.insert_range(arenas[alloc.getSlotOf()].claim(begin, begin + bytes, alloc));
    }
    for (auto [index, operand] : llvm::enumerate(launch.getOperands()))
      if (clobbered.contains(scratchOf(operand)))
        return launch.emitError() << "uses operand #" << index
                                  << " after another buffer has taken its bytes";
  }
  return success();
}

LogicalResult verifySides(exec::LaunchOp launch, const SymbolTable &symbols) {
  Operation *kernel = symbols.lookup(launch.getKernel());
  auto transfer = dyn_cast<exec::TransferOp>(kernel);
  for (auto [index, operand] : llvm::enumerate(launch.getOperands())) {
    const bool wanted = transfer ? transfer.getToHost() == (index >= launch.getInputs().size())
                                 : exec::runsOnHost(kernel);
    if (exec::isOnHost(operand, symbols) != wanted)
      return launch.emitError() << "needs operand #" << index << " in the "
                                << (wanted ? "host" : "device") << "'s memory";
  }
  return success();
}

LogicalResult verifyArena(ModuleOp module, IntegerAttr size, bool host) {
  const int64_t bytes = size ? size.getInt() : 0;
  const FailureOr<int64_t> stateEnd = verifyStates(module, bytes, host);
  return success(succeeded(stateEnd) &&
                 llvm::all_of(module.getOps<func::FuncOp>(), [&](func::FuncOp entry) {
                   return succeeded(verifyEntry(entry, *stateEnd, bytes, host));
                 }));
}

struct VerifyMemory : impl::VerifyMemoryBase<VerifyMemory> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto arenaBytes = module->getAttrOfType<IntegerAttr>(exec::arenaBytesAttrName);
    if (!arenaBytes) {
      module.emitError("has not been packed");
      return signalPassFailure();
    }
    if (failed(verifyArena(module, arenaBytes, false)) ||
        failed(
            verifyArena(module, module->getAttrOfType<IntegerAttr>(exec::hostBytesAttrName), true)))
      return signalPassFailure();
    const SymbolTable symbols(module);
    for (auto entry : module.getOps<func::FuncOp>()) {
      if (failed(verifyTasks(entry, symbols)))
        return signalPassFailure();
      for (const exec::LaunchOp launch : entry.getOps<exec::LaunchOp>())
        if (failed(verifySides(launch, symbols)))
          return signalPassFailure();
    }
    markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace gptc
