// ZeRO as a change in how state is stored. For a parameter w, each of its replicas has:
//
//   stage   w, its copy and its slots     w.whole     w.gradient.whole
//   1       a shard of the rows           kept        kept
//   2       a shard of the rows           kept        transient
//   3       a shard of the rows           transient   transient
//
// A kept `whole` state contains its shard, so the shard takes no extra memory and collectives work
// in place.
#include "gptc/Transforms/Passes.h"

#include "lib/Transforms/Utils/Rewrites.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_SHARDSTATE
#include "gptc/Transforms/Passes.h.inc"

namespace {

RankedTensorType withRows(gpt::StateOp state, int64_t rows) {
  SmallVector<int64_t> shape(state.getTensorType().getShape());
  shape.front() = rows;
  return state.getTensorType().clone(shape);
}

/// Declares the unsharded version of `state`, which is about to become a shard of `rows` rows.
gpt::StateOp declareWhole(gpt::StateOp state, gpt::Kind kind, int64_t rows, int64_t ranks,
                          bool transient) {
  OpBuilder builder(state);
  const auto declare = [&](StringRef suffix, Type type) {
    return gpt::StateOp::create(builder, state.getLoc(), kind, state.getSymName() + suffix, type);
  };
  gpt::StateOp whole = declare(".whole", state.getType());
  whole.setWhole(true);
  whole.setParameter(state.getSymName());
  whole.setTransient(transient);
  if (transient)
    return whole;

  gpt::StateOp container = whole;
  if (rows * ranks != state.getTensorType().getDimSize(0)) {
    container = declare(".padded", withRows(state, rows * ranks));
    whole.setWithin(container.getSymName());
    whole.setOffset(0);
  }
  state.setWithin(container.getSymName());
  state.setOffset(0);
  state.setByRank(true);
  return whole;
}

struct ShardState : impl::ShardStateBase<ShardState> {
  using Base::Base;

  void shard(gpt::StateOp parameter, const SymbolTable &symbols,
             DenseMap<StringRef, StringRef> &wholes) const {
    const auto companion = [&](gpt::Kind kind) {
      return symbols.lookup<gpt::StateOp>(parameter.getCompanionName(kind));
    };
    const int64_t allRows = parameter.getTensorType().getDimSize(0);
    const Axes axes = parameter.getReplicaAxes();
    const int64_t shards = gpt::meshOf(parameter).size(axes), rows = ceilDiv(allRows, shards);
    gpt::StateOp copy = companion(gpt::Kind::Copy), gradient = companion(gpt::Kind::Gradient);
    gpt::StateOp used = copy ? copy : parameter;
    wholes[used.getSymName()] =
        declareWhole(used, gpt::Kind::Copy, rows, shards, stage >= 3).getSymName();
    if (gradient)
      wholes[gradient.getSymName()] =
          declareWhole(gradient, gpt::Kind::Gradient, rows, shards, stage >= 2).getSymName();
    for (gpt::StateOp state : {parameter, copy, gradient}) {
      if (!state)
        continue;
      state.setType(withRows(state, rows));
      state.setShardOf(allRows, axes);
    }
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    Mesh mesh = gpt::meshOf(module);
    if (ranks < 1 || ranks * mesh.size(Axes::Replicas) < 2 || stage < 0 || stage > 3 ||
        mesh.data > 1) {
      module.emitError("expected at least two ranks, a stage from 0 to 3, and no data axis yet");
      return signalPassFailure();
    }
    mesh.data = ranks;
    gpt::setMesh(module, mesh);
    const SymbolTable symbols(module);
    DenseMap<StringRef, StringRef> wholes;
    for (auto state : llvm::to_vector(module.getOps<gpt::StateOp>()))
      // A frozen parameter has only weights, and those are not sharded before stage 3.
      if (stage > (state.getFrozen() ? 2 : 0) && state.getKind() == gpt::Kind::Parameter &&
          !state.getBuffer() && state.getTensorType().getRank() > 0 &&
          state.getTensorType().getNumElements() > keepWhole &&
          state.getReplicaAxes() != Axes::None)
        shard(state, symbols, wholes);
    for (auto slot : module.getOps<gpt::StateOp>()) {
      if (slot.getKind() != gpt::Kind::Slot)
        continue;
      gpt::StateOp parameter = parameterOf(slot, symbols);
      slot.setType(slot.getTensorType().clone(parameter.getTensorType().getShape()));
      if (parameter.getShardOf())
        slot.setShardOf(parameter.getShardOf(), parameter.getShardAxes());
    }
    module.walk([&](Operation *op) {
      llvm::TypeSwitch<Operation *>(op).Case<gpt::ReadOp, gpt::AccumulateOp>([&](auto access) {
        if (const StringRef whole = wholes.lookup(access.getState()); !whole.empty())
          access.setState(whole);
      });
    });
  }
};

} // namespace
} // namespace gptc
