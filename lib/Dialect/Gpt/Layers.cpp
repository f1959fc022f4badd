#include "gptc/Dialect/Gpt/Layers.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace gptc::gpt {

std::string nameInLayer(StringRef name, int64_t layer) {
  if (!name.contains(StateOp::layerPlaceholder))
    return name.str();
  const auto [before, after] = name.split(StateOp::layerPlaceholder);
  return (before + Twine(layer) + after).str();
}

LayeredStates::LayeredStates(ModuleOp module) {
  module.walk([&](RepeatOp repeat) {
    SmallVector<BitVector> ofBody(repeat.getNumRegions(), BitVector(repeat.getCount()));
    for (auto [trip, kind] : llvm::enumerate(repeat.getKinds()))
      ofBody[kind].set(trip);
    for (auto [kind, body] : llvm::enumerate(repeat.getBodies()))
      for (Operation &op : body.front())
        llvm::TypeSwitch<Operation *>(&op).Case<ReadOp, WriteOp, AccumulateOp>(
            [&](auto access) { trips[access.getState()] |= ofBody[kind]; });
  });
}

SmallVector<int64_t> LayeredStates::layersOf(StateOp state) const {
  const auto used = trips.find(state.getSymName());
  if (used == trips.end())
    return llvm::to_vector(llvm::seq(state.getLayersAttr().getInt()));
  return llvm::to_vector_of<int64_t>(used->second.set_bits());
}

SmallVector<std::string> LayeredStates::namesOf(StateOp state, ExternalAttr tensor) const {
  if (!state.getLayers())
    return {tensor.getName().str()};
  return llvm::map_to_vector(layersOf(state),
                             [&](int64_t layer) { return nameInLayer(tensor.getName(), layer); });
}

} // namespace gptc::gpt
