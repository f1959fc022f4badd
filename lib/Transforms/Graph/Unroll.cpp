// Flattens repeated blocks, and gives each layer its own state.
#include "gptc/Transforms/Passes.h"

#include "gptc/Dialect/Gpt/Layers.h"
#include "gptc/Dialect/Gpt/Origin.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_UNROLL
#include "gptc/Transforms/Passes.h.inc"

namespace {

using gpt::nameInLayer;

void unroll(gpt::StateOp state, ArrayRef<int64_t> layers) {
  OpBuilder builder(state);
  for (const int64_t layer : layers) {
    auto copy = cast<gpt::StateOp>(builder.clone(*state));
    copy.removeLayersAttr();
    copy.setSymName(nameInLayer(state.getSymName(), layer));
    if (auto normal = dyn_cast_if_present<gpt::NormalAttr>(state.getInitAttr());
        normal && normal.getByDepthFrom() >= 0)
      copy.setInitAttr(gpt::NormalAttr::get(state.getContext(), normal.getDeviation(),
                                            normal.getByDepthFrom(), layer, normal.getZeroRow()));
    if (!state.getExternals())
      continue;
    SmallVector<Attribute> externals;
    for (auto external : state.getExternals()->getAsRange<gpt::ExternalAttr>())
      externals.push_back(gpt::ExternalAttr::get(state.getContext(),
                                                 nameInLayer(external.getName(), layer),
                                                 external.getRows(), external.getTransposed()));
    copy.setExternalsAttr(builder.getArrayAttr(externals));
  }
  state.erase();
}

void unroll(gpt::RepeatOp repeat, int64_t layersBefore) {
  OpBuilder builder(repeat);
  SmallVector<Value> carried(repeat.getInputs());
  const SmallVector<int64_t> kinds = repeat.getKinds();
  for (const int64_t layer : llvm::seq(std::ssize(kinds))) {
    Block *body = repeat.getBody(kinds[layer]);
    IRMapping values;
    values.map(body->getArguments(), carried);
    for (Operation &op : body->without_terminator()) {
      Operation *copy = builder.clone(op, values);
      const gpt::OriginAttr origin = gpt::originOf(copy);
      gpt::setOrigin(copy, gpt::OriginAttr::get(op.getContext(), origin.getPhase(),
                                                origin.getName(), layersBefore + layer));
      llvm::TypeSwitch<Operation *>(copy).Case<gpt::ReadOp, gpt::WriteOp, gpt::AccumulateOp>(
          [&](auto access) { access.setState(nameInLayer(access.getState(), layer)); });
    }
    for (auto [next, yielded] : llvm::zip(carried, body->getTerminator()->getOperands()))
      next = values.lookupOrDefault(yielded);
  }
  repeat.replaceAllUsesWith(carried);
  repeat.erase();
}

struct Unroll : impl::UnrollBase<Unroll> {
  void runOnOperation() override {
    const gpt::LayeredStates layered(getOperation());
    for (auto state : llvm::make_early_inc_range(getOperation().getOps<gpt::StateOp>()))
      if (state.getLayers())
        unroll(state, layered.layersOf(state));
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      int64_t layers = 0;
      for (auto repeat : llvm::make_early_inc_range(function.getOps<gpt::RepeatOp>()))
        unroll(repeat, std::exchange(layers, layers + repeat.getCountAttr().getInt()));
      for (Operation &op : function.getOps())
        if (!op.hasTrait<OpTrait::IsTerminator>())
          gpt::setOrigin(&op, gpt::originOf(&op));
    }
    getOperation()->setAttr(gpt::tracksOriginsAttrName, UnitAttr::get(&getContext()));
  }
};

} // namespace
} // namespace gptc
