// Joins a model's graph with the graphs of its objective and its optimizer.
#include "Dpo.mlir.h"
#include "GraphFile.h"
#include "Objectives.h"
#include "gptc/Dialect/Gpt/Formula.h"
#include "support/base/Suggest.h"
#include "support/contract/Manifest.h"
#include "support/contract/OptimizerInputs.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace gptc {
namespace {

LogicalResult checkInputNames(Operation *op, ArrayAttr inputs,
                              const std::vector<std::string> &known) {
  for (const StringRef name : inputs.getAsValueRange<StringAttr>())
    if (!llvm::is_contained(known, name))
      return op->emitOpError() << "takes the input '" << name
                               << "', which gptc cannot supply; it has " << llvm::join(known, ", ")
                               << didYouMean(name, known);
  return success();
}

/// Names must differ in more than case, since some file systems ignore it.
LogicalResult checkOwnNames(Operation *op, ArrayAttr names, llvm::StringSet<> taken) {
  for (const StringRef name : names.getAsValueRange<StringAttr>()) {
    if (!isPlainName(name))
      return op->emitOpError() << "has the name '" << name << "', expected " << plainNameRule;
    if (!taken.insert(name.lower()).second)
      return op->emitOpError() << "has the name '" << name << "', which is taken; choose another";
  }
  return success();
}

LogicalResult checkNames(gpt::ObjectiveOp op) {
  return success(succeeded(checkInputNames(op, op.getInputs(),
                                           {objectiveInputs().begin(), objectiveInputs().end()})) &&
                 succeeded(checkOwnNames(op, op.getMetrics(), {llvm::from_range, standardFields})));
}

LogicalResult checkNames(gpt::OptimizerOp op) {
  // A slot names a set of a checkpoint's files, and a flat buffer, as a kind of state does.
  llvm::StringSet<> taken{"weights", gpt::muonSlot};
  for (const gpt::Kind kind : {gpt::Kind::Parameter, gpt::Kind::Gradient, gpt::Kind::Copy})
    taken.insert(gpt::stringifyKind(kind));
  return success(succeeded(checkInputNames(
                     op, op.getInputs(),
                     {std::begin(optimizerInputs::all), std::end(optimizerInputs::all)})) &&
                 succeeded(checkOwnNames(op, op.getSlots(), taken)));
}

/// Reads a file that holds one `Op`. `emit` is the form of `gptc compile` that prints an example.
template <typename Op>
OwningOpRef<Op> readFormula(MLIRContext &context, CompileConfig config, const std::string &source,
                            const std::string &file, const char *emit) {
  const OwningOpRef<ModuleOp> module =
      parseGraph(context, config, source, file, [&](ModuleOp parsed) -> LogicalResult {
        Block &body = *parsed.getBody();
        auto op = llvm::hasSingleElement(body) ? dyn_cast<Op>(body.front()) : nullptr;
        if (!op)
          return (body.empty() ? parsed.getOperation() : &body.back())->emitError()
                 << "expected one " << Op::getOperationName()
                 << " and nothing else; 'gptc compile CONFIG --emit " << emit
                 << "' writes one to start from";
        const auto check = [](Operation *each) { return WalkResult(checkAttributes(each)); };
        return op->walk(check).wasInterrupted() ? failure() : checkNames(op);
      });
  return cast<Op>(module.get().getBody()->front().clone());
}

} // namespace

StringRef dpoGraph() { return embedded::dpo; }

void removeDropout(func::FuncOp forward) {
  forward.walk([](gpt::DiffersInTraining op) {
    int64_t site = 0;
    if (const Value replacement = op.setTraining(nullptr, site)) {
      op->getResult(0).replaceAllUsesWith(replacement);
      op->erase();
    }
  });
}

OwningOpRef<ModuleOp> buildTrainingGraph(MLIRContext &context, CompileConfig config) {
  OwningOpRef<ModuleOp> module = buildForwardGraph(context, config);
  auto forward = module->lookupSymbol<func::FuncOp>(gpt::forwardName);
  if (config.is(keys::train::objective, "dpo")) {
    const bool own = config.has(keys::objective::graphSource);
    addPairLoss(forward,
                *readFormula<gpt::ObjectiveOp>(
                    context, config, own ? config[keys::objective::graphSource] : dpoGraph().str(),
                    own ? config.fileOf(keys::objectiveGraph) : "DPO", "objective"),
                config);
  } else if (config.is(keys::train::objective, "distill")) {
    addTeacher(forward, config);
  }
  if (config.has(keys::optimizer::graphSource) && config[keys::compiler::backward])
    module->getBody()->push_front(
        readFormula<gpt::OptimizerOp>(context, config, config[keys::optimizer::graphSource],
                                      config.fileOf(keys::optimizerGraph), "optimizer")
            .release());
  return module;
}

} // namespace gptc
