// Mixed precision: 16-bit activations and copies of the weights, over f32 masters.
#include "gptc/Transforms/Passes.h"

#include "lib/Transforms/Utils/Rewrites.h"
#include "support/contract/Manifest.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_LOWERPRECISION
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// The uses that take f32 in any precision. An elementwise op that only such uses need stays f32
/// too, or its result would have been rounded already.
DenseSet<OpOperand *> findF32Uses(func::FuncOp function) {
  DenseSet<OpOperand *> uses;
  for (Block &block : function.getBody())
    for (Operation &op : llvm::reverse(block)) {
      auto demanding = dyn_cast<gpt::HasF32Operands>(op);
      const bool passesOn =
          (op.hasTrait<gpt::Pointwise>() || op.hasTrait<gpt::View>()) && !op.use_empty() &&
          llvm::all_of(op.getUses(), [&](OpOperand &use) { return uses.contains(&use); });
      for (OpOperand &operand : op.getOpOperands())
        if (gpt::isFloat(operand.get()) && (passesOn || (demanding && demanding.needsF32(operand))))
          uses.insert(&operand);
    }
  return uses;
}

class Lowering {
public:
  Lowering(ModuleOp module, Type half)
      : symbols(module), half(half), builder(module.getContext()) {}

  void lower(func::FuncOp function) {
    f32Uses = findF32Uses(function);
    for (Operation &op : function.getOps())
      lower(&op);
  }

private:
  void lower(Operation *op) {
    builder.setOrigin(gpt::originOf(op));
    builder.setInsertionPoint(op);
    if (auto read = dyn_cast<gpt::ReadOp>(op))
      return readCopy(read);
    if (isa<gpt::ConvertOp>(op))
      return;
    // After a view, the conversion can join its user's kernel.
    for (OpOperand &operand : op->getOpOperands())
      if (f32Uses.contains(&operand) && (op->getNumOperands() > 1 || !op->hasTrait<gpt::View>()))
        convert(operand, builder.getF32Type());
    if (llvm::none_of(op->getOperands(), gpt::isHalf))
      return;
    if (isa<gpt::WriteOp, gpt::AccumulateOp>(op))
      return convert(op->getOpOperand(0), builder.getF32Type());
    // A GEMM's scalar operands only scale its result, so they are not converted.
    const bool same = op->hasTrait<OpTrait::SameOperandsAndResultElementType>();
    for (OpOperand &operand : op->getOpOperands())
      if (same || (op->hasTrait<gpt::MatmulLike>() && gpt::isFloat(operand.get()) &&
                   gpt::typeOf(operand.get()).getRank() > 0 && !f32Uses.contains(&operand)))
        convert(operand, half);
    if (op->hasTrait<gpt::KeepsF32>())
      return;
    // An op's first result is its activation. Any others, except a view's, are statistics.
    for (Value result :
         op->getResults().take_front(op->hasTrait<gpt::View>() ? op->getNumResults() : 1))
      if (same || gpt::typeOf(result).getRank() > 0)
        result.setType(gpt::typeOf(result).clone(half));
  }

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
  DenseSet<OpOperand *> f32Uses;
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
      lowering.lower(function);
    if (!fp16)
      return;
    const gpt::StateOp scale = declareState(module, gpt::Kind::Counter, states::lossScale,
                                            RankedTensorType::get({}, types.getF32Type()));
    module.walk([&](gpt::BackwardOp request) { scaleSeed(request, scale); });
  }
};

} // namespace
} // namespace gptc
