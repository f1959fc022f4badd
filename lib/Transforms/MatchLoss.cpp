// Fuses a projection with the cross-entropy that follows it.
#include "gptc/Transforms/Passes.h"

#include "gptc/Dialect/Gpt/Origin.h"
#include "support/Format.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_MATCHLOSS
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Why `loss` must keep its logits whole, or nothing.
std::optional<StringRef> obstacle(gpt::CrossEntropyOp loss) {
  auto head = loss.getLogits().getDefiningOp<gpt::LinearOp>();
  if (!head)
    return "the logits do not come straight from gpt.linear";
  if (head.getBias())
    return "the projection has a bias";
  if (!head->hasOneUse())
    return "the logits have another use";
  return std::nullopt;
}

void match(gpt::CrossEntropyOp loss) {
  if (const std::optional<StringRef> reason = obstacle(loss)) {
    const RankedTensorType logits = loss.getLogits().getType();
    InFlightDiagnostic remark = emitRemark(loss.getLoc())
                                << "the loss is not chunked, because " << *reason;
    if (logits.hasStaticShape())
      remark << "; the logits take "
             << formatBytes(logits.getNumElements() * logits.getElementTypeBitWidth() / 8);
    return;
  }
  auto head = loss.getLogits().getDefiningOp<gpt::LinearOp>();
  gpt::OriginBuilder builder(loss.getContext());
  builder.setOrigin(gpt::Phase::Loss, "cross_entropy");
  builder.setInsertionPoint(loss);
  loss->replaceAllUsesWith(gpt::LinearCrossEntropyOp::create(
      builder, loss.getLoc(), loss.getType(), head.getInput(), head.getWeight(), loss.getTargets(),
      loss.getClassesAttr(), nullptr));
  loss.erase();
  head.erase();
}

struct MatchLoss : impl::MatchLossBase<MatchLoss> {
  void runOnOperation() override { getOperation().walk(match); }
};

} // namespace
} // namespace gptc
