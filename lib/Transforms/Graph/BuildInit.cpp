// Adds the entry points that initialise state.
#include "gptc/Transforms/Passes.h"

#include "lib/Transforms/Utils/Rewrites.h"
#include "support/contract/Manifest.h"

#include <numbers>

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_BUILDINIT
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Each element's row in the whole parameter.
gpt::Expr rowsOf(gpt::ExprBuilder &b, ArrayRef<int64_t> shape, gpt::RandomSliceAttr slice) {
  const Type f32 = b.ops.getF32Type();
  const gpt::Expr row = b.iota(shape, 0).convert(f32);
  if (!slice)
    return row;
  return row + readTensorRank(b).convert(f32) * static_cast<double>(slice.getRankRows()) +
         static_cast<double>(slice.getRow());
}

/// The deviations vary with depth, so they are `late` constants, which lets layers share kernels.
gpt::Expr deviationsOf(gpt::ExprBuilder &b, gpt::NormalAttr init, ArrayRef<int64_t> shape,
                       gpt::RandomSliceAttr slice) {
  const Type f32 = b.ops.getF32Type();
  const double plain = init.getDeviation().getValueAsDouble();
  const double deep = plain / std::sqrt(2 * (static_cast<double>(init.getLayer()) + 1));
  if (init.getByDepthFrom() <= 0)
    return b.constant(init.getByDepthFrom() ? plain : deep, f32, /*late=*/true);
  const gpt::Expr row = rowsOf(b, shape, slice);
  return b.where(row, gpt::Comparison::Less, b.constant(static_cast<double>(init.getByDepthFrom())),
                 b.constant(plain, f32, /*late=*/true), b.constant(deep, f32, /*late=*/true));
}

/// Normal values are by Box-Muller.
gpt::Expr draw(gpt::ExprBuilder &b, ArrayRef<int64_t> shape, gpt::RandomSliceAttr slice,
               Attribute distribution, Value key, int64_t site) {
  if (auto uniform = dyn_cast<gpt::UniformAttr>(distribution)) {
    const gpt::Expr unit = b.uniform(shape, key, site, slice);
    const gpt::Expr share = uniform.getLogarithm() ? 1.0 - unit : unit * 2.0 + -1.0;
    const gpt::Expr value = share * b.constant(uniform.getBound().getValueAsDouble(),
                                               b.ops.getF32Type(), /*late=*/true);
    return uniform.getLogarithm() ? value.apply<gpt::LogOp>() : value;
  }
  const auto init = cast<gpt::NormalAttr>(distribution);
  const gpt::Expr radius =
      ((1.0 - b.uniform(shape, key, site, slice)).apply<gpt::LogOp>() * -2.0).apply<gpt::SqrtOp>();
  const gpt::Expr angle = b.uniform(shape, key, site + 1, slice) * (2 * std::numbers::pi);
  const gpt::Expr standard = radius * angle.apply<gpt::CosOp>();
  const gpt::Expr value = standard * deviationsOf(b, init, shape, slice);
  if (init.getZeroRow() < 0)
    return value;
  return b.where(rowsOf(b, shape, slice), gpt::Comparison::Equal,
                 b.constant(static_cast<double>(init.getZeroRow())), value.constant(0), value);
}

/// A tensor rank's part of the values that one device would draw.
gpt::Expr drawPart(gpt::ExprBuilder &b, gpt::StateOp state, Attribute init, Value key,
                   int64_t site) {
  SmallVector<int64_t> shape = state.getUnshardedShape();
  const gpt::SplitAttr split = state.getSplit();
  if (!split)
    return draw(b, shape, nullptr, init, key, site);
  const bool columns = static_cast<size_t>(split.getDimension()) + 1 == shape.size();
  SmallVector<Value> pieces;
  int64_t start = 0;
  for (const int64_t segment : split.getSegments()) {
    const int64_t size = shape[split.getDimension()] =
        segment / gpt::meshOf(state).size(state.getSplitAxes());
    const auto slice = columns
                           ? gpt::RandomSliceAttr::get(state.getContext(), 1, 0, 0, start, size)
                           : gpt::RandomSliceAttr::get(state.getContext(), 1, start, size, 0, 0);
    pieces.push_back(draw(b, shape, slice, init, key, site));
    start += segment;
  }
  return b.concat(pieces, split.getDimension());
}

/// How many of this rank's rows are not padding.
gpt::Expr realRows(gpt::ExprBuilder &b, gpt::StateOp state) {
  const auto rows = static_cast<double>(*state.getRows());
  if (!state.getSplit())
    return b.constant(rows);
  return rows - readTensorRank(b).convert(b.ops.getF32Type()) *
                    static_cast<double>(state.getUnshardedShape().front());
}

/// For a shard, the full tensor is generated in scratch memory, and this rank's rows are sliced
/// out.
void setInitialValue(gpt::ExprBuilder &b, gpt::StateOp state, Value key, int64_t site) {
  const RankedTensorType type = state.getTensorType();
  const SmallVector<int64_t> shape = state.getUnshardedShape();
  const Value real = state.getRows() ? realRows(b, state) : Value();
  auto fill = dyn_cast<gpt::FillAttr>(*state.getInit());
  gpt::Expr value = fill ? b.filled(type.clone(shape), fill.getValue().getValueAsDouble())
                         : drawPart(b, state, *state.getInit(), key, site);
  if (real)
    value = b.where(b.iota(shape, 0).convert(b.ops.getF32Type()), gpt::Comparison::Less, real,
                    value, value.constant(0));
  if (state.getShardOf())
    value = b.collective(gpt::CollectiveKind::Slice, state.getShardAxes(),
                         value.padTo(type.getDimSize(0) * state.countShards()), type.getShape());
  b.create<gpt::WriteOp>(state.getSymName(), value.convert(type.getElementType()));
}

void buildRefresh(ModuleOp module) {
  const SymbolTable symbols(module);
  gpt::OriginBuilder builder(module.getContext());
  builder.setInsertionPointToStart(&addEntryPoint(module, "refresh").front());
  builder.setOrigin(gpt::Phase::Init, "cast");
  gpt::ExprBuilder b(builder, module.getLoc());
  for (auto copy : module.getOps<gpt::StateOp>()) {
    if (copy.getKind() != gpt::Kind::Copy || copy.getWhole() || !copy.getParameter() ||
        (copy.getWithin() && !copy.getByRank()))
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
          state.getKind() != gpt::Kind::Cache && !state.getWithin() && !state.getInit() &&
          !state.getTransient())
        b.create<gpt::WriteOp>(state.getSymName(), b.filled(state.getTensorType(), 0));

    // These random sites cannot clash with dropout's, since dropout never runs at step 0.
    int64_t site = 0;
    for (auto state : module.getOps<gpt::StateOp>()) {
      if (!state.getInit())
        continue;
      const bool random = !isa<gpt::FillAttr>(*state.getInit());
      builder.setOrigin(gpt::Phase::Init,
                        state.getInit()->getAbstractAttribute().getName().rsplit('.').second);
      if (!state.getQuantized()) // The host quantizes, and writes every row.
        setInitialValue(b, state, key, site);
      site += random ? 2 : 0;
    }
    eraseDeadOps(body);
    buildRefresh(module);
  }
};

} // namespace
} // namespace gptc
