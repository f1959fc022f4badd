// Expands the fused loss into chunks of tokens. For each chunk:
//
//   logits = x · Wᵀ;  loss += cross_entropy(logits);  g = cross_entropy_grad(logits)
//   dW += gᵀ · x;  dx = g · W
//
// Fusion then makes one kernel of the loss and its gradient, and g takes the logits' place.
#include "gptc/Transforms/Passes.h"

#include "Rewrites.h"
#include "SplitSoftmax.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_EXPANDLOSS
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Replaces a value by a sum of shares. If it is only ever accumulated, each share is accumulated
/// by itself, so that no partial sum needs a buffer.
class Shares {
public:
  explicit Shares(Value whole)
      : whole(whole),
        direct(whole && llvm::all_of(whole.getUsers(), llvm::IsaPred<gpt::AccumulateOp>)) {}

  void add(gpt::Expr share) {
    if (!direct) {
      sum = sum ? share.getBuilder()(sum) + share : share;
      return;
    }
    for (Operation *user : whole.getUsers())
      share.getBuilder().create<gpt::AccumulateOp>(cast<gpt::AccumulateOp>(user).getState(), share);
  }

  void finish() {
    if (direct)
      for (Operation *user : llvm::make_early_inc_range(whole.getUsers()))
        user->erase();
    else if (whole)
      whole.replaceAllUsesWith(sum);
  }

private:
  Value whole, sum;
  bool direct;
};

/// Either op may be null. `first` is the earlier of the two.
template <typename Op>
void expand(Op first, gpt::LinearCrossEntropyOp loss, gpt::LinearCrossEntropyGradOp grad,
            int64_t chunk) {
  gpt::OriginBuilder builder(first.getContext());
  builder.setInsertionPoint(first);
  builder.setOrigin(gpt::Phase::Loss, "cross_entropy");
  gpt::ExprBuilder b(builder, first.getLoc());

  const Value weight = first.getWeight();
  const ArrayRef<int64_t> shape = gpt::shapeOf(first.getInput());
  const int64_t tokens = gpt::rowsOf(shape);
  const SmallVector<int64_t> sizes = cutInto(tokens, chunk);
  const auto inputs = b(first.getInput()).reshape({tokens, shape.back()}).split(0, sizes);
  const auto targets = b(first.getTargets()).reshape(tokens).split(0, sizes);

  Shares total(loss ? loss.getLoss() : nullptr);
  Shares weightGradient(grad ? grad.getWeightGradient() : nullptr);
  SmallVector<Value> inputGradients;
  std::optional<VocabularyShare> share;
  if (first.getSplit())
    share.emplace(b, gpt::shapeOf(weight).front(), first.getClasses());
  for (auto [x, target] : llvm::zip(inputs, targets)) {
    builder.setOrigin(gpt::Phase::Loss, "cross_entropy");
    const Value logits = b.make<gpt::LinearOp>(gpt::withColumns(x, gpt::shapeOf(weight).front()), x,
                                               weight, Value());
    std::optional<SplitSoftmax> softmax;
    if (share)
      softmax.emplace(b, *share, logits, target);
    if (loss)
      total.add(softmax ? softmax->loss(b)
                        : b.make<gpt::CrossEntropyOp>(loss.getType(), logits, target,
                                                      first.getClassesAttr()));
    if (!grad)
      continue;
    builder.setOrigin(gpt::Phase::Backward, "cross_entropy_grad");
    const Value g = softmax
                        ? softmax->gradient(b, grad.getSeed())
                        : b.make<gpt::CrossEntropyGradOp>(logits.getType(), logits, target,
                                                          grad.getSeed(), first.getClassesAttr());
    weightGradient.add(b.make<gpt::MatmulOp>(grad.getWeightGradient().getType(), g, x, Value(),
                                             /*transpose_lhs=*/true));
    inputGradients.push_back(b.make<gpt::MatmulOp>(x.getType(), g, weight, Value()));
  }
  total.finish();
  weightGradient.finish();
  if (grad) {
    grad.getInputGradient().replaceAllUsesWith(b.concat(inputGradients, 0).reshape(shape));
    grad.erase();
  }
  if (loss)
    loss.erase();
}

/// The gradient of `loss`, if its seed is known in time for the two to share their logits.
gpt::LinearCrossEntropyGradOp findGradient(gpt::LinearCrossEntropyOp loss) {
  for (Operation *user : loss.getInput().getUsers()) {
    auto grad = dyn_cast<gpt::LinearCrossEntropyGradOp>(user);
    if (!grad || !llvm::equal(grad.getOperands().drop_back(), loss.getOperands()) ||
        grad.getClasses() != loss.getClasses() || grad->isBeforeInBlock(loss))
      continue;
    Operation *seed = grad.getSeed().getDefiningOp();
    if (!seed || seed->isBeforeInBlock(loss))
      return grad;
  }
  return nullptr;
}

struct ExpandLoss : impl::ExpandLossBase<ExpandLoss> {
  using Base::Base;

  void runOnOperation() override {
    if (chunk < 1) {
      getOperation().emitError("the loss chunk must be positive");
      return signalPassFailure();
    }
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      for (auto loss : llvm::to_vector(function.getOps<gpt::LinearCrossEntropyOp>()))
        expand(loss, loss, findGradient(loss), chunk);
      for (auto grad : llvm::to_vector(function.getOps<gpt::LinearCrossEntropyGradOp>())) {
        emitRemark(grad.getLoc()) << "the logits are computed twice, because the loss's gradient "
                                     "is seeded after the loss";
        expand(grad, nullptr, grad, chunk);
      }
    }
  }
};

} // namespace
} // namespace gptc
