// Expands the fused loss into chunks of tokens. For each chunk:
//
//   logits = x · Wᵀ;  loss += cross_entropy(logits);  g = cross_entropy_grad(logits)
//   dW += gᵀ · x;  dx = g · W
//
// Fusion then makes one kernel of the loss, its gradient, and any transform of the logits in both
// directions, and g takes the logits' place.
#include "gptc/Transforms/Passes.h"

#include "Divergence.h"
#include "TransformedLogits.h"
#include "UnnormalizedSoftmax.h"
#include "lib/Transforms/Utils/Rewrites.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_EXPANDLOSS
#include "gptc/Transforms/Passes.h.inc"

namespace {

bool isPerToken(Value loss) { return !gpt::shapeOf(loss).empty(); }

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

/// The exponentials need more than fp16's range, and a gradient that is the softmax but for one
/// column. That column's share of the weights' gradient is cheap only if it is added in place. The
/// form saves passes over the logits and adds some over the input, so the logits must be the
/// larger.
bool suitsUnnormalizedSoftmax(gpt::LinearCrossEntropyGradOp grad) {
  return grad && !gpt::typeOf(grad.getInput()).getElementType().isF16() &&
         gpt::shapeOf(grad.getWeight()).front() > gpt::shapeOf(grad.getWeight()).back() &&
         !grad.getSplit() && grad.getTransform().empty() && grad.getLabelSmoothing().isZero() &&
         grad.getTeacher().empty() && !isPerToken(grad.getSeed()) &&
         isOnlyAccumulated(grad.getWeightGradient());
}

/// Expands a fused loss and its gradient. `loss` or `grad` may be null; `first` is the earlier op.
template <typename Op>
class Expansion {
public:
  Expansion(Op first, gpt::LinearCrossEntropyOp loss, gpt::LinearCrossEntropyGradOp grad)
      : first(first), loss(loss), grad(grad), builder(first.getContext()),
        b(builder, gpt::withGemmName(first.getLoc(), gpt::headGemmName)),
        columns(gpt::shapeOf(first.getWeight()).front()),
        classes(static_cast<int64_t>(first.getClasses().value_or(columns))),
        scalesLater(loss && grad && isPerToken(grad.getSeed())) {}

  LogicalResult run(int64_t chunk, bool unnormalized) {
    builder.setInsertionPoint(first);
    builder.setOrigin(gpt::Phase::Loss, "cross_entropy");
    const int64_t tokens = gpt::rowsOf(gpt::shapeOf(first.getInput()));
    const SmallVector<int64_t> sizes = cutInto(tokens, chunk);
    const auto cutRows = [&](Value x) {
      return b(x).reshape({tokens, gpt::shapeOf(x).back()}).split(0, sizes);
    };
    const auto cutTokens = [&](Value x) { return b(x).reshape(tokens).split(0, sizes); };
    const auto inputs = cutRows(first.getInput()), targets = cutTokens(first.getTargets());
    SmallVector<gpt::Expr, 3> taught, seeds, targetRows;
    if (!first.getTeacher().empty())
      taught = cutRows(first.getTeacher().front());
    if (grad && !scalesLater && isPerToken(grad.getSeed()))
      seeds = cutTokens(grad.getSeed());
    else if (grad)
      seeds.assign(sizes.size(), scalesLater ? b.constant(1) : b(grad.getSeed()));
    for (const Value extra : first.getExtras())
      extras.push_back(b(extra).widen());
    if (loss)
      totals = SmallVector<Shares>(loss.getResults().drop_front(isPerToken(loss.getLoss())));
    if (grad)
      sums = SmallVector<Shares>(grad.getResults().drop_front());
    if (first.getSplit())
      share.emplace(b, columns, first.getClasses());
    if (unnormalized)
      targetRows =
          UnnormalizedSoftmax::rowsOfTargets(b(first.getTargets()).reshape(tokens), classes)
              .split(0, sizes);

    for (auto [number, x, target] : llvm::enumerate(inputs, targets)) {
      builder.setOrigin(gpt::Phase::Loss, "cross_entropy");
      if (unnormalized)
        addUnnormalizedChunk(x, target, targetRows[number]);
      else if (failed(addChunk(x, target, taught.empty() ? Value() : taught[number],
                               grad ? Value(seeds[number]) : Value())))
        return failure();
    }
    replaceOps();
    return success();
  }

private:
  /// The types of one chunk's cross-entropy, and of its z-loss if there is one.
  SmallVector<Type> lossTypes(Value targets) {
    SmallVector<Type> types(loss.getResultTypes());
    if (isPerToken(loss.getLoss()))
      types.front() = gpt::inF32(targets);
    types.resize(loss.getTeacher().empty() ? types.size() : 1);
    return types;
  }

  void addLosses(ArrayRef<Value> losses) {
    if (isPerToken(loss.getLoss()))
      tokenLosses.push_back(losses.consume_front());
    for (auto [total, each] : llvm::zip(totals, losses))
      total.add(b(each));
  }

  void addUnnormalizedChunk(gpt::Expr x, gpt::Expr targets, gpt::Expr targetRows) {
    const UnnormalizedSoftmax softmax(x, first.getWeight(), targets, targetRows, classes);
    addLosses(softmax.losses(lossTypes(targets)));
    builder.setOrigin(gpt::Phase::Backward, "cross_entropy_grad");
    inputGradients.push_back(softmax.differentiate(
        grad.getSeed(), grad.getSecondSeed(), [&](gpt::Expr each) { sums.front().add(each); }));
  }

  /// `taught` is the teacher's input, or null.
  LogicalResult addChunk(gpt::Expr x, gpt::Expr targets, Value taught, Value seed) {
    const auto project = [&](Value input, Value weight) {
      return b.make<gpt::LinearOp>(gpt::withColumns(input, columns), input, weight, Value());
    };
    const Value teacherRaw = taught ? project(taught, first.getTeacher().back()) : Value();
    const gpt::Expr raw = project(x, first.getWeight());
    // After a collective the transforms are redone, so that their results are never stored.
    std::optional<TransformedLogits> own;
    const auto student = [&] {
      return (own && !share ? *own : own.emplace(builder, first.getTransform(), raw, extras))
          .logits;
    };
    const auto teacher = [&] {
      return TransformedLogits(builder, first.getTeacherTransform(), b(teacherRaw), {}).logits;
    };
    std::optional<SplitSoftmax> softmax;
    if (share)
      softmax.emplace(b, *share, student(), targets, first.getLabelSmoothing().convertToDouble());
    std::optional<Divergence> divergence;
    if (taught) {
      const gpt::Expr logits = student();
      divergence.emplace(logits, teacher(), targets, first.getTemperature()->convertToDouble(),
                         classes, share ? &*share : nullptr);
    }
    if (loss) {
      SmallVector<Value> losses =
          softmax
              ? softmax->losses(b, lossTypes(targets))
              : b.create<gpt::CrossEntropyOp>(lossTypes(targets), student(), targets,
                                              first.getClassesAttr(), first.getLabelSmoothingAttr())
                    .getResults();
      if (divergence)
        losses.push_back(divergence->sum());
      addLosses(losses);
    }
    if (!grad)
      return success();

    const gpt::Expr logits = student();
    builder.setOrigin(gpt::Phase::Backward, "cross_entropy_grad");
    const Value squaresSeed = divergence ? Value() : grad.getSecondSeed();
    gpt::Expr ofLogits = softmax ? softmax->gradient(b, logits, seed, squaresSeed)
                                 : b.make<gpt::CrossEntropyGradOp>(
                                       logits.getType(), logits, targets, seed, squaresSeed,
                                       first.getClassesAttr(), first.getLabelSmoothingAttr());
    if (divergence && grad.getSecondSeed())
      ofLogits = ofLogits + divergence->gradient(logits, teacher(), grad.getSecondSeed());
    const Value g = own->propagate(ofLogits);
    if (!g)
      return failure();
    builder.setOrigin(gpt::Phase::Backward, "cross_entropy_grad");
    sums.front().add(b.make<gpt::MatmulOp>(grad.getWeightGradient().getType(), g, x, Value(),
                                           /*transpose_lhs=*/true));
    inputGradients.push_back(b.make<gpt::MatmulOp>(x.getType(), g, first.getWeight(), Value()));
    for (auto [extra, gradient] : own->extraGradients)
      sums[1 + extra].add(b(gradient));
    return success();
  }

  void replaceOps() {
    for (Shares &each : llvm::concat<Shares>(totals, sums))
      each.finish(b);
    if (!tokenLosses.empty())
      loss.getLoss().replaceAllUsesWith(
          b.concat(tokenLosses, 0).reshape(gpt::shapeOf(loss.getLoss())));
    if (grad) {
      const RankedTensorType type = gpt::typeOf(grad.getInput());
      gpt::Expr dx = b.concat(inputGradients, 0).reshape(type.getShape());
      if (scalesLater) {
        builder.setInsertionPoint(grad);
        dx = (dx * b(grad.getSeed()).reshape(gpt::withColumns(dx, 1).getShape()))
                 .convert(type.getElementType());
      }
      grad.getInputGradient().replaceAllUsesWith(dx);
      grad.erase();
    }
    if (loss)
      loss.erase();
  }

  Op first;
  gpt::LinearCrossEntropyOp loss;
  gpt::LinearCrossEntropyGradOp grad;
  gpt::OriginBuilder builder;
  gpt::ExprBuilder b;
  const int64_t columns, classes;
  /// Whether the chunks take a seed of 1, and the input's gradient is scaled afterwards.
  const bool scalesLater;
  std::optional<VocabularyShard> share;
  SmallVector<Value> extras, tokenLosses, inputGradients;
  SmallVector<Shares> totals, sums; ///< The summed losses; the weight's and the extras' gradients.
};

bool isGradientOf(gpt::LinearCrossEntropyGradOp grad, gpt::LinearCrossEntropyOp loss) {
  return grad.getWeight() == loss.getWeight() && grad.getTargets() == loss.getTargets() &&
         llvm::equal(grad.getExtras(), loss.getExtras()) &&
         llvm::equal(grad.getTeacher(), loss.getTeacher()) &&
         grad.getTemperatureAttr() == loss.getTemperatureAttr() &&
         grad.getClasses() == loss.getClasses() &&
         grad.getLabelSmoothingAttr() == loss.getLabelSmoothingAttr() &&
         OperationEquivalence::isRegionEquivalentTo(
             &grad.getTransform(), &loss.getTransform(),
             OperationEquivalence::IgnoreLocations | OperationEquivalence::IgnoreDiscardableAttrs);
}

/// Moves the scalar arithmetic that gives `grad` its operands before `loss`. Returns false, and
/// moves nothing, if they need anything else that follows `loss`.
bool hoistSeeds(gpt::LinearCrossEntropyGradOp grad, gpt::LinearCrossEntropyOp loss) {
  SmallVector<Operation *> late = withSources(grad.getOperation(), [&](Value value) {
    return value.getDefiningOp() && !value.getDefiningOp()->isBeforeInBlock(loss);
  });
  late.pop_back();
  if (!llvm::all_of(late, [](Operation *op) {
        return (op->hasTrait<gpt::Pointwise>() || isa<gpt::ConstantOp>(op)) &&
               gpt::shapeOf(op->getResult(0)).empty();
      }))
    return false;
  for (Operation *source : late)
    source->moveBefore(loss);
  return true;
}

/// Only the input's gradient can take its seeds afterwards, since each of its rows has one seed.
bool canScaleLater(gpt::LinearCrossEntropyGradOp grad) {
  return !grad.getSecondSeed() && grad.getResults().drop_front().use_empty();
}

/// The gradient of `loss`, if the two can share their logits.
gpt::LinearCrossEntropyGradOp findGradient(gpt::LinearCrossEntropyOp loss) {
  for (Operation *user : loss.getInput().getUsers()) {
    auto grad = dyn_cast<gpt::LinearCrossEntropyGradOp>(user);
    if (grad && !grad->isBeforeInBlock(loss) && isGradientOf(grad, loss) &&
        (isPerToken(grad.getSeed()) ? canScaleLater(grad) : hoistSeeds(grad, loss)))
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
        if (failed(Expansion(loss, loss, grad)
                       .run(chunk, unnormalized && suitsUnnormalizedSoftmax(grad))))
          return signalPassFailure();
      }
      for (auto grad : llvm::to_vector(function.getOps<gpt::LinearCrossEntropyGradOp>())) {
        emitRemark(grad.getLoc()) << "the logits are computed twice, because the loss's gradient "
                                     "is seeded after the loss";
        if (failed(Expansion(grad, nullptr, grad).run(chunk, /*unnormalized=*/false)))
          return signalPassFailure();
      }
    }
  }
};

} // namespace
} // namespace gptc
