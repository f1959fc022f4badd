// Adds the entry point that ends a step.
#include "gptc/Transforms/Passes.h"

#include "Rewrites.h"
#include "support/Manifest.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_ADDUPDATE
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Declares the moments, and returns the parameters that have them.
ArrayAttr declareMoments(ModuleOp module) {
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
    parameter.createCompanion(builder, gpt::Kind::FirstMoment);
    parameter.createCompanion(builder, gpt::Kind::SecondMoment);
    parameters.push_back(gradient.getParameterAttr());
  }
  return builder.getArrayAttr(parameters);
}

struct AddUpdate : impl::AddUpdateBase<AddUpdate> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto micro = module.lookupSymbol<func::FuncOp>("micro");
    auto lossSum = module.lookupSymbol<gpt::StateOp>(lossSumName);
    auto count = module.lookupSymbol<gpt::StateOp>(states::targetCount);
    if (!micro || !lossSum || !count || !micro.getOps<gpt::BackwardOp>().empty()) {
      module.emitError("expected the entry points, after autodiff");
      return signalPassFailure();
    }
    auto last = cast<func::FuncOp>(
        OpBuilder(module.getBody(), std::next(micro->getIterator())).clone(*micro));
    last.setSymName("last");

    gpt::OriginBuilder builder(&getContext());
    builder.setInsertionPoint(last.front().getTerminator());
    gpt::ExprBuilder b(builder, last.getLoc());
    const Type scalar = count.getType();

    builder.setOrigin(gpt::Phase::Update, "copy");
    declareState(module, gpt::Kind::Output, states::stepLoss, scalar);
    b.create<gpt::WriteOp>(states::stepLoss, b.make<gpt::ReadOp>(lossSum));
    builder.setOrigin(gpt::Phase::Update, "clear");
    b.create<gpt::WriteOp>(lossSumName, b.constant(0));

    builder.setOrigin(gpt::Phase::Update, "adamw");
    SmallVector<Value> operands{b.make<gpt::ReadOp>(count)};
    for (const char *name :
         {states::learningRate, states::beta1, states::beta1Complement, states::correction1,
          states::beta2, states::beta2Complement, states::correction2, states::epsilon,
          states::weightDecay, states::clip})
      operands.push_back(b.make<gpt::ReadOp>(declareState(module, gpt::Kind::Input, name, scalar)));
    const Value norm = b.make<gpt::AdamWOp>(TypeRange(scalar), operands,
                                            gpt::AdamWOp::Properties{declareMoments(module)});
    builder.setOrigin(gpt::Phase::Update, "copy");
    declareState(module, gpt::Kind::Output, states::gradNorm, scalar);
    b.create<gpt::WriteOp>(states::gradNorm, norm);
  }
};

} // namespace
} // namespace gptc
