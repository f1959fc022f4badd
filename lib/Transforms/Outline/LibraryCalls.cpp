// Launches library kernels, in the operand orders of KernelShapes.h, ExpertShapes.h and Mesh.h.
#include "KernelBuilder.h"
#include "LaunchBuilder.h"
#include "gptc/Dialect/Gpt/Origin.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace gptc {
namespace {

/// Collects a library call's operands, moving those whose layout the library cannot take.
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
  void denseInput(Value value) { input(value, gpt::shapeOf(value).size()); }

  int64_t output(Value value, size_t columnDimensions, gpt::AccumulateOp into = nullptr) {
    Placement &placement = launches.placement;
    Place place = into ? placement.stateToWrite(into.getState()) : placement.destinationOf(value);
    // Two pieces of one concatenation interleave, and a library's result must be apart.
    const auto isBeside = [&](const Place &input) { return input.storage == place.storage; };
    if (!place.layout.rowStride(columnDimensions) ||
        (!into && llvm::any_of(pending.inputs, isBeside)))
      place = placement.allocate(gpt::typeOf(value));
    placement.assign(value, place);
    pending.outputs.push_back(place);
    return *place.layout.rowStride(columnDimensions);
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
    if (!key)
      return;
    denseInput(key);
    pending.immediates.push_back(detached.getI32IntegerAttr(site));
  }

  template <typename Kernel, typename... Arguments>
  void launch(StringRef name, int64_t rows, Arguments &&...arguments) {
    pending.kernel =
        Kernel::create(detached, launches.location(), "", std::forward<Arguments>(arguments)...)
            .getOperation();
    pending.name = name;
    pending.rows = rows;
    launches.launch(std::move(pending));
  }

private:
  LaunchBuilder &launches;
  OpBuilder detached;
  PendingLaunch pending;
};

/// The tensor's element type, unless it is f32.
TypeAttr halfTypeOf(Value tensor) {
  return gpt::isHalf(tensor) ? TypeAttr::get(gpt::typeOf(tensor).getElementType()) : nullptr;
}

/// "mlp_up_dw" for a product that has a name, and otherwise `kind`.
std::string kernelName(Operation *product, StringRef kind, bool ofWeight, bool ofInput) {
  const StringRef name = gpt::productNameOf(product->getLoc());
  return name.empty() ? kind.str() : (name + (ofWeight ? "_dw" : ofInput ? "_dx" : "")).str();
}

void lower(gpt::MatmulOp op, gpt::AccumulateOp into, LaunchBuilder &launches) {
  LibraryCall call(launches);
  SmallVector<int64_t> strides{call.input(op.getLhs(), 1), call.input(op.getRhs(), 1)};
  int64_t biasStride = 0;
  if (op.addsMatrix())
    biasStride = call.input(op.getBias(), 1);
  else if (op.getBias())
    call.denseInput(op.getBias());
  strides.push_back(call.output(op, 1, into));
  const ArrayRef<int64_t> lhs = gpt::shapeOf(op.getLhs());
  const int64_t m = gpt::rowsOf(gpt::shapeOf(op));
  const int64_t n = gpt::shapeOf(op).back();
  const int64_t k = op.getTransposeLhs() ? gpt::rowsOf(lhs) : lhs.back();
  call.launch<exec::MatmulOp>(kernelName(op, "matmul", op.getTransposeLhs(), !op.getTransposeRhs()),
                              m, m, n, k, strides, op.getTransposeLhs(), op.getTransposeRhs(),
                              !!op.getBias(), call.adds(into), halfTypeOf(op.getLhs()),
                              halfTypeOf(op), /*tf32=*/false, biasStride);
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
  call.launch<exec::ScatterOp>("embedding_dw", gpt::typeOf(op.getIds()).getNumElements(), table[0],
                               table[1], stride, op.getPaddingAttr(), halfTypeOf(op.getGradient()),
                               !!op.getRank());
}

void lower(gpt::SortChoicesOp op, gpt::AccumulateOp /*into*/, LaunchBuilder &launches) {
  LibraryCall call(launches);
  call.denseInput(op.getChoices());
  call.denseOutput(op.getOrder());
  call.denseOutput(op.getCounts());
  call.launch<exec::SortOp>("sort", gpt::typeOf(op.getChoices()).getNumElements(),
                            gpt::shapeOf(op.getCounts()).front(),
                            gpt::shapeOf(op.getChoices()).back());
}

void lower(gpt::GroupedMatmulOp op, gpt::AccumulateOp into, LaunchBuilder &launches) {
  using enum gpt::GroupedForm;
  LibraryCall call(launches);
  // The two tensors of rows, and their strides: the first operand, and the other.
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
      gpt::rowsOf(gpt::shapeOf(op.getLhs())), op.getForm(), gpt::shapeOf(op.getCounts()).front(),
      gpt::shapeOf(y.first).back(), gpt::shapeOf(x.first).back(), x.second, y.second,
      !!op.getBias(), call.adds(into), halfTypeOf(op.getLhs()));
}

void lower(gpt::GroupedSumOp op, gpt::AccumulateOp into, LaunchBuilder &launches) {
  LibraryCall call(launches);
  const int64_t stride = call.input(op.getRows(), 1);
  call.denseInput(op.getCounts());
  call.denseOutput(op, into);
  const ArrayRef<int64_t> shape = gpt::shapeOf(op.getRows());
  call.launch<exec::GroupedSumOp>("grouped_sum", gpt::rowsOf(shape),
                                  gpt::shapeOf(op.getCounts()).front(), shape.back(), stride,
                                  call.adds(into), halfTypeOf(op.getRows()));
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
      (stringifyEnum(op.getKind()) + "_" + stringifyEnum(op.getAxis())).str(), op.getNumOperands(),
      op.getKind(), op.getAxis(), gpt::typeOf(op.getOperand(0)).getElementType());
}

template <typename Op>
void launchAttention(Op op, LibraryCall &call, ArrayRef<int64_t> strides) {
  constexpr bool backward = std::is_same_v<Op, gpt::AttentionGradOp>;
  const bool drops = op.getRandomKey() && !op.getDropout().isZero();
  call.randomKey(drops ? op.getRandomKey() : nullptr, op.getSite());
  const ArrayRef<int64_t> query = gpt::shapeOf(op.getQuery());
  const auto narrow = [](const APFloat &value) {
    return APFloat(static_cast<float>(value.convertToDouble()));
  };
  call.launch<exec::AttentionOp>(
      backward ? "attention_grad" : "attention", query[0] * query[1], query[1], query[2],
      gpt::shapeOf(op.getKey())[2], query[3], narrow(op.getScale()),
      drops ? narrow(op.getDropout()) : APFloat(0.0F), strides, backward, halfTypeOf(op.getQuery()),
      /*flash=*/false, /*cudnn=*/false, drops && op.getSplit() ? gpt::meshOf(op).tensor : 1,
      /*atomic=*/false);
}

void lower(gpt::AttentionOp op, gpt::AccumulateOp /*into*/, LaunchBuilder &launches) {
  LibraryCall call(launches);
  const SmallVector<int64_t> strides{call.input(op.getQuery(), 2), call.input(op.getKey(), 2),
                                     call.input(op.getValue(), 2), call.output(op.getResult(), 2)};
  call.output(op.getStatistics(), 3);
  launchAttention(op, call, strides);
}

void lower(gpt::AttentionGradOp op, gpt::AccumulateOp /*into*/, LaunchBuilder &launches) {
  LibraryCall call(launches);
  SmallVector<int64_t> strides{call.input(op.getQuery(), 2), call.input(op.getKey(), 2),
                               call.input(op.getValue(), 2), call.input(op.getOutput(), 2)};
  call.denseInput(op.getStatistics());
  strides.push_back(call.input(op.getGradient(), 2));
  for (Value gradient : op.getResults())
    strides.push_back(call.output(gradient, 2));
  launchAttention(op, call, strides);
}

} // namespace

LogicalResult launchLibraryCall(Operation *op, gpt::AccumulateOp into, LaunchBuilder &launches) {
  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case<gpt::MatmulOp, gpt::EmbeddingGradOp, gpt::AttentionOp, gpt::AttentionGradOp,
            gpt::SortChoicesOp, gpt::GroupedMatmulOp, gpt::GroupedSumOp, gpt::CollectiveOp>(
          [&](auto call) {
            lower(call, into, launches);
            return success();
          })
      .Default([](Operation *op) {
        return op->emitOpError("has no kernel; it must be expanded, decomposed or fused first");
      });
}

} // namespace gptc
