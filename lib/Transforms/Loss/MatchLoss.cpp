// Fuses a projection, and the pointwise ops after it, with the cross-entropy that follows.
#include "gptc/Transforms/Passes.h"

#include "lib/Transforms/Utils/Head.h"
#include "lib/Transforms/Utils/Rewrites.h"
#include "support/base/Format.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_MATCHLOSS
#include "gptc/Transforms/Passes.h.inc"

namespace {

void explain(gpt::CrossEntropyOp loss, Operation *obstacle, const Twine &reason) {
  loss->getParentOfType<ModuleOp>()->setAttr(gpt::wholeLogitsAttrName,
                                             UnitAttr::get(loss.getContext()));
  InFlightDiagnostic remark = emitRemark((obstacle ? obstacle : loss)->getLoc())
                              << "the loss is not chunked, because " << reason;
  if (loss.getLogits().getType().hasStaticShape())
    remark << "; the logits take " << formatBytes(bytesOf(loss.getLogits()))
           << " in fp32, and their gradient may take as much again";
}

/// Builds the transform region, and adds an `extras` operand for each non-constant value it uses.
void buildTransform(gpt::LinearCrossEntropyOp fused, Head &head) {
  OpBuilder builder(fused.getContext());
  gpt::ExprBuilder b(builder, fused.getLoc());
  const Type scalar = RankedTensorType::get({}, builder.getF32Type());
  Block *body = builder.createBlock(&fused.getTransform(), {}, scalar, fused.getLoc());
  const auto capture = [&](Value extra) -> Value {
    if (auto constant = extra.getDefiningOp<gpt::ConstantOp>())
      return b.constant(constant.getValue().convertToDouble());
    fused.getExtrasMutable().append(extra);
    return body->addArgument(scalar, extra.getLoc());
  };
  gpt::Expr logit = b(body->getArgument(0));
  if (const Value bias = head.projection.getBias())
    logit = logit + b(capture(bias));
  b.create<gpt::YieldOp>(head.apply(logit, capture));
}

void match(gpt::CrossEntropyOp loss) {
  Head head(loss.getLogits());
  if (!head.reason.empty())
    return explain(loss, head.obstacle, head.reason);
  if (Operation *other = head.findOtherUser([&](Operation *user) { return user == loss; }))
    return explain(loss, other, "the logits are also used by " + other->getName().getStringRef());

  gpt::OriginBuilder builder(loss.getContext());
  builder.setOrigin(gpt::Phase::Loss, "cross_entropy");
  builder.setInsertionPoint(loss);
  auto fused = gpt::LinearCrossEntropyOp::create(
      builder, loss.getLoc(), loss.getResultTypes(), head.projection.getInput(),
      head.projection.getWeight(), loss.getTargets(), ValueRange(), loss.getClassesAttr(),
      loss.getLabelSmoothingAttr(), nullptr);
  if (head.projection.getBias() || !head.transform.empty())
    buildTransform(fused, head);
  loss->replaceAllUsesWith(fused);
  loss.erase();
  for (Operation *op : llvm::reverse(head.transform))
    op->erase();
  head.projection.erase();
}

struct MatchLoss : impl::MatchLossBase<MatchLoss> {
  void runOnOperation() override { getOperation().walk(match); }
};

} // namespace
} // namespace gptc
