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
  gpt::Expr whole = row + static_cast<double>(slice.getRow());
  for (auto [axis, rows] : {std::pair(Axes::Tensor, slice.getRankRows()),
                            {Axes::Expert, slice.getSampleRows() > 1 ? slice.getSampleRows() : 0}})
    if (rows)
      whole = whole + readRank(b, axis).convert(f32) * static_cast<double>(rows);
  return whole;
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

/// A rank's part of the values that one device would draw, before ZeRO.
gpt::Expr drawPart(gpt::ExprBuilder &b, gpt::StateOp state, Attribute init, Value key,
                   int64_t site) {
  SmallVector<int64_t> shape = state.getUnshardedShape();
  const Mesh mesh = gpt::meshOf(state);
  const Axes rangeAxes = state.getRangeAxes();
  const gpt::SplitAttr split = state.getSplit();
  if (!split && rangeAxes == Axes::None)
    return draw(b, shape, nullptr, init, key, site);

  // A matrix's range of rows counts as one sample of the key's. A vector is small, so every range
  // is drawn, and this rank's is kept.
  const int64_t ranges = mesh.size(rangeAxes), copies = shape.size() == 1 ? ranges : 1;
  const int64_t sampleRows = ranges > copies ? state.getUnpaddedShape().front() / ranges : 1;
  if (ranges > copies)
    key = changeKey(b(key), KeyWord::FirstSample, 0, readRank(b, rangeAxes));
  const int64_t dimension = split ? split.getDimension() : 0;
  const SmallVector<int64_t> segments =
      split ? SmallVector<int64_t>(split.getSegments()) : SmallVector<int64_t>{shape.front()};
  const bool columns = dimension + 1 == std::ssize(shape);
  SmallVector<Value> pieces;
  int64_t start = 0;
  for (size_t index = 0; index < copies * segments.size(); ++index) {
    const int64_t segment = segments[index % segments.size()];
    shape[dimension] = segment / mesh.size(state.getSplitAxes());
    const int64_t step = split ? shape[dimension] : 0;
    const auto slice =
        columns ? gpt::RandomSliceAttr::get(state.getContext(), sampleRows, 0, 0, start, step, 1)
                : gpt::RandomSliceAttr::get(state.getContext(), sampleRows, start, step, 0, 0, 1);
    pieces.push_back(draw(b, shape, slice, init, key, site));
    start += segment;
  }
  const gpt::Expr all = b.concat(pieces, dimension);
  return copies == 1
             ? all
             : b.collective(gpt::CollectiveKind::Slice, rangeAxes, all, state.getUnshardedShape());
}

/// How many of this rank's rows are not padding.
gpt::Expr realRows(gpt::ExprBuilder &b, gpt::StateOp state) {
  const auto rows = static_cast<double>(*state.getRows());
  if (!state.getSplit())
    return b.constant(rows);
  return rows - readRank(b, Axes::Tensor).convert(b.ops.getF32Type()) *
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
  builder.setInsertionPointToStart(&addEntryPoint(module, entries::refresh).front());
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
    Block &body = addEntryPoint(module, entries::init).front();
    builder.setInsertionPointToStart(&body);
    gpt::ExprBuilder b(builder, module.getLoc());

    builder.setOrigin(gpt::Phase::Init, "clear");
    const Value key = b.make<gpt::ReadOp>(keyState);
    for (auto state : module.getOps<gpt::StateOp>())
      if (state.getKind() != gpt::Kind::Input && state.getKind() != gpt::Kind::Copy &&
          state.getKind() != gpt::Kind::Cache && !state.getWithin() && !state.getInit() &&
          !state.getTransient())
        b.create<gpt::WriteOp>(state.getSymName(), b.filled(state.getTensorType(), 0));

    for (auto [state, site] : findInitialSites(module)) {
      builder.setOrigin(gpt::Phase::Init,
                        state.getInit()->getAbstractAttribute().getName().rsplit('.').second);
      if (!state.getQuantized()) // The host quantizes, and writes every row.
        setInitialValue(b, state, key, site);
    }
    eraseDeadOps(body);
    buildRefresh(module);
  }
};

} // namespace
} // namespace gptc
