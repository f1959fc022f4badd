// Reduces accumulated gradients across ranks. A gradient joins a bucket after its last
// contribution, and a full bucket's collective goes before the next op that would end a kernel
// anyway.
#include "gptc/Transforms/Passes.h"

#include "lib/Transforms/Utils/Rewrites.h"
#include "support/contract/Manifest.h"

#include <deque>
#include <map>

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_REDUCEGRADIENTS
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Adding a bucket's sums to the shards waits for its collective. With two buckets in flight, one
/// large bucket does not stall the backward pass, and the scratch memory is still bounded.
constexpr size_t bucketsInFlight = 2;

enum class Method {
  IntoScratch, ///< A transient gradient is reduce-scattered, and the result is added to its shard.
  InPlace,     ///< A persistent gradient is reduce-scattered into the shard that lies inside it.
  AllReduce
};
/// States that are reduced alike share a bucket.
using Route = std::pair<Method, Axes>;

bool beginsUpdate(Operation *op) {
  return isa<gpt::UpdateOp>(op) || gpt::originOf(op).getPhase() == gpt::Phase::Update;
}

class Reducer {
public:
  Reducer(func::FuncOp entry, const SymbolTable &symbols, int64_t bucketBytes)
      : entry(entry), symbols(symbols), mesh(gpt::meshOf(entry)), bucketBytes(bucketBytes),
        endsStep(!entry.getOps<gpt::UpdateOp>().empty()), builder(entry.getContext()),
        b(builder, entry.getLoc()) {}

  void run() {
    DenseMap<StringRef, Operation *> lastContribution;
    for (auto accumulate : entry.getOps<gpt::AccumulateOp>())
      lastContribution[accumulate.getState()] = accumulate;

    // Collectives start in program order, and kernels wait for the tensor-parallel collectives. So
    // start a bucket just after a tensor-parallel all-gather: the GEMMs that follow hide it, and it
    // delays no tensor-parallel collective.
    bool followsGather = false;
    Operation *op = &entry.front().front();
    for (; op->getNextNode() && !beginsUpdate(op); op = op->getNextNode()) {
      if (auto boundary = dyn_cast<gpt::BoundaryOp>(op)) { // No collective outlives its task.
        drain(op);
        isAwaited =
            endsStep && boundary.getKind() == gpt::Task::Backward && boundary.getChunk() > 0;
      } else if (isFusionBarrier(op) && (mesh.tensor == 1 || followsGather)) {
        flush(op, bucketBytes);
      }
      if (auto collective = dyn_cast<gpt::CollectiveOp>(op); isFusionBarrier(op))
        followsGather = collective && collective.getKind() == gpt::CollectiveKind::AllGather;
      auto accumulate = dyn_cast<gpt::AccumulateOp>(op);
      if (accumulate && lastContribution[accumulate.getState()] == op)
        add(lookUp(accumulate.getState()));
    }
    drain(op);
    if (endsStep)
      finishStep(op);
  }

private:
  struct Bucket {
    SmallVector<gpt::StateOp> states;
    int64_t bytes = 0;
  };

  gpt::StateOp lookUp(StringRef name) const { return symbols.lookup<gpt::StateOp>(name); }
  gpt::StateOp shardOf(gpt::StateOp whole) const { return lookUp(*whole.getParameter()); }
  /// The state that holds a persistent unsharded state together with its padding.
  gpt::StateOp containerOf(gpt::StateOp whole) const { return lookUp(*shardOf(whole).getWithin()); }

  std::optional<Route> routeOf(gpt::StateOp state) const {
    if (state.getTransient())
      return Route(Method::IntoScratch, shardOf(state).getShardAxes());
    if (!endsStep && state.getSymName() != states::evalLoss &&
        state.getSymName() != states::countedTargets)
      return std::nullopt;
    if (state.getWhole())
      return Route(Method::InPlace, shardOf(state).getShardAxes());
    const Axes axes = state.getReplicaAxes() | state.getPartialAxes();
    return axes == Axes::None ? std::nullopt : std::optional(Route(Method::AllReduce, axes));
  }

  void add(gpt::StateOp state) {
    if (state.getWhole())
      wholes.push_back(state);
    if (const std::optional<Route> route = routeOf(state)) {
      buckets[*route].states.push_back(state);
      buckets[*route].bytes += state.getBytes();
    }
  }

  void flush(Operation *before, int64_t minBytes) {
    builder.setInsertionPoint(before);
    builder.setOrigin(gpt::Phase::Backward, "reduce", gpt::originOf(before).getLayer());
    for (auto &[route, bucket] : buckets)
      if (bucket.bytes >= minBytes && (!isAwaited || route.first == Method::IntoScratch))
        reduce(route, std::exchange(bucket, {}).states);
  }

  void drain(Operation *before) {
    flush(before, 1);
    while (!underWay.empty())
      addOldestToShards();
  }

  void reduce(Route route, ArrayRef<gpt::StateOp> states) {
    const auto [method, axes] = route;
    if (method == Method::IntoScratch)
      return scatter(states, axes);
    if (method == Method::InPlace)
      return moveStates(
          b, gpt::CollectiveKind::ReduceScatter, axes,
          llvm::map_to_vector(states, [&](gpt::StateOp whole) { return containerOf(whole); }),
          llvm::map_to_vector(states, [&](gpt::StateOp whole) { return shardOf(whole); }));
    moveStates(b, gpt::CollectiveKind::AllReduce, axes, states, states);
  }

  void scatter(ArrayRef<gpt::StateOp> states, Axes axes) {
    if (underWay.size() == bucketsInFlight)
      addOldestToShards();
    SmallVector<Value> inputs;
    SmallVector<Type> types;
    SmallVector<gpt::StateOp> shards;
    for (const gpt::StateOp whole : states) {
      const RankedTensorType type = shards.emplace_back(shardOf(whole)).getTensorType();
      inputs.push_back(b.make<gpt::ReadOp>(whole).padTo(type.getDimSize(0) * mesh.size(axes)));
      types.push_back(type);
    }
    underWay.emplace_back(b.create<gpt::CollectiveOp>(types, gpt::CollectiveKind::ReduceScatter,
                                                      axes, inputs, nullptr),
                          shards);
  }

  void addOldestToShards() {
    auto [collective, shards] = underWay.front();
    underWay.pop_front();
    for (auto [shard, sum] : llvm::zip(shards, collective.getResults())) {
      // Unlike an accumulation, a write ends its kernel, so every bucket reuses the same kernel.
      b.create<gpt::WriteOp>(shard.getSymName(), b.make<gpt::ReadOp>(shard) + b(sum));
    }
  }

  /// `update` is the first op of the update.
  void finishStep(Operation *update) {
    std::map<Axes, SmallVector<gpt::StateOp>> partial;
    for (const gpt::StateOp whole : wholes)
      if (const Axes axes = shardOf(whole).getPartialAxes(); axes != Axes::None)
        partial[axes].push_back(shardOf(whole));
    for (const auto &[axes, shards] : partial)
      reduce({Method::AllReduce, axes}, shards);

    // The update clears only this rank's shard, so clear the whole gradient here.
    builder.setInsertionPoint(update->getBlock()->getTerminator());
    builder.setOrigin(gpt::Phase::Update, "clear");
    for (gpt::StateOp whole : wholes)
      if (!whole.getTransient())
        b.create<gpt::WriteOp>(containerOf(whole).getSymName(),
                               b.filled(containerOf(whole).getTensorType(), 0));
  }

  func::FuncOp entry;
  const SymbolTable &symbols;
  const Mesh mesh;
  const int64_t bucketBytes;
  const bool endsStep;
  /// Whether another stage waits for this task. If every stage reduced its gradients before it
  /// sent, the pipeline would drain at the pace of the network.
  bool isAwaited = false;
  gpt::OriginBuilder builder;
  gpt::ExprBuilder b;
  std::map<Route, Bucket> buckets;
  SmallVector<gpt::StateOp> wholes;
  std::deque<std::pair<gpt::CollectiveOp, SmallVector<gpt::StateOp>>> underWay;
};

struct ReduceGradients : impl::ReduceGradientsBase<ReduceGradients> {
  using Base::Base;

  void runOnOperation() override {
    const SymbolTable symbols(getOperation());
    for (auto entry : getOperation().getOps<func::FuncOp>())
      Reducer(entry, symbols, std::max<int64_t>(bucketBytes, 1)).run();
  }
};

} // namespace
} // namespace gptc
