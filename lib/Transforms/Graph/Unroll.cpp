// Flattens repeated blocks, and gives each layer its own state.
#include "gptc/Transforms/Passes.h"

#include "gptc/Dialect/Gpt/Origin.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_UNROLL
#include "gptc/Transforms/Passes.h.inc"

namespace {

std::string nameInLayer(StringRef name, int64_t layer) {
  if (!name.contains(gpt::StateOp::layerPlaceholder))
    return name.str();
  const auto [before, after] = name.split(gpt::StateOp::layerPlaceholder);
  return (before + Twine(layer) + after).str();
}

void unroll(gpt::StateOp state) {
  OpBuilder builder(state);
  for (int64_t layer = 0; layer < state.getLayersAttr().getInt(); ++layer) {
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
  Block *body = repeat.getBody();
  SmallVector<Value> carried(repeat.getInputs());
  for (int64_t layer = 0; layer < repeat.getCountAttr().getInt(); ++layer) {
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
    for (auto state : llvm::make_early_inc_range(getOperation().getOps<gpt::StateOp>()))
      if (state.getLayers())
        unroll(state);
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
