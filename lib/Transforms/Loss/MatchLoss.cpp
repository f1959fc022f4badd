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
void buildTransform(gpt::LinearCrossEntropyOp fused, Region &region, Head &head) {
  if (!head.projection.getBias() && head.transform.empty())
    return;
  OpBuilder builder(fused.getContext());
  gpt::ExprBuilder b(builder, fused.getLoc());
  const Type scalar = RankedTensorType::get({}, builder.getF32Type());
  Block *body = builder.createBlock(&region, {}, scalar, fused.getLoc());
  const auto capture = [&](Value extra) -> Value {
    if (auto constant = extra.getDefiningOp<gpt::ConstantOp>())
      return b.constant(constant.getValue().convertToDouble());
    fused.getRestMutable().append(extra);
    return body->addArgument(scalar, extra.getLoc());
  };
  gpt::Expr logit = b(body->getArgument(0));
  if (const Value bias = head.projection.getBias())
    logit = logit + b(capture(bias));
  b.create<gpt::YieldOp>(head.apply(logit, capture));
}

/// The divergence of the loss's logits from a teacher's, if the two ops could be one.
gpt::KlDivergenceOp findDivergence(gpt::CrossEntropyOp loss) {
  for (Operation *user : loss.getLogits().getUsers())
    if (auto divergence = dyn_cast<gpt::KlDivergenceOp>(user);
        divergence && !loss.getSquares() && divergence.getLogits() == loss.getLogits() &&
        divergence.getTargets() == loss.getTargets() && loss->isBeforeInBlock(divergence))
      return divergence;
  return nullptr;
}

/// Why the teacher's projection cannot join the loss, or nothing.
std::string findObstacleIn(Head &teacher, gpt::KlDivergenceOp divergence,
                           gpt::CrossEntropyOp loss) {
  if (!teacher.reason.empty())
    return "for the teacher, " + teacher.reason;
  if (teacher.projection.getBias() || !llvm::all_of(teacher.extras, [](Value extra) {
        return extra.getDefiningOp<gpt::ConstantOp>();
      }))
    return "the teacher's logits are combined with more than constants";
  if (gpt::shapeOf(divergence.getTeacher()) != gpt::shapeOf(loss.getLogits()))
    return "only one of the student's and the teacher's vocabularies could be padded";
  if (teacher.findOtherUser([&](Operation *user) { return user == divergence; }))
    return "the teacher's logits have another use";
  return teacher.projection->isBeforeInBlock(loss) ? "" : "the teacher's logits come after it";
}

void eraseHead(Head &head) {
  for (Operation *op : llvm::reverse(head.transform))
    op->erase();
  head.projection.erase();
}

void match(gpt::CrossEntropyOp loss) {
  Head head(loss.getLogits());
  if (!head.reason.empty())
    return explain(loss, head.obstacle, head.reason);
  gpt::KlDivergenceOp divergence = findDivergence(loss);
  if (Operation *other =
          head.findOtherUser([&](Operation *user) { return user == loss || user == divergence; }))
    return explain(loss, other, "the logits are also used by " + other->getName().getStringRef());
  SmallVector<Value> results(loss.getResults());
  std::optional<Head> teacher;
  if (divergence) {
    const std::string obstacle =
        findObstacleIn(teacher.emplace(divergence.getTeacher()), divergence, loss);
    if (!obstacle.empty())
      return explain(loss, divergence, obstacle);
    results.push_back(divergence);
  }

  gpt::OriginBuilder builder(loss.getContext());
  builder.setOrigin(gpt::Phase::Loss, "cross_entropy");
  builder.setInsertionPoint(loss);
  auto fused = gpt::LinearCrossEntropyOp::create(
      builder, loss.getLoc(), TypeRange(ValueRange(results)), head.projection.getInput(),
      head.projection.getWeight(), loss.getTargets(), ValueRange(), loss.getClassesAttr(),
      loss.getLabelSmoothingAttr(), nullptr,
      divergence ? divergence.getTemperatureAttr() : nullptr);
  buildTransform(fused, fused.getTransform(), head);
  for (auto [result, replacement] : llvm::zip_equal(results, fused.getResults()))
    result.replaceAllUsesWith(replacement);
  loss.erase();
  if (teacher) {
    buildTransform(fused, fused.getTeacherTransform(), *teacher);
    fused.getRestMutable().append(
        {teacher->projection.getInput(), teacher->projection.getWeight()});
    divergence.erase();
    eraseHead(*teacher);
  }
  eraseHead(head);
}

struct MatchLoss : impl::MatchLossBase<MatchLoss> {
  void runOnOperation() override {
    SmallVector<gpt::CrossEntropyOp> losses;
    getOperation().walk([&](gpt::CrossEntropyOp loss) { losses.push_back(loss); });
    llvm::for_each(losses, match);
  }
};

} // namespace
} // namespace gptc
