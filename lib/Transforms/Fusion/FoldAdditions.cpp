// Lets a GEMM add a tensor to its result while that is still in registers.
#include "gptc/Transforms/Passes.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_FOLDADDITIONS
#include "gptc/Transforms/Passes.h.inc"

namespace {

bool canAdd(gpt::MatmulOp product, Value addend, gpt::AddOp sum) {
  if (!product || product.getBias() || product.getTransposeLhs() || !product->hasOneUse() ||
      addend.getType() != sum.getType() || product.getType() != sum.getType() ||
      sum.getType().getRank() < 2)
    return false;
  // A GEMM can add only one tensor, so do not fold if the sum is accumulated into a state.
  Operation *source = addend.getDefiningOp();
  return source && source->isBeforeInBlock(product) &&
         llvm::none_of(sum->getUsers(), llvm::IsaPred<gpt::AccumulateOp>);
}

void fold(gpt::AddOp sum) {
  for (const unsigned side : {0U, 1U}) {
    auto product = sum->getOperand(side).getDefiningOp<gpt::MatmulOp>();
    const Value addend = sum->getOperand(1 - side);
    if (!canAdd(product, addend, sum))
      continue;
    product.getBiasMutable().assign(addend);
    sum.replaceAllUsesWith(product.getResult());
    return sum.erase();
  }
}

struct FoldAdditions : impl::FoldAdditionsBase<FoldAdditions> {
  void runOnOperation() override { getOperation().walk(fold); }
};

} // namespace
} // namespace gptc
