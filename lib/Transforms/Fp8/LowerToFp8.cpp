// Gives each projection's three GEMMs FP8 operands, with k contiguous in both as cuBLASLt requires:
//
//   y = x · Wᵀ       e4m3(x) · e4m3(W)ᵀ
//   dx = dy · W      e5m2(dy) · (e4m3(W)ᵀ)ᵀ
//   dW = dyᵀ · x     e5m2(dy)ᵀ · (e4m3(x)ᵀ)ᵀ
#include "gptc/Transforms/Passes.h"

#include "Magnitudes.h"
#include "support/contract/Manifest.h"

#include <set>

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_LOWERTOFP8
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Whether this is a GEMM of a `gpt.linear`, other than the head.
bool isOfProjection(gpt::MatmulOp op) {
  return gpt::originOf(op).getName().starts_with("linear") &&
         gpt::gemmNameOf(op.getLoc()) != gpt::headGemmName &&
         gpt::typeOf(op.getLhs()).getElementType().isBF16() && (!op.getBias() || gpt::isHalf(op));
}

/// Every stored row is a multiple of 16 bytes. All three GEMMs have the same three sizes.
bool hasFp8Sizes(gpt::MatmulOp op) {
  return llvm::all_of(ValueRange{op.getLhs(), op.getRhs()}, [](Value matrix) {
    return (gpt::rowsOf(gpt::shapeOf(matrix)) | gpt::shapeOf(matrix).back()) % 16 == 0;
  });
}

class Fp8Lowering {
public:
  Fp8Lowering(Block &entry, Magnitudes &magnitudes)
      : entry(entry), magnitudes(magnitudes), builder(entry.getParent()->getContext()),
        e4m3(builder.getType<Float8E4M3FNType>()), e5m2(builder.getType<Float8E5M2Type>()) {}

  void run() {
    for (const gpt::CollectiveOp gather : findGathers())
      gatherInFp8(gather);
    for (auto op : llvm::make_early_inc_range(entry.getOps<gpt::MatmulOp>()))
      if (isOfProjection(op) && hasFp8Sizes(op))
        lower(op);
    eraseDeadOps(entry);
    for (const gpt::CollectiveOp gather : findGathers())
      dropUnusedResults(gather);
    eraseDeadOps(entry);
  }

private:
  struct Quantized {
    Value matrix, transposed, scale;
  };

  SmallVector<gpt::CollectiveOp> findGathers() const {
    return llvm::filter_to_vector(entry.getOps<gpt::CollectiveOp>(), [](gpt::CollectiveOp op) {
      return op.getNumResults() && gatheredOver(Axes::Replicas, op.getResult(0));
    });
  }

  gpt::ExprBuilder buildAt(Operation *op, StringRef name) {
    const gpt::OriginAttr origin = gpt::originOf(op);
    builder.setInsertionPoint(op);
    builder.setOrigin(origin.getPhase(), name, origin.getLayer());
    return {builder, op->getLoc()};
  }

  static RankedTensorType transposedType(Value matrix, Type element) {
    const ArrayRef<int64_t> shape = gpt::shapeOf(matrix);
    return RankedTensorType::get({shape.back(), gpt::rowsOf(shape)}, element);
  }

  Quantized quantize(Value tensor, Type element, Operation *before) {
    gpt::ExprBuilder b = buildAt(before, "largest");
    const Value largest = magnitudes.of(b(tensor));
    auto op = buildAt(before, "quantize")
                  .create<gpt::QuantizeOp>(gpt::typeOf(tensor).clone(element),
                                           transposedType(tensor, element), largest.getType(),
                                           tensor, largest);
    return {op.getResult(), op.getTransposed(), op.getScale()};
  }

  /// Whether every use of `tensor`, through views, is as the weights of a GEMM that will be FP8.
  static bool isOnlyMultiplied(Value tensor) {
    return llvm::all_of(tensor.getUses(), [](OpOperand &use) {
      if (isa<gpt::SplitOp>(use.getOwner()))
        return llvm::all_of(use.getOwner()->getResults(), [](Value piece) {
          return piece.use_empty() ||
                 (gatheredOver(Axes::Replicas, piece) && isOnlyMultiplied(piece));
        });
      auto op = dyn_cast<gpt::MatmulOp>(use.getOwner());
      return op && use.getOperandNumber() == 1 && isOfProjection(op) && hasFp8Sizes(op);
    });
  }

  /// Casts the shards that only GEMMs need, and gathers them in a collective of their own.
  void gatherInFp8(gpt::CollectiveOp gather) {
    SmallVector<Value> wholes, shards, scales;
    SmallVector<Type> types;
    for (auto [shard, whole] : llvm::zip(gather.getInputs(), gather.getResults())) {
      if (!magnitudes.weightsOf(shard) || whole.use_empty() || !isOnlyMultiplied(whole))
        continue;
      const Quantized cast = quantize(shard, e4m3, gather);
      wholes.push_back(whole);
      shards.push_back(cast.matrix);
      scales.push_back(cast.scale);
      types.push_back(gpt::typeOf(whole).clone(e4m3));
    }
    if (shards.empty())
      return;
    auto narrow =
        buildAt(gather, "gather")
            .create<gpt::CollectiveOp>(types, gather.getKind(), gather.getAxes(), shards, nullptr);
    for (auto [whole, matrix, scale] : llvm::zip(wholes, narrow.getResults(), scales))
      gathered[whole] = {matrix, nullptr, scale};
  }

  void dropUnusedResults(gpt::CollectiveOp gather) {
    SmallVector<Value> shards, wholes;
    for (auto [shard, whole] : llvm::zip(gather.getInputs(), gather.getResults())) {
      if (!whole.use_empty()) {
        shards.push_back(shard);
        wholes.push_back(whole);
      }
    }
    if (wholes.size() == gather.getNumResults())
      return;
    auto rest = buildAt(gather, "gather")
                    .create<gpt::CollectiveOp>(ValueRange(wholes).getTypes(), gather.getKind(),
                                               gather.getAxes(), shards, nullptr);
    for (auto [whole, kept] : llvm::zip(wholes, rest.getResults()))
      whole.replaceAllUsesWith(kept);
    gather.erase();
  }

  /// Returns the operand and its scale.
  std::pair<Value, Value> operandFor(gpt::MatmulOp op, Value tensor, Type element,
                                     bool transposed) {
    tensor = withoutReshapes(tensor);
    // An activation is cast once, and its transpose kept for the backward pass. Weights are cast
    // again there, so that no copy of them is kept.
    const gpt::OriginAttr origin = gpt::originOf(op);
    const int64_t stage = magnitudes.weightsOf(tensor) ? 2 * origin.getLayer() + isBackward(op) : 0;
    Quantized &known = casts[{tensor, element, stage}];
    gpt::ExprBuilder b = buildAt(op, "transpose");
    if (const auto found = gathered.find(gatheredOver(Axes::Replicas, tensor));
        !known.matrix && found != gathered.end())
      known = {b(found->second.matrix).takeFirst(gpt::shapeOf(tensor).front()), nullptr,
               found->second.scale};
    if (!known.matrix)
      known = quantize(tensor, element, op);
    if (transposed && !known.transposed)
      known.transposed = b.make<gpt::TransposeOp>(transposedType(tensor, element), known.matrix);
    return {transposed ? known.transposed : known.matrix, known.scale};
  }

  void lower(gpt::MatmulOp op) {
    const bool forward = op.getTransposeRhs(), ofWeights = op.getTransposeLhs();
    const auto [lhs, lhsScale] = operandFor(op, op.getLhs(), forward ? e4m3 : e5m2, ofWeights);
    const auto [rhs, rhsScale] = operandFor(op, op.getRhs(), e4m3, !forward);
    const StringRef name = gpt::gemmNameOf(op.getLoc());
    buildAt(op, gpt::originOf(op).getName());
    auto product = gpt::ScaledMatmulOp::create(
        builder,
        gpt::withGemmName(op.getLoc(), ((name.empty() ? "matmul" : name) + (forward     ? ""
                                                                            : ofWeights ? "_dw"
                                                                                        : "_dx"))
                                           .str()),
        op.getType(), lhs, rhs, lhsScale, rhsScale, op.getBias());
    op.replaceAllUsesWith(product.getResult());
    op.erase();
  }

  Block &entry;
  Magnitudes &magnitudes;
  gpt::OriginBuilder builder;
  const Type e4m3, e5m2;
  DenseMap<std::tuple<Value, Type, int64_t>, Quantized> casts;
  DenseMap<Value, Quantized> gathered; ///< By the bf16 all-gather's result that it replaces.
};

/// Says which of the projections were left as they were.
void remarkOnBf16(ModuleOp module, func::FuncOp step) {
  std::set<std::string> names;
  for (auto op : step.getOps<gpt::MatmulOp>())
    if (const StringRef name = gpt::gemmNameOf(op.getLoc()); isOfProjection(op))
      names.insert(name.empty() ? "a projection" : name.str());
  if (!names.empty())
    module.emitWarning()
        << "FP8 needs 16 to divide each rank's tokens, inputs and outputs, so bf16 "
           "is used for "
        << llvm::join(names, ", ");
  if (!step.getOps<gpt::GroupedMatmulOp>().empty())
    module.emitWarning() << "the experts' products have no FP8 kernel, so bf16 is used for them";
}

struct LowerToFp8 : impl::LowerToFp8Base<LowerToFp8> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto last = module.lookupSymbol<func::FuncOp>(entries::last);
    auto refresh = module.lookupSymbol<func::FuncOp>(entries::refresh);
    if (!last || !refresh) {
      module.emitError("expected the entry points @last and @refresh");
      return signalPassFailure();
    }
    Magnitudes magnitudes(module);
    for (auto entry : module.getOps<func::FuncOp>())
      if (entry == last || entry.getName() == entries::micro)
        Fp8Lowering(entry.front(), magnitudes).run();
    magnitudes.measureWeights(last, gpt::Phase::Update);
    magnitudes.measureWeights(refresh, gpt::Phase::Init);
    remarkOnBf16(module, last);
  }
};

} // namespace
} // namespace gptc
