// Builds the entry points that run a forward graph, each with a fixed batch size.
#include "gptc/Transforms/Passes.h"

#include "CountedTargets.h"
#include "lib/Transforms/Utils/Head.h"
#include "lib/Transforms/Utils/MetricStates.h"
#include "lib/Transforms/Utils/Rewrites.h"
#include "mlir/IR/IRMapping.h"
#include "support/contract/Manifest.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_BUILDENTRYPOINTS
#include "gptc/Transforms/Passes.h.inc"

namespace {

RankedTensorType bindBatch(Type type, int64_t batch) {
  SmallVector<int64_t> shape(cast<RankedTensorType>(type).getShape());
  llvm::replace(shape, ShapedType::kDynamic, batch);
  return cast<RankedTensorType>(type).clone(shape);
}

class EntryBuilder {
public:
  EntryBuilder(func::FuncOp forward, int64_t microBatch)
      : module(forward->getParentOfType<ModuleOp>()), forward(forward),
        builder(forward.getContext()), b(builder, forward.getLoc()),
        scalar(RankedTensorType::get({}, builder.getF32Type())),
        batchInputs(declareBatch(states::batchPrefix, microBatch, /*hasTargets=*/true)) {}

  LogicalResult buildMicro() {
    begin(entries::micro, "seed");
    // An empty step divides by 1: its gradient is zero either way.
    const gpt::Expr count = read(input(states::targetCount, scalar));
    const gpt::Expr one = b.constant(1);
    const gpt::Expr seed = one / b.where(count, gpt::Comparison::Less, one, one, count);
    const SmallVector<Value> metricSeeds = seedMetrics(seed);
    const Value key = read(randomKey());
    const Value loss = cloneForward(batchInputs, key).loss;

    builder.setOrigin(gpt::originOf(loss.getDefiningOp()));
    declareState(module, gpt::Kind::Counter, lossSumName, scalar);
    b.create<gpt::AccumulateOp>(lossSumName, loss);
    const auto metrics = llvm::to_vector(builder.getBlock()->getOps<gpt::MetricOp>());
    for (auto [metric, metricSeed] : llvm::zip_equal(metrics, metricSeeds))
      if (metricSeed)
        b.create<gpt::BackwardOp>(metric->getOperand(0), metricSeed);
    b.create<gpt::BackwardOp>(loss, seed);
    end();
    return accumulateMetrics(module, metrics);
  }

  void buildNoTraining() {
    randomKey(); // `init` reads it.
    addEntryPoint(module, entries::micro);
    addEntryPoint(module, entries::last);
  }

  void buildEval() {
    begin(entries::eval, "clear");
    // Clearing and then accumulating lets each chunk of the loss add its own share.
    declareState(module, gpt::Kind::Output, states::evalLoss, scalar);
    b.create<gpt::WriteOp>(states::evalLoss, b.constant(0));
    const Results results = cloneForward(batchInputs, nullptr);
    builder.setOrigin(gpt::originOf(results.loss.getDefiningOp()));
    b.create<gpt::AccumulateOp>(states::evalLoss, results.loss);
    for (auto output : forward.getOps<gpt::OutputOp>()) {
      const Value value = results.values.lookup(output.getValue());
      declareState(module, gpt::Kind::Output, output.getState(), value.getType());
      b.create<gpt::WriteOp>(output.getState(), value);
    }
    end();
  }

  /// If several losses cover every token, a token counts once if any loss counts it. Otherwise the
  /// losses are assumed to cover separate parts of the sequence, and their counts are added.
  void buildCount(ArrayRef<Value> ownTargets) {
    begin(entries::countTargets, "count");
    declareState(module, gpt::Kind::Output, states::countedTargets, scalar);
    b.create<gpt::WriteOp>(states::countedTargets, b.constant(0));
    const IRMapping values = cloneForward(batchInputs, nullptr).values;
    builder.setOrigin(gpt::Phase::Forward, "count");
    const auto counted = [&](Value ids, Value otherwise) {
      return b.where(ids, gpt::Comparison::Less, b.constant(0, builder.getI32Type()), otherwise,
                     b.constant(1));
    };
    const RankedTensorType batch = batchInputs.front().getTensorType();
    Value whole, parts;
    for (const Value own : ownTargets) {
      const gpt::Expr ids = b(values.lookup(own));
      if (gpt::typeOf(ids).getNumElements() == batch.getNumElements()) {
        whole = counted(ids.reshape(batch.getShape()), whole ? whole : b.constant(0));
      } else {
        const gpt::Expr count = counted(ids, b.constant(0)).total();
        parts = parts ? b(parts) + count : count;
      }
    }
    b.create<gpt::AccumulateOp>(states::countedTargets, whole ? b(whole).total() : parts);
    end();
  }

  void buildLogits() {
    begin(entries::logits, "pick_row");
    const Value logits =
        cloneForward(declareBatch(states::promptPrefix, 1, /*hasTargets=*/false), nullptr).logits;
    builder.setOrigin(gpt::Phase::Forward, "pick_row");
    const Value position =
        read(input(states::position, RankedTensorType::get(1, builder.getI32Type())));
    const auto pickRow = [&](Value tensor) {
      const Value table = b(tensor).reshape(gpt::shapeOf(tensor).drop_front());
      return b.make<gpt::EmbeddingOp>(gpt::typeOf(table).clone({1, gpt::shapeOf(table).back()}),
                                      table, position, Value(), nullptr);
    };
    // Picking the row before the projection keeps a sequence of logits out of the arena.
    Value row;
    if (Head head(logits); head.reason.empty()) {
      gpt::LinearOp linear = head.projection;
      const gpt::Expr projected =
          b.make<gpt::LinearOp>(gpt::typeOf(logits).clone({1, gpt::shapeOf(logits).back()}),
                                pickRow(linear.getInput()), linear.getWeight(), linear.getBias());
      row = head.apply(projected, [](Value extra) { return extra; });
    } else {
      row = pickRow(logits);
    }
    builder.setOrigin(gpt::Phase::Forward, "copy");
    row = b(row).convert(builder.getF32Type());
    declareState(module, gpt::Kind::Output, states::nextLogits, row.getType());
    b.create<gpt::WriteOp>(states::nextLogits, row);
    end();
  }

private:
  struct Results {
    Value loss, logits;
    IRMapping values;
  };

  gpt::StateOp input(StringRef name, Type type) {
    return declareState(module, gpt::Kind::Input, name, type);
  }
  /// A state for each of the graph's arguments. Without targets, the tokens stand in for them.
  SmallVector<gpt::StateOp> declareBatch(StringRef prefix, int64_t batch, bool hasTargets) {
    llvm::StringMap<gpt::StateOp> byName;
    SmallVector<gpt::StateOp> inputs;
    for (const BlockArgument argument : forward.getArguments()) {
      StringRef name = gpt::batchInputName(forward, argument.getArgNumber());
      if (!hasTargets && name == gpt::batchInputName(forward, 1))
        name = gpt::batchInputName(forward, 0);
      gpt::StateOp &state = byName[name];
      if (!state)
        state = input((prefix + name).str(), bindBatch(argument.getType(), batch));
      inputs.push_back(state);
    }
    return inputs;
  }
  gpt::StateOp randomKey() {
    return input(states::random, RankedTensorType::get(5, builder.getI32Type()));
  }
  gpt::Expr read(gpt::StateOp state) { return b.make<gpt::ReadOp>(state); }

  void begin(StringRef name, StringRef firstOrigin) {
    builder.setInsertionPointToStart(&addEntryPoint(module, name).front());
    builder.setOrigin(gpt::Phase::Forward, firstOrigin);
  }
  void end() { eraseDeadOps(*builder.getBlock()); }

  /// Returns each metric's gradient seed, or null for a metric without a weight. The seeds are
  /// built before the forward ops, so that they are available to the fused loss.
  SmallVector<Value> seedMetrics(gpt::Expr perTarget) {
    Value perToken;
    DenseMap<std::pair<Attribute, int>, Value> known;
    SmallVector<Value> seeds;
    for (auto metric : forward.getOps<gpt::MetricOp>()) {
      Value &seed = known[{metric.getWeightAttr(), metric.getPerTarget()}];
      if (!seed && !metric.getWeight().isZero()) {
        if (!perToken && !metric.getPerTarget())
          perToken = 1.0 / read(input(states::tokenCount, scalar));
        seed = (metric.getPerTarget() ? perTarget : b(perToken)) *
               metric.getWeight().convertToDouble();
      }
      seeds.push_back(seed);
    }
    return seeds;
  }

  /// Every metric is later divided by the step's token count, so a metric that depends only on
  /// parameters is multiplied by `tokens` here.
  void countForEachToken(gpt::MetricOp metric, int64_t tokens) {
    gpt::OriginBuilder before(metric.getContext());
    before.setInsertionPoint(metric);
    before.setOrigin(gpt::originOf(metric));
    gpt::ExprBuilder each(before, metric.getLoc());
    metric.getValueMutable().set(each(metric->getOperand(0)) * static_cast<double>(tokens));
  }

  /// Only training passes a non-null `key`, and keeps the metrics and the balancing of biases.
  Results cloneForward(SmallVector<gpt::StateOp> inputs, Value key) {
    const int64_t batch = inputs.front().getTensorType().getDimSize(0);
    IRMapping values;
    builder.setOrigin(gpt::Phase::Forward, "read");
    for (auto [argument, state] : llvm::zip_equal(forward.getArguments(), inputs))
      values.map(argument, read(state));
    builder.setOrigin(nullptr);
    int64_t site = 0;
    DenseSet<Value> ofBatch;
    for (Operation &op : forward.front().without_terminator()) {
      if (isa<gpt::OutputOp>(op) || (!key && isa<gpt::MetricOp, gpt::BalanceBiasOp>(op)))
        continue;
      Operation *copy = builder.clone(op, values);
      for (Value result : copy->getResults())
        result.setType(bindBatch(result.getType(), batch));
      if (auto modal = dyn_cast<gpt::DiffersInTraining>(copy)) {
        if (const Value replacement = modal.setTraining(key, site))
          values.map(op.getResult(0), replacement);
      } else if (auto metric = dyn_cast<gpt::MetricOp>(copy);
                 metric && !ofBatch.contains(op.getOperand(0))) {
        countForEachToken(metric, batch * gpt::shapeOf(forward.getArgument(0)).back());
      }
      if (llvm::any_of(llvm::concat<Value>(op.getOperands(), op.getResults()), [&](Value value) {
            return ofBatch.contains(value) || !gpt::typeOf(value).hasStaticShape();
          }))
        ofBatch.insert_range(op.getResults());
    }
    Operation *end = forward.front().getTerminator();
    const Value loss = values.lookup(end->getOperand(0));
    Operation *last = loss.getDefiningOp();
    gpt::setOrigin(last, gpt::OriginAttr::get(last->getContext(), gpt::Phase::Loss,
                                              gpt::originOf(last).getName(), -1));
    return {loss, values.lookup(end->getOperand(1)), values};
  }

  ModuleOp module;
  func::FuncOp forward;
  gpt::OriginBuilder builder;
  gpt::ExprBuilder b;
  RankedTensorType scalar;
  SmallVector<gpt::StateOp> batchInputs;
};

struct BuildEntryPoints : impl::BuildEntryPointsBase<BuildEntryPoints> {
  using Base::Base;

  void runOnOperation() override {
    auto forward = getOperation().lookupSymbol<func::FuncOp>(gpt::forwardName);
    if (!forward || microBatch < 1) {
      getOperation().emitError("expected a function @forward and a positive micro-batch");
      return signalPassFailure();
    }
    if (failed(gpt::verifyForward(forward)))
      return signalPassFailure();
    if (auto repeats = forward.getOps<gpt::RepeatOp>(); !repeats.empty()) {
      (*repeats.begin()).emitError("must be unrolled before entry points are built");
      return signalPassFailure();
    }
    const FailureOr<SmallVector<Value>> ownTargets = findOwnTargets(forward);
    if (failed(ownTargets))
      return signalPassFailure();
    EntryBuilder entries(forward, microBatch);
    if (!backward)
      entries.buildNoTraining();
    else if (failed(entries.buildMicro()))
      return signalPassFailure();
    if (evaluate)
      entries.buildEval();
    else
      addEntryPoint(getOperation(), entries::eval);
    if (evaluate && !ownTargets->empty())
      entries.buildCount(*ownTargets);
    entries.buildLogits();
    forward.erase();
  }
};

} // namespace
} // namespace gptc
