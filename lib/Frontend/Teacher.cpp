// The teacher's graph goes before the student's, so its activations are gone when the student's are
// made. Every pass then treats it as frozen layers of one model.
#include "Objectives.h"

#include "gptc/Dialect/Gpt/Expr.h"
#include "gptc/Frontend/Frontend.h"
#include "mlir/IR/IRMapping.h"
#include "support/base/Error.h"
#include "support/contract/Manifest.h"

using namespace mlir;

namespace gptc {
namespace {

void adoptStates(ModuleOp teacher, func::FuncOp student) {
  OpBuilder builder(student);
  for (auto state : teacher.getOps<gpt::StateOp>()) {
    auto copy = cast<gpt::StateOp>(builder.clone(*state));
    copy.setSymName((states::teacherPrefix + state.getSymName()).str());
    copy.setFrozen(true);
    // Random values would take the sites of the student's adapters.
    copy.setInitAttr(gpt::FillAttr::get(builder.getContext(), builder.getF64FloatAttr(0)));
  }
  if (const Attribute names = teacher->getAttr(gpt::fileNamesAttrName))
    student->getParentOp()->setAttr(gpt::teacherFileNamesAttrName, names);
}

/// Returns the teacher's logits.
Value adoptOps(func::FuncOp teacher, func::FuncOp student) {
  removeDropout(teacher);
  teacher.walk([](Operation *op) {
    if (auto read = dyn_cast<gpt::ReadOp>(op))
      read.setState((states::teacherPrefix + read.getState()).str());
    else if (isa<gpt::MetricOp, gpt::BalanceBiasOp>(op))
      op->erase();
  });
  const auto inputOf = [](func::FuncOp forward, BlockArgument argument) {
    return gpt::batchInputName(forward, argument.getArgNumber());
  };
  IRMapping values;
  for (const BlockArgument argument : teacher.getArguments()) {
    const auto *same = llvm::find_if(student.getArguments(), [&](BlockArgument each) {
      return inputOf(student, each) == inputOf(teacher, argument);
    });
    if (same == student.getArguments().end())
      throw InputError(strFormat("the teacher's graph takes '{}', and the student does not; set "
                                 "'{}' to true",
                                 inputOf(teacher, argument).str(), keys::data::maskDocuments));
    values.map(argument, *same);
  }
  auto builder = OpBuilder::atBlockBegin(&student.front());
  for (Operation &op : teacher.front().without_terminator())
    builder.clone(op, values);
  return values.lookup(teacher.front().getTerminator()->getOperand(1));
}

} // namespace

void addTeacher(func::FuncOp forward, CompileConfig config) {
  OwningOpRef<ModuleOp> teacher;
  config.withTeacher(
      [&](CompileConfig own) { teacher = buildForwardGraph(*forward.getContext(), own); });
  adoptStates(*teacher, forward);
  const Value taught = adoptOps(teacher->lookupSymbol<func::FuncOp>(gpt::forwardName), forward);

  Operation *end = forward.front().getTerminator();
  const Value logits = end->getOperand(1);
  if (gpt::shapeOf(taught) != gpt::shapeOf(logits))
    throw InputError(strFormat("'{}' has a vocabulary of {}, and the student one of {}; "
                               "distillation needs the same, so set '{}' or choose another teacher",
                               keys::distill::teacher, formatCount(gpt::shapeOf(taught).back()),
                               formatCount(gpt::shapeOf(logits).back()), keys::model::vocabSize));
  OpBuilder builder(end);
  gpt::ExprBuilder b(builder, end->getOperand(0).getLoc());
  const double temperature = config[keys::distill::temperature];
  const double weight = config[keys::distill::weight];
  const gpt::Expr own = b(end->getOperand(0));
  const gpt::Expr divergence =
      b.make<gpt::KlDivergenceOp>(own.getType(), logits, taught, forward.getArgument(1),
                                  builder.getF64FloatAttr(temperature), nullptr);
  for (const auto &[name, value] : {std::pair("cross_entropy", own), {"kl_divergence", divergence}})
    b.create<gpt::MetricOp>(builder.getStringAttr(name), value, nullptr, builder.getUnitAttr());
  const gpt::Expr hard = own * (1 - weight);
  end->setOperand(0, hard + divergence * (weight * temperature * temperature));
}

} // namespace gptc
