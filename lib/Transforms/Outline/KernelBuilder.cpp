#include "KernelBuilder.h"

#include "gptc/Dialect/Gpt/Origin.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace gptc {
namespace {

/// Builds a kernel's body, and collects its arguments in the order that a launch passes them.
class KernelBuilder {
public:
  KernelBuilder(ArrayRef<int64_t> shape, Location location)
      : builder(location.getContext()), location(location), domain(shape) {
    if (domain.empty())
      domain = {1};
    auto kernel = exec::KernelOp::create(builder, location, "", domain.back(), nullptr,
                                         /*fast=*/false, /*host=*/false, /*registers=*/nullptr,
                                         /*product_parts=*/nullptr, /*keeps_product=*/false,
                                         /*tanh_gelu=*/false);
    launch.kernel = kernel.getOperation();
    launch.rows = gpt::rowsOf(domain);
    body = builder.createBlock(&kernel.getRegion());
    bindDims(builder.getContext(), row, column);
  }

  template <typename Op, typename... Arguments>
  Op create(Arguments &&...arguments) {
    return Op::create(builder, location, std::forward<Arguments>(arguments)...);
  }

  Value input(const Place &place) {
    for (auto [index, known] : llvm::enumerate(launch.inputs))
      if (known.sameAs(place))
        return body->getArgument(index);
    launch.inputs.push_back(place);
    return addBuffer(launch.inputs.size() - 1, place);
  }

  Value output(const Place &place, bool isSum = false) {
    const size_t index = launch.outputs.size() - (isSum ? 0 : sums);
    sums += isSum;
    launch.outputs.insert(launch.outputs.begin() + index, place);
    return addBuffer(launch.inputs.size() + index, place);
  }

  Value immediate(TypedAttr value) {
    launch.immediates.push_back(value);
    return body->addArgument(value.getType(), location);
  }

  Value constant(double value, Type element, bool late = false) {
    const TypedAttr attribute =
        element.isInteger() ? TypedAttr(builder.getI32IntegerAttr(static_cast<int32_t>(value)))
                            : builder.getF32FloatAttr(static_cast<float>(value));
    return late ? immediate(attribute) : create<arith::ConstantOp>(attribute);
  }

  bool spansColumns(ArrayRef<int64_t> shape) const {
    return !shape.empty() && shape.back() == domain.back();
  }

  AffineMap mapOf(const Layout &layout) const {
    const AffineExpr start = layout.rowStart(domain, row);
    return AffineMap::get(2, 0, spansColumns(layout.shape) ? start + column : start);
  }

  Value load(Value buffer, AffineMap map, Value index = nullptr) {
    const bool integer = cast<MemRefType>(buffer.getType()).getElementType().isInteger();
    return create<exec::LoadOp>(integer ? Type(builder.getI32Type()) : builder.getF32Type(), buffer,
                                map, index);
  }
  Value load(const Place &place) { return load(input(place), mapOf(place.layout)); }
  void store(Value value, const Place &place) {
    // The store rounds by itself.
    if (auto round = value.getDefiningOp<exec::RoundOp>();
        round && round.getHalf() == place.storage->type.getElementType())
      value = round.getValue();
    create<exec::StoreOp>(value, output(place), mapOf(place.layout));
  }

  PendingLaunch finish(std::string name) {
    IRRewriter rewriter(builder.getContext());
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, *launch.kernel);
    launch.name = std::move(name);
    return std::move(launch);
  }

  OpBuilder builder;
  Location location;
  SmallVector<int64_t> domain;
  AffineExpr row, column;

private:
  Value addBuffer(size_t index, const Place &place) {
    const Type element = place.storage->type.getElementType();
    return body->insertArgument(index, MemRefType::get(ShapedType::kDynamic, element), location);
  }

  PendingLaunch launch;
  Block *body;
  size_t sums = 0;
};

class FusionLowering {
public:
  FusionLowering(gpt::FusionOp fusion, Placement &placement)
      : fusion(fusion), placement(placement), kernel(fusion.getDomain(), fusion.getLoc()) {}

  PendingLaunch run() {
    llvm::SetVector<StringRef> origins;
    for (Operation &op : *fusion.getBody()) {
      if (!isa<gpt::YieldOp>(op))
        origins.insert(gpt::originOf(&op).getName());
      llvm::TypeSwitch<Operation *>(&op)
          .Case<gpt::HasScalarForm, gpt::ExpectOp, gpt::IotaOp, gpt::UniformOp, gpt::EmbeddingOp,
                gpt::ReduceOp, gpt::SumRowsOp>([&](auto op) {
            const Value scalar = lower(op);
            scalars[op->getResult(0)] = scalar;
          })
          .Case<gpt::WriteOp, gpt::AccumulateOp, gpt::YieldOp>([&](auto op) { lower(op); })
          .Default([](Operation *) { llvm_unreachable("a primitive has no lowering"); });
    }
    constexpr size_t namesShown = 4;
    PendingLaunch launch =
        kernel.finish(llvm::join(origins.getArrayRef().take_front(namesShown), "_"));
    // The location lists every op, for `gptc plan --html` and for `isTanhGelu`. It takes no part in
    // merging kernels.
    launch.kernel->setLoc(kernel.builder.getFusedLoc(
        fusion.getLoc(), kernel.builder.getStrArrayAttr(origins.getArrayRef())));
    return launch;
  }

private:
  Value scalarOf(Value tensor) {
    if (const Value known = scalars.lookup(tensor))
      return known;
    if (auto constant = tensor.getDefiningOp<gpt::ConstantOp>())
      return scalars[tensor] =
                 kernel.constant(constant.getValue().convertToDouble(),
                                 gpt::typeOf(tensor).getElementType(), constant.getLate());
    return scalars[tensor] = kernel.load(placement[tensor]);
  }

  Value lower(gpt::HasScalarForm op) {
    const Value scalar = op.scalarize(
        kernel.builder,
        llvm::map_to_vector(op->getOperands(), [&](Value operand) { return scalarOf(operand); }));
    const Value result = op->getResult(0);
    if (!gpt::isHalf(result))
      return scalar;
    return kernel.create<exec::RoundOp>(scalar, gpt::typeOf(result).getElementType());
  }

  Value lower(gpt::ExpectOp op) {
    const Value value = scalarOf(op.getValue());
    return kernel.create<exec::ExpectOp>(value, scalarOf(op.getGuess()));
  }

  Value lower(gpt::IotaOp op) {
    const ArrayRef<int64_t> inner = gpt::shapeOf(op).drop_front(op.getDimension());
    AffineExpr index = kernel.column;
    if (inner.size() > 1)
      index = kernel.row.floorDiv(gpt::rowsOf(inner.drop_front()));
    if (inner.size() > 1 && op.getDimension() > 0)
      index = index % inner.front();
    return kernel.create<exec::IndexOp>(AffineMap::get(2, 0, index));
  }

  Value lower(gpt::UniformOp op) {
    const Value site = kernel.immediate(kernel.builder.getI32IntegerAttr(op.getSite()));
    int64_t sampleRows = gpt::rowsOf(gpt::shapeOf(op).drop_front());
    DenseI64ArrayAttr offsets;
    if (const gpt::RandomSliceAttr slice = op.getRandomSliceAttr()) {
      sampleRows = slice.getSampleRows();
      const int64_t fields[] = {slice.getRow(), slice.getRankRows(), slice.getColumn(),
                                slice.getRankColumns(), slice.getSampleParts()};
      offsets = kernel.builder.getDenseI64ArrayAttr(
          ArrayRef(fields).drop_back(slice.getSampleParts() == 1));
    }
    return kernel.create<exec::UniformOp>(kernel.create<exec::RowKeyOp>(
        kernel.input(placement[op.getKey()]), site, sampleRows, offsets));
  }

  Value lower(gpt::EmbeddingOp op) {
    // Ids without a column dimension are addressed as if they had one of size 1.
    const Place ids = placement[op.getIds()];
    Layout perRow = ids.layout;
    perRow.shape.resize(gpt::shapeOf(op).size(), 1);
    perRow.strides.resize(perRow.shape.size(), 1);
    const Value id = kernel.load(kernel.input(ids),
                                 AffineMap::get(2, 0, perRow.rowStart(kernel.domain, kernel.row)));
    const Place table = placement[op.getTable()];
    AffineExpr start = kernel.builder.getAffineSymbolExpr(0) * table.layout.strides.front();
    if (kernel.spansColumns(gpt::shapeOf(op)))
      start = start + kernel.column;
    const auto lookUp = [&](Value row) {
      return kernel.load(kernel.input(table), AffineMap::get(2, 1, start), row);
    };
    if (!op.getRank())
      return lookUp(id);

    // An id in another rank's shard loads row 0, which stays in the cache, and then yields zero.
    const Value zero = kernel.constant(0, id.getType());
    const Value rows = kernel.constant(static_cast<double>(table.layout.shape[0]), id.getType());
    const Value row = kernel.create<arith::SubIOp>(
        id, kernel.create<arith::MulIOp>(scalarOf(op.getRank()), rows));
    const auto ifOwn = [&](Value value, Value otherwise) {
      for (auto [predicate, lhs, rhs] : {std::tuple(arith::CmpIPredicate::sle, zero, row),
                                         std::tuple(arith::CmpIPredicate::slt, row, rows)})
        value = kernel.create<arith::SelectOp>(kernel.create<arith::CmpIOp>(predicate, lhs, rhs),
                                               value, otherwise);
      return value;
    };
    const Value found = lookUp(ifOwn(row, zero));
    return ifOwn(found, kernel.constant(0, found.getType()));
  }

  Value lower(gpt::ReduceOp op) {
    using enum gpt::Reduction;
    const Value reduced = kernel.create<exec::ReduceOp>(
        scalarOf(op.getInput()), op.getReduction() == LogSumExp, op.getReduction() == Max);
    if (op.getReduction() != Mean)
      return reduced;
    const auto columns = static_cast<double>(gpt::shapeOf(op.getInput()).back());
    return kernel.create<arith::MulFOp>(reduced, kernel.constant(1 / columns, reduced.getType()));
  }

  /// Returns only the summand. The op that stores or yields the sum emits the reduction.
  Value lower(gpt::SumRowsOp op) { return scalarOf(op.getInput()); }

  void sumInto(gpt::SumRowsOp sum, const Place &place, bool accumulate) {
    kernel.create<exec::SumRowsOp>(scalarOf(sum), kernel.output(place, /*isSum=*/true),
                                   kernel.spansColumns(gpt::shapeOf(sum.getInput())), accumulate);
  }

  void lower(gpt::WriteOp op) {
    kernel.store(scalarOf(op.getValue()), placement.stateToWrite(op.getState()));
  }

  void lower(gpt::AccumulateOp op) {
    const Place state = placement.stateToWrite(op.getState());
    if (auto sum = op.getValue().getDefiningOp<gpt::SumRowsOp>())
      return sumInto(sum, state, /*accumulate=*/true);
    const Value value = scalarOf(op.getValue());
    const Value buffer = kernel.output(state);
    const AffineMap map = kernel.mapOf(state.layout);
    kernel.create<exec::StoreOp>(kernel.create<arith::AddFOp>(kernel.load(buffer, map), value),
                                 buffer, map);
  }

  void lower(gpt::YieldOp op) {
    for (auto [value, result] : llvm::zip(op.getValues(), fusion.getResults())) {
      const Place place = placement.destinationOf(result);
      placement.assign(result, place);
      if (auto sum = value.getDefiningOp<gpt::SumRowsOp>())
        sumInto(sum, place, /*accumulate=*/false);
      else
        kernel.store(scalarOf(value), place);
    }
  }

  gpt::FusionOp fusion;
  Placement &placement;
  KernelBuilder kernel;
  DenseMap<Value, Value> scalars;
};

} // namespace

PendingLaunch buildKernel(gpt::FusionOp fusion, Placement &placement) {
  return FusionLowering(fusion, placement).run();
}

PendingLaunch buildCopy(const Place &from, const Place &to, Location location) {
  KernelBuilder kernel(to.layout.shape, location);
  kernel.store(kernel.load(from), to);
  return kernel.finish("copy");
}

PendingLaunch buildFill(double value, const Place &to, Location location) {
  KernelBuilder kernel(to.layout.shape, location);
  kernel.store(kernel.constant(value, to.storage->type.getElementType()), to);
  return kernel.finish("fill");
}

} // namespace gptc
