#include "BufferTable.h"

#include "gptc/Analysis/Stages.h"

using namespace mlir;

namespace gptc {

BufferTable::BufferTable(ModuleOp module) : symbols(module) {
  const auto add = [&](auto op, int64_t bytes) {
    if (!op.getArena())
      return;
    numbers[op] = static_cast<int32_t>(buffers.size());
    buffers.push_back({op.getArenaAttr().getInt(), bytes, op.getHost()});
  };
  for (auto state : module.getOps<gpt::StateOp>())
    add(state, state.getBytes());
  module.walk([&](exec::AllocOp alloc) {
    add(alloc, exec::bytesOf(alloc));
    if (alloc.getSlotOf())
      buffers.back().slotStride =
          countIn(module, alloc.getHost() ? hostSlotBytesAttrName : slotBytesAttrName);
  });
}

BufferTable::Reference BufferTable::find(gpt::StateOp state) const {
  if (!state.getWithin())
    return {numbers.at(state), 0};
  return {numbers.at(symbols.lookup(*state.getWithin())), state.getOffsetBytes(),
          state.getByRank() ? state.getBytes() : 0, state.getShardAxes()};
}

BufferTable::Reference BufferTable::find(Value buffer) const {
  const exec::Range range = exec::rangeOf(buffer);
  auto state = range.root.getDefiningOp<exec::StateOp>();
  Reference reference = state ? find(symbols.lookup<gpt::StateOp>(state.getState()))
                              : Reference{numbers.at(range.root.getDefiningOp()), 0};
  reference.offset += range.offset;
  return reference;
}

} // namespace gptc
