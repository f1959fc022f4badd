// All-gathers the weights that kernels use. At ZeRO stage 3 this is done one layer at a time:
//
//   gather 0;  gather 1;  layer 0;  gather 2;  layer 1;  ...
//
// A gathered layer is scratch memory, so it is freed after its last use.
#include "gptc/Transforms/Passes.h"

#include "lib/Transforms/Utils/Rewrites.h"
#include "support/contract/Manifest.h"

#include <map>

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_GATHERPARAMETERS
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Consecutive ops that use the weights of one layer in one direction.
struct Unit {
  Operation *first;
  size_t firstOfTask; ///< The earliest unit that this one's weights may be gathered before.
  std::pair<int64_t, bool> layerAndBackward;
  llvm::MapVector<gpt::StateOp, SmallVector<OpOperand *>> uses;
};

SmallVector<Unit, 0> findUnits(Block &entry, const SymbolTable &symbols) {
  SmallVector<Unit, 0> units;
  size_t firstOfTask = 0;
  for (Operation &op : entry) {
    if (isa<gpt::BoundaryOp>(op))
      firstOfTask = units.size();
    for (OpOperand &use : op.getOpOperands()) {
      auto read = use.get().getDefiningOp<gpt::ReadOp>();
      auto state = read ? symbols.lookup<gpt::StateOp>(read.getState()) : nullptr;
      if (!state || !state.getWhole() || !state.getTransient() ||
          state.getKind() != gpt::Kind::Copy)
        continue;
      const std::pair key = layerAndDirectionOf(&op);
      if (units.size() == firstOfTask || units.back().layerAndBackward != key)
        units.push_back({&op, firstOfTask, key, {}});
      units.back().uses[state].push_back(&use);
    }
  }
  return units;
}

using WeightUses = std::pair<gpt::StateOp, SmallVector<OpOperand *>>;

void gatherAlike(const Unit &unit, ArrayRef<WeightUses> chosen, Operation *before,
                 const SymbolTable &symbols) {
  gpt::OriginBuilder builder(before->getContext());
  builder.setInsertionPoint(before);
  builder.setOrigin(gpt::originOf(unit.first).getPhase(), "gather", unit.layerAndBackward.first);
  gpt::ExprBuilder b(builder, unit.first->getLoc());
  SmallVector<Value> shards;
  SmallVector<Type> types;
  gpt::StateOp shard;
  for (gpt::StateOp whole : llvm::make_first_range(chosen)) {
    shard = symbols.lookup<gpt::StateOp>(*whole.getParameter());
    shards.push_back(b.make<gpt::ReadOp>(shard));
    SmallVector<int64_t> shape(gpt::shapeOf(shards.back()));
    shape.front() *= shard.countShards();
    types.push_back(whole.getTensorType().clone(shape));
  }
  auto all = b.create<gpt::CollectiveOp>(types, gpt::CollectiveKind::AllGather,
                                         shard.getShardAxes(), shards, nullptr);
  for (auto [uses, padded] : llvm::zip(llvm::make_second_range(chosen), all.getResults())) {
    const Value weights = b(padded).takeFirst(gpt::shapeOf(uses.front()->get()).front());
    for (OpOperand *use : uses)
      use->set(weights);
  }
}

/// One collective moves one type of element within one group, so packed weights and those of
/// experts are gathered apart.
void gather(const Unit &unit, Operation *before, const SymbolTable &symbols) {
  std::map<std::pair<bool, Axes>, SmallVector<WeightUses>> alike;
  for (auto [whole, uses] : unit.uses)
    alike[{!whole.getTensorType().getElementType().isInteger(),
           parameterOf(whole, symbols).getShardAxes()}]
        .emplace_back(whole, uses);
  for (const ArrayRef<WeightUses> chosen : llvm::make_second_range(alike))
    gatherAlike(unit, chosen, before, symbols);
}

bool areAlike(gpt::StateOp one, gpt::StateOp other) {
  return one.getShardAxes() == other.getShardAxes() &&
         one.getTensorType().getElementType() == other.getTensorType().getElementType();
}

void gatherInPlace(func::FuncOp entry, const SymbolTable &symbols, int64_t bucketBytes) {
  gpt::OriginBuilder builder(entry.getContext());
  builder.setInsertionPoint(entry.front().getTerminator());
  builder.setOrigin(gpt::Phase::Update, "gather");
  gpt::ExprBuilder b(builder, entry.getLoc());
  SmallVector<gpt::StateOp> shards, wholes;
  int64_t bytes = 0;
  const auto flush = [&] {
    if (std::exchange(bytes, 0))
      moveStates(b, gpt::CollectiveKind::AllGather, shards.front().getShardAxes(), shards, wholes);
    shards.clear();
    wholes.clear();
  };
  for (auto state : entry->getParentOfType<ModuleOp>().getOps<gpt::StateOp>()) {
    if (!state.getByRank() || state.getKind() == gpt::Kind::Gradient)
      continue;
    if (!shards.empty() && !areAlike(shards.front(), state))
      flush();
    shards.push_back(state);
    bytes += wholes.emplace_back(symbols.lookup<gpt::StateOp>(*state.getWithin())).getBytes();
    if (bytes >= bucketBytes)
      flush();
  }
  flush();
}

struct GatherParameters : impl::GatherParametersBase<GatherParameters> {
  using Base::Base;

  void runOnOperation() override {
    const SymbolTable symbols(getOperation());
    for (auto entry : getOperation().getOps<func::FuncOp>()) {
      const SmallVector<Unit, 0> units = findUnits(entry.front(), symbols);
      for (auto [index, unit] : llvm::enumerate(units))
        gather(unit, units[index - std::min<size_t>(index - unit.firstOfTask, prefetch)].first,
               symbols);
      eraseDeadOps(entry.front());
      if (entry.getSymName() == entries::last || entry.getSymName() == entries::refresh)
        gatherInPlace(entry, symbols, bucketBytes);
    }
  }
};

} // namespace
} // namespace gptc
