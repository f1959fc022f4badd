// Mixed precision: 16-bit activations and copies of the weights, over f32 masters.
#include "gptc/Transforms/Passes.h"

#include "lib/Transforms/Utils/Rewrites.h"
#include "support/contract/Manifest.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_LOWERPRECISION
#include "gptc/Transforms/Passes.h.inc"

namespace {

class Lowering {
public:
  Lowering(ModuleOp module, Type half)
      : symbols(module), half(half), builder(module.getContext()) {}

  void lower(Operation *op) {
    builder.setOrigin(gpt::originOf(op));
    builder.setInsertionPoint(op);
    if (auto read = dyn_cast<gpt::ReadOp>(op))
      return readCopy(read);
    if (llvm::none_of(op->getOperands(), gpt::isHalf) || isa<gpt::ConvertOp>(op))
      return;
    if (isa<gpt::WriteOp, gpt::AccumulateOp>(op))
      return convert(op->getOpOperand(0), builder.getF32Type());
    // A GEMM's scalar operands only scale its result, so they are not converted.
    const bool same = op->hasTrait<OpTrait::SameOperandsAndResultElementType>();
    for (OpOperand &operand : op->getOpOperands())
      if (same || (op->hasTrait<gpt::MatmulLike>() && gpt::isFloat(operand.get()) &&
                   gpt::typeOf(operand.get()).getRank() > 0))
        convert(operand, half);
    if (op->hasTrait<gpt::KeepsF32>())
      return;
    // An op's first result is its activation. Any others, except a view's, are statistics.
    for (Value result :
         op->getResults().take_front(op->hasTrait<gpt::View>() ? op->getNumResults() : 1))
      if (same || gpt::typeOf(result).getRank() > 0)
        result.setType(gpt::typeOf(result).clone(half));
  }

private:
  void convert(OpOperand &operand, Type element) {
    gpt::ExprBuilder b(builder, operand.getOwner()->getLoc());
    operand.set(b(operand.get()).convert(element));
  }

  void readCopy(gpt::ReadOp read) {
    auto parameter = symbols.lookup<gpt::StateOp>(read.getState());
    RankedTensorType type = parameter.getTensorType();
    if (parameter.getKind() != gpt::Kind::Parameter || parameter.getBuffer() || type.getRank() == 0)
      return;
    if (parameter.getFrozen() && type.getElementType().isF32())
      parameter.setType(type = type.clone(half));
    if (!type.getElementType().isF32())
      return read.getResult().setType(type);
    auto copy = symbols.lookup<gpt::StateOp>(parameter.getCompanionName(gpt::Kind::Copy));
    if (!copy) {
      OpBuilder declarations(parameter->getNextNode());
      copy = parameter.createCompanion(declarations, gpt::Kind::Copy);
      copy.setType(type.clone(half));
      symbols.insert(copy);
    }
    read.setState(copy.getSymName());
    read.getResult().setType(copy.getTensorType());
  }

  SymbolTable symbols;
  Type half;
  gpt::OriginBuilder builder;
};

/// Apply the loss scale to the seed, so that the loss kernel scales the gradients before it rounds
/// them. Scaling any later would lose small gradients to underflow.
void scaleSeed(gpt::BackwardOp request, gpt::StateOp scale) {
  gpt::OriginBuilder builder(request.getContext());
  builder.setOrigin(gpt::Phase::Forward, "seed");
  builder.setInsertionPointAfterValue(request.getSeed());
  gpt::ExprBuilder b(builder, request.getLoc());
  request.getSeedMutable().assign(b(request.getSeed()) * b.make<gpt::ReadOp>(scale));
}

struct LowerPrecision : impl::LowerPrecisionBase<LowerPrecision> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    Builder types(module);
    Lowering lowering(module, fp16 ? types.getF16Type() : types.getBF16Type());
    for (auto function : module.getOps<func::FuncOp>())
      for (Operation &op : function.getOps())
        lowering.lower(&op);
    if (!fp16)
      return;
    const gpt::StateOp scale = declareState(module, gpt::Kind::Counter, states::lossScale,
                                            RankedTensorType::get({}, types.getF32Type()));
    module.walk([&](gpt::BackwardOp request) { scaleSeed(request, scale); });
  }
};

} // namespace
} // namespace gptc
