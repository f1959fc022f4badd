// Adds the entry point that ends a step.
#include "gptc/Transforms/Passes.h"

#include "BalancedBiases.h"
#include "gptc/Dialect/Gpt/Formula.h"
#include "gptc/Transforms/Optimizers.h"
#include "lib/Transforms/Utils/MetricStates.h"
#include "lib/Transforms/Utils/Rewrites.h"
#include "support/contract/Manifest.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_ADDUPDATE
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Declares the optimizer's slots, and returns the parameters that have them.
ArrayAttr declareSlots(ModuleOp module, gpt::OptimizerOp optimizer) {
  const SymbolTable symbols(module);
  OpBuilder builder(module.getContext());
  SmallVector<Attribute> parameters;
  for (auto gradient : llvm::to_vector(module.getOps<gpt::StateOp>())) {
    if (gradient.getKind() != gpt::Kind::Gradient || !gradient.getParameter())
      continue;
    auto parameter = symbols.lookup<gpt::StateOp>(*gradient.getParameter());
    if (!parameter)
      continue;
    builder.setInsertionPointAfter(gradient);
    if (parameter.getMatrices())
      parameter.createSlot(builder, gpt::muonSlot);
    else
      for (const StringRef slot : optimizer.getSlots().getAsValueRange<StringAttr>())
        parameter.createSlot(builder, slot);
    parameters.push_back(gradient.getParameterAttr());
  }
  return builder.getArrayAttr(parameters);
}

/// Dynamic loss scaling. From the `hysteresis`-th overflow on, each overflow halves the scale.
/// `window` clean steps in a row double the scale and reset the overflow count. A step without
/// targets changes nothing.
void adaptScale(gpt::ExprBuilder &b, gpt::StateOp scaleState, Value norm, Value count) {
  using enum gpt::Comparison;
  auto module = scaleState->getParentOfType<ModuleOp>();
  const auto read = [&](gpt::Kind kind, StringRef name) {
    return b.make<gpt::ReadOp>(declareState(module, kind, name, scaleState.getType()));
  };
  const gpt::Expr scale = b.make<gpt::ReadOp>(scaleState);
  declareState(module, gpt::Kind::Output, states::stepLossScale, scaleState.getType());
  b.create<gpt::WriteOp>(states::stepLossScale, scale);
  const gpt::Expr window = read(gpt::Kind::Input, states::scaleWindow);
  const gpt::Expr hysteresis = read(gpt::Kind::Input, states::scaleHysteresis);
  const gpt::Expr least = read(gpt::Kind::Input, states::scaleMin);
  const gpt::Expr clean = read(gpt::Kind::Counter, states::cleanSteps);
  const gpt::Expr overflows = read(gpt::Kind::Counter, states::overflows);

  const gpt::Expr zero = b.constant(0);
  const gpt::Expr infinity = b.constant(std::numeric_limits<double>::infinity());
  const gpt::Expr moreClean = clean + 1.0;
  const gpt::Expr moreOverflows = overflows + 1.0;
  const gpt::Expr half = scale * 0.5;
  const gpt::Expr halved = b.where(half, Less, least, least, half);
  const gpt::Expr twice = scale * 2.0;
  const gpt::Expr doubled = b.where(twice, Less, infinity, twice, scale);
  const auto next = [&](Value old, Value ifClean, Value ifWindowFull, Value ifOverflowed) {
    const Value ifFinite = b.where(moreClean, Less, window, ifClean, ifWindowFull);
    return b.where(zero, Less, count, b.where(norm, Less, infinity, ifFinite, ifOverflowed), old);
  };
  const std::pair<StringRef, Value> writes[] = {
      {states::lossScale,
       next(scale, scale, doubled, b.where(moreOverflows, Less, hysteresis, scale, halved))},
      {states::cleanSteps, next(clean, moreClean, zero, zero)},
      {states::overflows, next(overflows, overflows, zero, moreOverflows)}};
  for (auto [state, value] : writes)
    b.create<gpt::WriteOp>(state, value);
}

struct AddUpdate : impl::AddUpdateBase<AddUpdate> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto micro = module.lookupSymbol<func::FuncOp>(entries::micro);
    auto lossSum = module.lookupSymbol<gpt::StateOp>(lossSumName);
    auto count = module.lookupSymbol<gpt::StateOp>(states::targetCount);
    if (!micro || !lossSum || !count || !micro.getOps<gpt::BackwardOp>().empty()) {
      module.emitError("expected the entry points, after autodiff");
      return signalPassFailure();
    }
    gpt::OptimizerOp optimizer = optimizerOf(module);
    BalancedBiases biases;
    if (failed(biases.countLoads(micro)))
      return signalPassFailure();
    auto last = cast<func::FuncOp>(
        OpBuilder(module.getBody(), std::next(micro->getIterator())).clone(*micro));
    last.setSymName(entries::last);

    gpt::OriginBuilder builder(&getContext());
    builder.setInsertionPoint(last.front().getTerminator());
    gpt::ExprBuilder b(builder, last.getLoc());
    const Type scalar = count.getType();

    builder.setOrigin(gpt::Phase::Update, "copy");
    declareState(module, gpt::Kind::Output, states::stepLoss, scalar);
    b.create<gpt::WriteOp>(states::stepLoss, b.make<gpt::ReadOp>(lossSum));
    builder.setOrigin(gpt::Phase::Update, "clear");
    b.create<gpt::WriteOp>(lossSumName, b.constant(0));

    builder.setOrigin(gpt::Phase::Update, "metrics");
    publishMetrics(module, b);

    builder.setOrigin(gpt::Phase::Update, optimizer.getKernel());
    const auto input = [&](const Twine &name) -> Value {
      return b.make<gpt::ReadOp>(declareState(module, gpt::Kind::Input, name, scalar));
    };
    const Value counted = b.make<gpt::ReadOp>(count);
    const Value clip = input(states::clip);
    const Value expose = input(states::exposeGradients);
    auto scale = module.lookupSymbol<gpt::StateOp>(states::lossScale);
    const Value lossScale = scale ? Value(b.make<gpt::ReadOp>(scale)) : Value();
    const Value norm = b.make<gpt::UpdateOp>(scalar, declareSlots(module, optimizer), counted, clip,
                                             expose, lossScale);
    builder.setOrigin(gpt::Phase::Update, "copy");
    declareState(module, gpt::Kind::Output, states::gradNorm, scalar);
    b.create<gpt::WriteOp>(states::gradNorm, norm);
    builder.setOrigin(gpt::Phase::Update, "balance_bias");
    biases.move(b, norm, counted);
    builder.setOrigin(gpt::Phase::Update, "adapt_scale");
    if (scale)
      adaptScale(b, scale, norm, counted);
  }
};

} // namespace
} // namespace gptc
