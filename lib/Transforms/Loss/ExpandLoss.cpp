// Expands the fused loss into chunks of tokens. For each chunk:
//
//   logits = x · Wᵀ;  loss += cross_entropy(logits);  g = cross_entropy_grad(logits)
//   dW += gᵀ · x;  dx = g · W
//
// Fusion then makes one kernel of the loss, its gradient, and any transform of the logits in both
// directions, and g takes the logits' place.
#include "gptc/Transforms/Passes.h"

#include "UnnormalizedSoftmax.h"
#include "lib/Transforms/Utils/Backpropagation.h"
#include "lib/Transforms/Utils/Head.h"
#include "lib/Transforms/Utils/Rewrites.h"
#include "lib/Transforms/Utils/SplitSoftmax.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_EXPANDLOSS
#include "gptc/Transforms/Passes.h.inc"

namespace {

bool isOnlyAccumulated(Value value) {
  return llvm::all_of(value.getUsers(), llvm::IsaPred<gpt::AccumulateOp>);
}

/// Replaces a value by a sum of shares. If it is only ever accumulated, each share is accumulated
/// by itself, so that no partial sum needs a buffer.
class Shares {
public:
  explicit Shares(Value whole) : whole(whole), direct(isOnlyAccumulated(whole)) {}

  void add(gpt::Expr share) {
    if (!direct) {
      sum = sum ? share.getBuilder()(sum) + share : share;
      return;
    }
    for (Operation *user : whole.getUsers())
      share.getBuilder().create<gpt::AccumulateOp>(cast<gpt::AccumulateOp>(user).getState(), share);
  }

  void finish(gpt::ExprBuilder &b) {
    if (direct)
      for (Operation *user : llvm::make_early_inc_range(whole.getUsers()))
        user->erase();
    else
      whole.replaceAllUsesWith(sum ? sum : b.filled(gpt::typeOf(whole), 0));
  }

private:
  Value whole, sum;
  bool direct;
};

/// A transform, applied to one chunk's logits.
class Transformed {
public:
  Transformed(gpt::OriginBuilder &builder, Region &transform, gpt::Expr raw, ValueRange extras)
      : logits(raw), builder(builder), raw(raw), extras(extras) {
    if (transform.empty())
      return;
    IRMapping values;
    values.map(transform.getArgument(0), Value(raw.widen()));
    values.map(transform.getArguments().drop_front(), extras);
    for (Operation &op : transform.front().without_terminator())
      clonePointwise(builder, op, values, gpt::inF32(raw));
    logits = values.lookup(transform.front().getTerminator()->getOperand(0));
  }

  /// Returns the raw logits' gradient, or null after an error. The extras' gradients go to
  /// `extraGradients` unsummed, because adding two sums over rows would end the kernel.
  Value propagate(Value gradient) {
    Value ofRaw;
    gpt::ExprBuilder &b = raw.getBuilder();
    Backpropagation backward(
        builder, &*builder.getInsertionPoint(), [&](Value leaf, Value share, bool /*fresh*/) {
          if (leaf == raw)
            ofRaw = ofRaw ? b(ofRaw) + b(share) : share;
          else
            extraGradients.emplace_back(llvm::find(extras, leaf) - extras.begin(), share);
        });
    backward.addLeaf(raw);
    for (const Value extra : extras)
      backward.addLeaf(extra);
    const SmallVector<Operation *> ops = backward.findActiveOps(raw.getDefiningOp());
    backward.contribute(logits, gradient);
    if (failed(backward.run(ops)))
      return nullptr;
    return (ofRaw ? b(ofRaw) : b.filled(gpt::typeOf(raw), 0))
        .convert(gpt::typeOf(raw).getElementType());
  }

  Value logits;
  SmallVector<std::pair<size_t, Value>> extraGradients;

private:
  gpt::OriginBuilder &builder;
  gpt::Expr raw;
  ValueRange extras;
};

/// The exponentials need more than fp16's range, and a gradient that is the softmax but for one
/// column. That column's share of the weights' gradient is cheap only if it is added in place. The
/// form saves passes over the logits and adds some over the input, so the logits must be the
/// larger.
bool suitsUnnormalizedSoftmax(gpt::LinearCrossEntropyGradOp grad) {
  return grad && !gpt::typeOf(grad.getInput()).getElementType().isF16() &&
         gpt::shapeOf(grad.getWeight()).front() > gpt::shapeOf(grad.getWeight()).back() &&
         !grad.getSplit() && grad.getTransform().empty() && grad.getLabelSmoothing().isZero() &&
         isOnlyAccumulated(grad.getWeightGradient());
}

/// Expands a fused loss and its gradient. `loss` or `grad` may be null; `first` is the earlier op.
template <typename Op>
LogicalResult expand(Op first, gpt::LinearCrossEntropyOp loss, gpt::LinearCrossEntropyGradOp grad,
                     int64_t chunk, bool unnormalized) {
  gpt::OriginBuilder builder(first.getContext());
  builder.setInsertionPoint(first);
  builder.setOrigin(gpt::Phase::Loss, "cross_entropy");
  gpt::ExprBuilder b(builder, gpt::withGemmName(first.getLoc(), gpt::headGemmName));

  const Value weight = first.getWeight();
  const ArrayRef<int64_t> shape = gpt::shapeOf(first.getInput());
  const int64_t tokens = gpt::rowsOf(shape), columns = gpt::shapeOf(weight).front();
  const SmallVector<int64_t> sizes = cutInto(tokens, chunk);
  const auto inputs = b(first.getInput()).reshape({tokens, shape.back()}).split(0, sizes);
  const auto targets = b(first.getTargets()).reshape(tokens).split(0, sizes);
  const auto extras =
      llvm::map_to_vector(first.getExtras(), [&](Value each) -> Value { return b(each).widen(); });
  const auto sharesOf = [](ValueRange wholes) { return SmallVector<Shares>(wholes); };
  SmallVector<Shares> totals = sharesOf(loss ? loss.getResults() : ValueRange());
  SmallVector<Shares> sums = sharesOf(grad ? grad.getResults().drop_front() : ValueRange());
  SmallVector<Value> inputGradients;
  std::optional<VocabularyShard> share;
  if (first.getSplit())
    share.emplace(b, columns, first.getClasses());

  const auto classes = static_cast<int64_t>(first.getClasses().value_or(columns));
  SmallVector<gpt::Expr, 3> targetRows;
  if (unnormalized)
    targetRows = UnnormalizedSoftmax::rowsOfTargets(b(first.getTargets()).reshape(tokens), classes)
                     .split(0, sizes);
  const auto addLosses = [&](ArrayRef<Value> losses) {
    for (auto [total, each] : llvm::zip_equal(totals, losses))
      total.add(b(each));
  };

  for (auto [number, x, target] : llvm::enumerate(inputs, targets)) {
    builder.setOrigin(gpt::Phase::Loss, "cross_entropy");
    if (unnormalized) {
      const UnnormalizedSoftmax softmax(x, weight, target, targetRows[number], classes);
      addLosses(softmax.losses(!!loss.getSquares()));
      builder.setOrigin(gpt::Phase::Backward, "cross_entropy_grad");
      inputGradients.push_back(softmax.differentiate(
          grad.getSeed(), grad.getSquaresSeed(), [&](gpt::Expr each) { sums.front().add(each); }));
      continue;
    }
    const gpt::Expr raw = b.make<gpt::LinearOp>(gpt::withColumns(x, columns), x, weight, Value());
    std::optional<SplitSoftmax> softmax;
    if (share)
      softmax.emplace(b, *share, Transformed(builder, first.getTransform(), raw, extras).logits,
                      target, first.getLabelSmoothing().convertToDouble());
    // After a collective the transform is redone, so that its result is never stored.
    const auto transform = [&] { return Transformed(builder, first.getTransform(), raw, extras); };
    std::optional<Transformed> own;
    if (!softmax)
      own.emplace(transform());
    if (loss) {
      const SmallVector<Value> losses =
          softmax
              ? softmax->losses(b, !!loss.getSquares())
              : b.create<gpt::CrossEntropyOp>(loss.getResultTypes(), own->logits, target,
                                              first.getClassesAttr(), first.getLabelSmoothingAttr())
                    .getResults();
      addLosses(losses);
    }
    if (!grad)
      continue;
    if (softmax)
      own.emplace(transform());
    builder.setOrigin(gpt::Phase::Backward, "cross_entropy_grad");
    const Value g = own->propagate(
        softmax ? softmax->gradient(b, own->logits, grad.getSeed(), grad.getSquaresSeed())
                : b.make<gpt::CrossEntropyGradOp>(own->logits.getType(), own->logits, target,
                                                  grad.getSeed(), grad.getSquaresSeed(),
                                                  first.getClassesAttr(),
                                                  first.getLabelSmoothingAttr()));
    if (!g)
      return failure();
    builder.setOrigin(gpt::Phase::Backward, "cross_entropy_grad");
    sums.front().add(b.make<gpt::MatmulOp>(grad.getWeightGradient().getType(), g, x, Value(),
                                           /*transpose_lhs=*/true));
    inputGradients.push_back(b.make<gpt::MatmulOp>(x.getType(), g, weight, Value()));
    for (auto [extra, gradient] : own->extraGradients)
      sums[1 + extra].add(b(gradient));
  }

  for (Shares &each : llvm::concat<Shares>(totals, sums))
    each.finish(b);
  if (grad) {
    grad.getInputGradient().replaceAllUsesWith(b.concat(inputGradients, 0).reshape(shape));
    grad.erase();
  }
  if (loss)
    loss.erase();
  return success();
}

bool isGradientOf(gpt::LinearCrossEntropyGradOp grad, gpt::LinearCrossEntropyOp loss) {
  return grad.getWeight() == loss.getWeight() && grad.getTargets() == loss.getTargets() &&
         llvm::equal(grad.getExtras(), loss.getExtras()) &&
         grad.getClasses() == loss.getClasses() &&
         grad.getLabelSmoothingAttr() == loss.getLabelSmoothingAttr() &&
         OperationEquivalence::isRegionEquivalentTo(
             &grad.getTransform(), &loss.getTransform(),
             OperationEquivalence::IgnoreLocations | OperationEquivalence::IgnoreDiscardableAttrs);
}

/// The gradient of `loss`, if its seed is known in time for the two to share their logits.
gpt::LinearCrossEntropyGradOp findGradient(gpt::LinearCrossEntropyOp loss) {
  for (Operation *user : loss.getInput().getUsers()) {
    auto grad = dyn_cast<gpt::LinearCrossEntropyGradOp>(user);
    if (!grad || grad->isBeforeInBlock(loss) || !isGradientOf(grad, loss))
      continue;
    if (llvm::all_of(grad.getOperands(), [&](Value operand) {
          return !operand.getDefiningOp() || operand.getDefiningOp()->isBeforeInBlock(loss);
        }))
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
      for (auto loss : llvm::to_vector(function.getOps<gpt::LinearCrossEntropyOp>())) {
        const gpt::LinearCrossEntropyGradOp grad = findGradient(loss);
        if (failed(expand(loss, loss, grad, chunk, unnormalized && suitsUnnormalizedSoftmax(grad))))
          return signalPassFailure();
      }
      for (auto grad : llvm::to_vector(function.getOps<gpt::LinearCrossEntropyGradOp>())) {
        emitRemark(grad.getLoc()) << "the logits are computed twice, because the loss's gradient "
                                     "is seeded after the loss";
        if (failed(expand(grad, nullptr, grad, chunk, /*unnormalized=*/false)))
          return signalPassFailure();
      }
    }
  }
};

} // namespace
} // namespace gptc
