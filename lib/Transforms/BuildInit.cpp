// Adds the entry points that initialise state.
#include "gptc/Transforms/Passes.h"

#include "Rewrites.h"
#include "support/Manifest.h"

#include <numbers>

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_BUILDINIT
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Box-Muller. The deviation is late because it varies with depth, and the kernels must not.
gpt::Expr normal(gpt::ExprBuilder &b, gpt::StateOp state, double deviation, Value key,
                 int64_t site) {
  const ArrayRef<int64_t> shape = state.getTensorType().getShape();
  const gpt::Expr radius =
      ((1.0 - b.uniform(shape, key, site)).apply<gpt::LogOp>() * -2.0).apply<gpt::SqrtOp>();
  const gpt::Expr angle = b.uniform(shape, key, site + 1) * (2 * std::numbers::pi);
  return radius * angle.apply<gpt::CosOp>() *
         b.constant(deviation, b.ops.getF32Type(), /*late=*/true);
}

void buildRefresh(ModuleOp module) {
  const SymbolTable symbols(module);
  gpt::OriginBuilder builder(module.getContext());
  builder.setInsertionPointToStart(&addEntryPoint(module, "refresh").front());
  builder.setOrigin(gpt::Phase::Init, "cast");
  gpt::ExprBuilder b(builder, module.getLoc());
  for (auto copy : module.getOps<gpt::StateOp>()) {
    if (copy.getKind() != gpt::Kind::Copy || copy.getWithin() || !copy.getParameter())
      continue;
    if (auto master = symbols.lookup<gpt::StateOp>(*copy.getParameter()))
      b.create<gpt::WriteOp>(copy.getSymName(), b.make<gpt::ReadOp>(master).convert(
                                                    copy.getTensorType().getElementType()));
  }
}

struct BuildInit : impl::BuildInitBase<BuildInit> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto keyState = module.lookupSymbol<gpt::StateOp>(states::random);
    if (!keyState) {
      module.emitError("expected the entry points");
      return signalPassFailure();
    }
    gpt::OriginBuilder builder(&getContext());
    Block &body = addEntryPoint(module, "init").front();
    builder.setInsertionPointToStart(&body);
    gpt::ExprBuilder b(builder, module.getLoc());

    builder.setOrigin(gpt::Phase::Init, "clear");
    const Value key = b.make<gpt::ReadOp>(keyState);
    for (auto state : module.getOps<gpt::StateOp>())
      if (state.getKind() != gpt::Kind::Input && state.getKind() != gpt::Kind::Copy &&
          !state.getWithin() && !state.getInit())
        b.create<gpt::WriteOp>(state.getSymName(), b.filled(state.getTensorType(), 0));

    // Dropout's sites do not clash with these, since it never runs at step 0.
    int64_t site = 0;
    for (auto state : module.getOps<gpt::StateOp>()) {
      if (!state.getInit())
        continue;
      const RankedTensorType type = state.getTensorType();
      Value value;
      if (auto random = dyn_cast<gpt::NormalAttr>(*state.getInit())) {
        builder.setOrigin(gpt::Phase::Init, "normal");
        value = normal(b, state, random.getDeviation().getValueAsDouble(), key, site);
        site += 2;
      } else {
        builder.setOrigin(gpt::Phase::Init, "fill");
        value = b.filled(type, cast<gpt::FillAttr>(*state.getInit()).getValue().getValueAsDouble());
      }
      if (state.getRows()) {
        const gpt::Expr row = b.iota(type.getShape(), 0);
        value =
            b.where(row, gpt::Comparison::Less, row.constant(static_cast<double>(*state.getRows())),
                    value, b(value).constant(0));
      }
      b.create<gpt::WriteOp>(state.getSymName(), b(value).convert(type.getElementType()));
    }
    eraseDeadOps(body);
    buildRefresh(module);
  }
};

} // namespace
} // namespace gptc
