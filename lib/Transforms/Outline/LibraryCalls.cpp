// Launches library kernels, in the operand orders of their shapes in support/contract.
#include "KernelBuilder.h"
#include "LaunchBuilder.h"
#include "gptc/Dialect/Gpt/Origin.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace gptc {
namespace {

bool hasAlignedRows(const Place &place) {
  const std::optional<int64_t> stride = place.layout.rowStride(1);
  return stride &&
         (*stride | place.layout.offset) * place.storage->type.getElementTypeBitWidth() % 128 == 0;
}

/// Collects a library call's operands, copying any operand whose layout the library cannot take.
class LibraryCall {
public:
  explicit LibraryCall(LaunchBuilder &launches)
      : launches(launches), detached(launches.builder.getContext()) {}

  /// Takes `value`'s last `columnDimensions` as a row, and returns the stride between rows.
  int64_t input(Value value, size_t columnDimensions) {
    Place place = launches.placement[value];
    if (!place.layout.rowStride(columnDimensions))
      place = launches.densify(value);
    pending.inputs.push_back(place);
    return *place.layout.rowStride(columnDimensions);
  }
  /// As `input` of a matrix whose columns are a multiple of 16 bytes, with every row aligned so.
  int64_t alignedInput(Value value) {
    const Place place = launches.placement[value];
    pending.inputs.push_back(hasAlignedRows(place) ? place : launches.densify(value));
    return *pending.inputs.back().layout.rowStride(1);
  }
  void denseInput(Value value) { input(value, gpt::shapeOf(value).size()); }

  int64_t output(Value value, size_t columnDimensions, gpt::AccumulateOp into = nullptr,
                 bool aligned = false) {
    Placement &placement = launches.placement;
    Place place = into ? placement.stateToWrite(into.getState()) : placement.destinationOf(value);
    if (!place.layout.rowStride(columnDimensions) ||
        (!into && (isBesideInput(place) || (aligned && !hasAlignedRows(place)))))
      place = placement.allocate(gpt::typeOf(value));
    placement.assign(value, place);
    pending.outputs.push_back(place);
    return *place.layout.rowStride(columnDimensions);
  }

  /// Whether `addend` is where the matrix `result` will be, so that the call can add to it there.
  bool canOverwrite(Value addend, Value result) {
    const Place place = launches.placement[addend];
    return launches.placement.isDestinationOf(result, place) && place.layout.rowStride(1) &&
           !isBesideInput(place);
  }

  void denseOutput(Value value, gpt::AccumulateOp into = nullptr) {
    output(value, gpt::shapeOf(value).size(), into);
  }

  /// Whether the kernel must add to what `into`'s state holds.
  bool adds(gpt::AccumulateOp into) {
    return into && !launches.placement.claimUnset(into.getState());
  }

  void stateOutput(StringRef name) {
    launches.placement.claimUnset(name);
    pending.outputs.push_back(launches.placement.stateToWrite(name));
  }

  void randomKey(Value key, int32_t site) {
    denseInput(key);
    pending.immediates.push_back(detached.getI32IntegerAttr(site));
  }

  template <typename Kernel>
  void launch(StringRef name, int64_t rows, decltype(Kernel().getShape()) shape) {
    NamedAttrList attributes = exec::attributesOf(shape, detached);
    attributes.append(SymbolTable::getSymbolAttrName(), detached.getStringAttr(""));
    pending.kernel = Kernel::create(detached, launches.location(), TypeRange(), ValueRange(),
                                    attributes.getAttrs())
                         .getOperation();
    pending.name = name;
    pending.rows = rows;
    launches.launch(std::move(pending));
  }

private:
  /// Pieces of one concatenation interleave, and a library's output must not overlap its inputs.
  bool isBesideInput(const Place &place) const {
    return llvm::any_of(pending.inputs,
                        [&](const Place &input) { return input.storage == place.storage; });
  }

  LaunchBuilder &launches;
  OpBuilder detached;
  PendingLaunch pending;
};

ElementType elementsOf(Value tensor) {
  return exec::elementTypeOf(gpt::typeOf(tensor).getElementType());
}

/// "mlp_up_dw" for a product that has a name, and otherwise `kind`.
std::string kernelName(Operation *product, StringRef kind, bool ofWeight, bool ofInput) {
  const StringRef name = gpt::gemmNameOf(product->getLoc());
  return name.empty() ? kind.str() : (name + (ofWeight ? "_dw" : ofInput ? "_dx" : "")).str();
}

void lower(gpt::MatmulOp op, gpt::AccumulateOp into, LaunchBuilder &launches) {
  LibraryCall call(launches);
  MatmulShape shape{};
  shape.strideA = call.input(op.getLhs(), 1);
  shape.strideB = call.input(op.getRhs(), 1);
  const bool inPlace = op.addsMatrix() && !into && call.canOverwrite(op.getBias(), op);
  if (op.addsMatrix() && !inPlace)
    shape.strideBias = call.input(op.getBias(), 1);
  else if (op.getBias() && !inPlace)
    call.denseInput(op.getBias());
  shape.strideC = call.output(op, 1, into);
  const ArrayRef<int64_t> lhs = gpt::shapeOf(op.getLhs());
  shape.m = gpt::rowsOf(gpt::shapeOf(op));
  shape.n = gpt::shapeOf(op).back();
  shape.k = op.getTransposeLhs() ? gpt::rowsOf(lhs) : lhs.back();
  shape.transposeA = op.getTransposeLhs();
  shape.transposeB = op.getTransposeRhs();
  shape.bias = op.getBias() && !inPlace;
  shape.accumulate = inPlace || call.adds(into);
  shape.input = elementsOf(op.getLhs());
  shape.output = elementsOf(op);
  call.launch<exec::MatmulOp>(kernelName(op, "matmul", shape.transposeA, !shape.transposeB),
                              shape.m, shape);
}

void lower(gpt::ScaledMatmulOp op, gpt::AccumulateOp into, LaunchBuilder &launches) {
  LibraryCall call(launches);
  MatmulShape shape{};
  shape.strideA = call.input(op.getLhs(), 1);
  shape.strideB = call.input(op.getRhs(), 1);
  if (op.getBias() && gpt::shapeOf(op.getBias()).size() > 1)
    shape.strideBias = call.alignedInput(op.getBias());
  else if (op.getBias())
    call.denseInput(op.getBias());
  call.denseInput(op.getLhsScale());
  call.denseInput(op.getRhsScale());
  shape.strideC = call.output(op, 1, into, /*aligned=*/true);
  shape.m = gpt::rowsOf(gpt::shapeOf(op));
  shape.n = gpt::shapeOf(op).back();
  shape.k = gpt::shapeOf(op.getLhs()).back();
  shape.transposeB = true;
  shape.bias = !!op.getBias();
  shape.accumulate = call.adds(into);
  shape.input = elementsOf(op.getLhs());
  shape.output = elementsOf(op);
  call.launch<exec::MatmulOp>(kernelName(op, "matmul", false, false), shape.m, shape);
}

void lower(gpt::QuantizeOp op, gpt::AccumulateOp /*into*/, LaunchBuilder &launches) {
  LibraryCall call(launches);
  const ArrayRef<int64_t> shape = gpt::shapeOf(op.getInput());
  const QuantizeShape cast{.columns = shape.back(),
                           .stride = call.alignedInput(op.getInput()),
                           .input = elementsOf(op.getInput()),
                           .output = elementsOf(op.getResult()),
                           .straight = !op.getResult().use_empty(),
                           .transposed = !op.getTransposed().use_empty()};
  call.denseInput(op.getLargest());
  if (cast.straight)
    call.denseOutput(op.getResult());
  if (cast.transposed)
    call.denseOutput(op.getTransposed());
  call.denseOutput(op.getScale());
  call.launch<exec::QuantizeOp>("quantize", gpt::rowsOf(shape), cast);
}

void lower(gpt::TransposeOp op, gpt::AccumulateOp /*into*/, LaunchBuilder &launches) {
  LibraryCall call(launches);
  const ArrayRef<int64_t> shape = gpt::shapeOf(op.getInput());
  const int64_t stride = call.input(op.getInput(), 1);
  call.denseOutput(op);
  call.launch<exec::QuantizeOp>("transpose", gpt::rowsOf(shape),
                                {.columns = shape.back(),
                                 .stride = stride,
                                 .input = elementsOf(op),
                                 .output = elementsOf(op),
                                 .straight = false,
                                 .transposed = true});
}

void lower(gpt::DequantizeOp op, gpt::AccumulateOp /*into*/, LaunchBuilder &launches) {
  LibraryCall call(launches);
  call.denseInput(op.getRows());
  call.denseOutput(op);
  const ArrayRef<int64_t> shape = gpt::shapeOf(op);
  call.launch<exec::DequantizeOp>("dequantize", shape[0],
                                  {.packs = static_cast<int32_t>(op.getPacks()),
                                   .first = static_cast<int32_t>(op.getFirst()),
                                   .columns = static_cast<int32_t>(shape[1]),
                                   .doubly = op.getQuantization() == gpt::Quantization::DoubleNf4,
                                   .type = elementsOf(op)});
}

void lower(gpt::EmbeddingGradOp op, gpt::AccumulateOp into, LaunchBuilder &launches) {
  LibraryCall call(launches);
  call.denseInput(op.getIds());
  const int64_t stride = call.input(op.getGradient(), 1);
  if (op.getRank())
    call.denseInput(op.getRank());
  call.output(op, 2, into);
  if (!into || launches.placement.claimUnset(into.getState()))
    launches.launch(buildFill(0, launches.placement[op], op.getLoc()));
  const ArrayRef<int64_t> table = gpt::shapeOf(op);
  call.launch<exec::ScatterOp>(
      "embedding_dw", gpt::typeOf(op.getIds()).getNumElements(),
      {.tableRows = table[0],
       .columns = table[1],
       .strideValues = stride,
       .skippedId = op.getPadding() ? static_cast<int32_t>(*op.getPadding()) : -1,
       .values = elementsOf(op.getGradient()),
       .split = !!op.getRank()});
}

void lower(gpt::SortChoicesOp op, gpt::AccumulateOp /*into*/, LaunchBuilder &launches) {
  LibraryCall call(launches);
  call.denseInput(op.getChoices());
  call.denseOutput(op.getOrder());
  call.denseOutput(op.getCounts());
  call.launch<exec::SortOp>("sort", gpt::typeOf(op.getChoices()).getNumElements(),
                            {.experts = gpt::shapeOf(op.getCounts()).front(),
                             .choices = gpt::shapeOf(op.getChoices()).back(),
                             .dropsLast = op.getDropsLast()});
}

void lower(gpt::GroupedMatmulOp op, gpt::AccumulateOp into, LaunchBuilder &launches) {
  using enum gpt::GroupedForm;
  LibraryCall call(launches);
  // `x` and `y` are the two activation tensors with their row strides, starting with the lhs. For
  // the gradient forms they are swapped below.
  const bool ofWeight = op.getForm() == WeightGradient;
  std::pair<Value, int64_t> x{op.getLhs(), call.input(op.getLhs(), 1)}, y;
  if (ofWeight)
    y = {op.getRhs(), call.input(op.getRhs(), 1)};
  else
    call.denseInput(op.getRhs());
  call.denseInput(op.getCounts());
  if (op.getBias())
    call.denseInput(op.getBias());
  if (ofWeight)
    call.denseOutput(op, into);
  else
    y = {op, call.output(op, 1)};
  if (op.getForm() != Forward)
    std::swap(x, y);
  call.launch<exec::GroupedMatmulOp>(
      kernelName(op, "grouped_matmul", ofWeight, op.getForm() != Forward),
      gpt::rowsOf(gpt::shapeOf(op.getLhs())),
      {.form = static_cast<GroupedMatmulShape::Form>(op.getForm()),
       .experts = gpt::shapeOf(op.getCounts()).front(),
       .outputs = gpt::shapeOf(y.first).back(),
       .inputs = gpt::shapeOf(x.first).back(),
       .strideX = x.second,
       .strideY = y.second,
       .bias = !!op.getBias(),
       .accumulate = call.adds(into),
       .type = elementsOf(op.getLhs())});
}

void lower(gpt::GroupedSumOp op, gpt::AccumulateOp into, LaunchBuilder &launches) {
  LibraryCall call(launches);
  const int64_t stride = call.input(op.getRows(), 1);
  call.denseInput(op.getCounts());
  call.denseOutput(op, into);
  const ArrayRef<int64_t> shape = gpt::shapeOf(op.getRows());
  call.launch<exec::GroupedSumOp>("grouped_sum", gpt::rowsOf(shape),
                                  {.experts = gpt::shapeOf(op.getCounts()).front(),
                                   .columns = shape.back(),
                                   .stride = stride,
                                   .accumulate = call.adds(into),
                                   .type = elementsOf(op.getRows())});
}

void lower(gpt::CollectiveOp op, gpt::AccumulateOp /*into*/, LaunchBuilder &launches) {
  LibraryCall call(launches);
  for (Value input : op.getInputs())
    call.denseInput(input);
  for (Value result : op.getResults())
    call.denseOutput(result);
  if (op.getInto())
    for (auto state : op.getInto()->getAsRange<FlatSymbolRefAttr>())
      call.stateOutput(state.getValue());
  call.launch<exec::CollectiveOp>(
      (stringifyEnum(op.getKind()) + "_" + gpt::namesOf(op.getAxes(), "_")).str(),
      op.getNumOperands(),
      {.kind = static_cast<Collective>(op.getKind()),
       .axes = op.getAxes(),
       .type = elementsOf(op.getOperand(0)),
       .peer = static_cast<int32_t>(op.getPeer().value_or(0))});
}

void lower(gpt::BoundaryOp op, gpt::AccumulateOp /*into*/, LaunchBuilder &launches) {
  LibraryCall call(launches);
  for (const Value sent : op.getSent())
    call.denseInput(sent);
  for (const Value received : op.getReceived())
    call.denseOutput(received);
  call.launch<exec::BoundaryOp>(
      (stringifyEnum(op.getKind()) + "_" + Twine(op.getChunk())).str(), 1,
      {.kind = static_cast<TaskKind>(op.getKind()), .chunk = static_cast<int32_t>(op.getChunk())});
}

/// Takes Q, K and V as the call's first inputs, and sets the fields that both kinds of shape have.
template <typename Shape, typename Op>
Shape takeHeads(Op op, LibraryCall &call) {
  const ArrayRef<int64_t> query = gpt::shapeOf(op.getQuery());
  Shape shape{};
  shape.heads = query[2];
  shape.keyHeads = gpt::shapeOf(op.getKey())[2];
  shape.headSize = query[3];
  shape.valueSize = gpt::shapeOf(op.getValue())[3];
  shape.scale = static_cast<float>(op.getScale().convertToDouble());
  shape.softcap = op.getSoftcap() ? static_cast<float>(op.getSoftcap()->convertToDouble()) : 0;
  shape.sinks = !!op.getSinks();
  shape.strideQ = call.input(op.getQuery(), 2);
  shape.strideK = call.input(op.getKey(), 2);
  shape.strideV = call.input(op.getValue(), 2);
  shape.type = elementsOf(op.getQuery());
  return shape;
}

/// Takes the document starts, the sinks and dropout's key as the call's last inputs, and launches
/// it.
template <typename Op>
void launchAttention(Op op, LibraryCall &call, AttentionShape shape) {
  shape.sequence = gpt::shapeOf(op.getQuery())[1];
  shape.window = static_cast<int32_t>(op.getEffectiveWindow());
  shape.backward = std::is_same_v<Op, gpt::AttentionGradOp>;
  if (op.getDocumentStarts()) {
    call.denseInput(op.getDocumentStarts());
    shape.documents = true;
  }
  if (op.getSinks())
    call.denseInput(op.getSinks());
  if (op.getRandomKey() && !op.getDropout().isZero()) {
    call.randomKey(op.getRandomKey(), op.getSite());
    shape.dropout = static_cast<float>(op.getDropout().convertToDouble());
    shape.headParts = static_cast<int32_t>(op.getHeadParts().value_or(1));
  }
  call.launch<exec::AttentionOp>(shape.backward ? "attention_grad" : "attention",
                                 gpt::shapeOf(op.getQuery()).front() * shape.sequence, shape);
}

void lower(gpt::AttentionOp op, gpt::AccumulateOp /*into*/, LaunchBuilder &launches) {
  LibraryCall call(launches);
  auto shape = takeHeads<AttentionShape>(op, call);
  shape.strideO = call.output(op.getResult(), 2);
  call.output(op.getStatistics(), 3);
  launchAttention(op, call, shape);
}

void lower(gpt::AttentionGradOp op, gpt::AccumulateOp /*into*/, LaunchBuilder &launches) {
  LibraryCall call(launches);
  auto shape = takeHeads<AttentionShape>(op, call);
  shape.strideO = call.input(op.getOutput(), 2);
  call.denseInput(op.getStatistics());
  shape.strideGradO = call.input(op.getGradient(), 2);
  shape.strideGradQ = call.output(op->getResult(0), 2);
  shape.strideGradK = call.output(op->getResult(1), 2);
  shape.strideGradV = call.output(op->getResult(2), 2);
  if (op.getSinks())
    call.denseOutput(op.getSinkGradients());
  launchAttention(op, call, shape);
}

void lower(gpt::CachedAttentionOp op, gpt::AccumulateOp /*into*/, LaunchBuilder &launches) {
  LibraryCall call(launches);
  auto shape = takeHeads<CachedAttentionShape>(op, call);
  shape.queries = gpt::shapeOf(op.getQuery())[1];
  shape.capacity = op.getCapacityAttr().getInt();
  shape.window = static_cast<int32_t>(op.getWindow().value_or(0));
  call.denseInput(op.getPosition());
  if (op.getSinks())
    call.denseInput(op.getSinks());
  shape.strideO = call.output(op, 2);
  call.stateOutput(op.getCache());
  call.launch<exec::CachedAttentionOp>("cached_attention", shape.queries, shape);
}

/// Takes a recurrent kernel's last inputs, which say where its state starts.
template <typename Op, typename Shape>
void takeBoundaries(Op op, LibraryCall &call, Shape &shape) {
  if constexpr (Op::template hasTrait<gpt::HasCache::Trait>()) {
    call.denseInput(op.getPosition());
    call.denseInput(op.getCount());
    shape.cached = true;
  } else if (op.getDocumentStarts()) {
    call.denseInput(op.getDocumentStarts());
    shape.documents = true;
  }
}

template <typename Op>
  requires llvm::is_one_of<Op, gpt::CausalConvOp, gpt::CausalConvGradOp,
                           gpt::CausalConvWeightGradOp, gpt::CachedCausalConvOp>::value
void lower(Op op, gpt::AccumulateOp /*into*/, LaunchBuilder &launches) {
  LibraryCall call(launches);
  const Value first = op->getOperand(0), second = op->getOperand(1);
  CausalConvShape shape{};
  shape.inputGradient = std::is_same_v<Op, gpt::CausalConvGradOp>;
  shape.weightGradient = std::is_same_v<Op, gpt::CausalConvWeightGradOp>;
  shape.sequence = gpt::shapeOf(first)[1];
  shape.channels = gpt::shapeOf(first)[2];
  shape.taps = gpt::shapeOf(shape.weightGradient ? Value(op) : second).back();
  shape.type = elementsOf(first);
  // These are the forward form's strides. The gradients take dY first, so theirs are swapped below.
  shape.strideX = call.input(first, 1);
  if (shape.weightGradient) {
    shape.strideY = call.input(second, 1);
    call.denseOutput(op);
  } else {
    call.denseInput(second);
    shape.strideY = call.output(op, 1);
  }
  if (shape.inputGradient || shape.weightGradient)
    std::swap(shape.strideX, shape.strideY);
  takeBoundaries(op, call, shape);
  if constexpr (std::is_same_v<Op, gpt::CachedCausalConvOp>)
    call.stateOutput(op.getCache());
  call.launch<exec::CausalConvOp>(op->getName().stripDialect(), gpt::rowsOf(gpt::shapeOf(first)),
                                  shape);
}

template <typename Op>
  requires llvm::is_one_of<Op, gpt::GatedDeltaRuleOp, gpt::GatedDeltaRuleGradOp,
                           gpt::CachedGatedDeltaRuleOp>::value
void lower(Op op, gpt::AccumulateOp /*into*/, LaunchBuilder &launches) {
  LibraryCall call(launches);
  const ArrayRef<int64_t> keys = gpt::shapeOf(op.getKey()), values = gpt::shapeOf(op.getValue());
  GatedDeltaRuleShape shape{.sequence = values[1],
                            .heads = values[2],
                            .keyHeads = keys[2],
                            .keySize = keys[3],
                            .valueSize = values[3],
                            .strideQ = call.input(op.getQuery(), 2),
                            .strideK = call.input(op.getKey(), 2),
                            .strideV = call.input(op.getValue(), 2),
                            .strideO = 0,
                            .type = elementsOf(op.getValue())};
  call.denseInput(op.getLogDecay());
  call.denseInput(op.getBeta());
  if constexpr (std::is_same_v<Op, gpt::GatedDeltaRuleGradOp>) {
    shape.backward = true;
    call.denseInput(op.getStates());
    shape.strideO = call.input(op.getGradient(), 2);
    shape.strideGradQ = call.output(op.getQueryGradient(), 2);
    shape.strideGradK = call.output(op.getKeyGradient(), 2);
    shape.strideGradV = call.output(op.getValueGradient(), 2);
    call.denseOutput(op.getLogDecayGradient());
    call.denseOutput(op.getBetaGradient());
  } else {
    shape.strideO = call.output(op.getResult(), 2);
    if constexpr (std::is_same_v<Op, gpt::CachedGatedDeltaRuleOp>)
      call.stateOutput(op.getCache());
    else
      call.denseOutput(op.getStates());
  }
  takeBoundaries(op, call, shape);
  call.launch<exec::GatedDeltaRuleOp>(op->getName().stripDialect(), values[0] * values[1], shape);
}

} // namespace

LogicalResult launchLibraryCall(Operation *op, gpt::AccumulateOp into, LaunchBuilder &launches) {
  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case<gpt::MatmulOp, gpt::ScaledMatmulOp, gpt::QuantizeOp, gpt::TransposeOp,
            gpt::DequantizeOp, gpt::EmbeddingGradOp, gpt::AttentionOp, gpt::AttentionGradOp,
            gpt::CachedAttentionOp, gpt::SortChoicesOp, gpt::GroupedMatmulOp, gpt::GroupedSumOp,
            gpt::CausalConvOp, gpt::CausalConvGradOp, gpt::CausalConvWeightGradOp,
            gpt::CachedCausalConvOp, gpt::GatedDeltaRuleOp, gpt::GatedDeltaRuleGradOp,
            gpt::CachedGatedDeltaRuleOp, gpt::CollectiveOp, gpt::BoundaryOp>([&](auto call) {
        lower(call, into, launches);
        return success();
      })
      .Default([](Operation *op) {
        return op->emitOpError("has no kernel; it must be expanded, decomposed or fused first");
      });
}

} // namespace gptc
