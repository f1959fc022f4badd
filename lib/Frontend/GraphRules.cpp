// What makes a valid module a forward graph that is safe to compile and to run.
#include "GraphFile.h"

#include "gptc/Dialect/Gpt/Layers.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "support/base/Suggest.h"
#include "support/contract/BatchInputs.h"
#include "support/contract/Manifest.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace gptc {

namespace {

/// These limits match the configuration's: ids stay exact in a float, and byte counts cannot
/// overflow.
constexpr int64_t largestDimension = 1 << 24, maxLayers = 4096;
constexpr double maxElements = 0x1p40;

LogicalResult checkType(Operation *op, Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || tensor.getEncoding() ||
      !(tensor.getElementType().isF32() || tensor.getElementType().isSignlessInteger(32)))
    return op->emitError() << "has type " << type << ", expected a tensor of f32 or i32; "
                           << "'train.precision' chooses how it is computed";
  double elements = 1;
  for (auto [index, size] : llvm::enumerate(tensor.getShape())) {
    if (ShapedType::isDynamic(size) && index == 0 && tensor.getRank() > 1)
      continue;
    if (ShapedType::isDynamic(size))
      return op->emitError() << "has type " << type
                             << ", but only the first of several dimensions can be the batch, `?`";
    elements *= static_cast<double>(size);
    if (size < 1 || size > largestDimension || elements > maxElements)
      return op->emitError() << "has type " << type << ", which is empty or too large";
  }
  return success();
}

LogicalResult checkParameter(gpt::StateOp state, const gpt::LayeredStates &layered,
                             llvm::StringSet<> &tensors) {
  if (state.getKind() != gpt::Kind::Parameter || !state.getTensorType().getElementType().isF32())
    return state.emitError("a forward graph's state must be a `parameter` of f32");
  if (!state.getInit())
    return state.emitError("needs `init #gpt.normal<DEVIATION>` or `init #gpt.fill<VALUE>`");
  const StringRef name = state.getSymName();
  if (name.count(gpt::StateOp::layerPlaceholder) > 1)
    return state.emitError() << "has '" << gpt::StateOp::layerPlaceholder << "' twice in its name";
  if (state.getLayers().value_or(0) > maxLayers)
    return state.emitError() << "has more than " << maxLayers << " layers";
  if (isReservedStateName(name))
    return state.emitError() << "has a name that gptc uses itself; rename it";
  for (const gpt::ExternalAttr external : state.getFileTensors())
    for (const std::string &tensor : layered.namesOf(state, external))
      if (!tensors.insert(tensor).second)
        return state.emitError() << "would be saved as '" << tensor << "', as another parameter is";
  return success(succeeded(checkType(state, state.getType())) && succeeded(checkAttributes(state)));
}

/// An exclusive upper bound on `ids`, or nothing if an id may be negative or unbounded. `ids` must
/// not be a view.
std::optional<int64_t> boundOfSource(Value ids, int64_t vocabulary) {
  if (auto argument = dyn_cast<BlockArgument>(ids))
    return isa<func::FuncOp>(argument.getOwner()->getParentOp()) && argument.getArgNumber() == 0
               ? std::optional(vocabulary)
               : std::nullopt;
  Operation *op = ids.getDefiningOp();
  if (isa<gpt::PositionsOp>(op))
    return gpt::shapeOf(ids).back();
  if (auto iota = dyn_cast<gpt::IotaOp>(op);
      iota && !gpt::typeOf(ids).isDynamicDim(iota.getDimension()))
    return gpt::shapeOf(ids)[iota.getDimension()];
  if (isa<gpt::TopKOp, gpt::SigmoidTopKOp>(op))
    return gpt::shapeOf(op->getOperand(0)).back();
  if (auto constant = dyn_cast<gpt::ConstantOp>(op))
    if (const double id = constant.getValue().convertToDouble(); id >= 0 && id < largestDimension)
      return static_cast<int64_t>(id) + 1;
  return std::nullopt;
}

std::optional<int64_t> boundOf(Value ids, int64_t vocabulary) {
  int64_t largest = 0;
  llvm::SetVector<Value> pieces;
  pieces.insert(ids);
  for (size_t next = 0; next < pieces.size(); ++next) {
    if (Operation *op = pieces[next].getDefiningOp();
        op && (op->hasTrait<gpt::View>() || isa<gpt::BroadcastOp>(op))) {
      pieces.insert_range(op->getOperands());
      continue;
    }
    const std::optional<int64_t> bound = boundOfSource(pieces[next], vocabulary);
    if (!bound)
      return std::nullopt;
    largest = std::max(largest, *bound);
  }
  return largest;
}

/// Kernels do not check an id before they load its row.
LogicalResult checkLookUp(gpt::EmbeddingOp op, int64_t vocabulary) {
  const std::optional<int64_t> bound = boundOf(op.getIds(), vocabulary);
  if (!bound || op.getRank())
    return op.emitOpError("needs ids that are known to lie in its table: the tokens, positions, "
                          "indices, choices or constants, whole or in pieces");
  if (const int64_t rows = gpt::shapeOf(op.getTable()).front(); rows < *bound)
    return op.emitOpError() << "has a table of " << rows << " rows, but its ids go up to "
                            << *bound - 1;
  return success();
}

/// Kernels bound their loops by the document starts, and tables are indexed by positions, so only
/// the runtime may produce the starts.
LogicalResult checkDocuments(Operation *op, Value starts) {
  auto forward = op->getParentOfType<func::FuncOp>();
  auto argument = dyn_cast_if_present<BlockArgument>(starts);
  if (!starts || (argument && argument.getOwner() == &forward.front() &&
                  gpt::batchInputName(forward, argument.getArgNumber()) == gpt::documentStartsName))
    return success();
  return op->emitOpError()
         << "needs its `documents` straight from the argument of @forward that has {"
         << gpt::inputAttrName << " = \"" << gpt::documentStartsName << "\"}";
}

LogicalResult checkOp(Operation *op, int64_t vocabulary) {
  if (isa<func::ReturnOp>(op))
    return success();
  if (!isa<gpt::GptDialect>(op->getDialect()) || op->hasTrait<gpt::Internal>())
    return op->emitOpError("is not one of the ops that a forward graph is written in");
  if (failed(checkAttributes(op)) ||
      llvm::any_of(op->getResultTypes(), [&](Type type) { return failed(checkType(op, type)); }))
    return failure();
  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](gpt::EmbeddingOp lookUp) { return checkLookUp(lookUp, vocabulary); })
      .Case<gpt::AttentionOp, gpt::PositionsOp>(
          [](auto masked) { return checkDocuments(masked, masked.getDocumentStarts()); })
      .Case([](gpt::Recurrent masked) { return checkDocuments(masked, masked.getDocuments()); })
      .Default(success());
}

WalkResult checkTrips(gpt::RepeatOp repeat) {
  if (repeat.getCount() > maxLayers)
    return repeat.emitOpError() << "has more than " << maxLayers << " trips";
  return WalkResult::advance();
}

LogicalResult checkBatchInputs(func::FuncOp forward) {
  std::vector<std::string> known;
  for (const BatchInput &input : batchInputs())
    if (!input.ofPairs)
      known.emplace_back(input.name);
  if (!llvm::all_equal(forward.getArgumentTypes()))
    return forward.emitError("expected every batch input to have the tokens' type");
  for (unsigned argument = 0; argument < forward.getNumArguments(); ++argument)
    if (const StringRef name = gpt::batchInputName(forward, argument);
        !llvm::is_contained(known, name))
      return forward.emitError() << "takes the batch input '" << name
                                 << "', which gptc cannot supply; it has "
                                 << llvm::join(known, ", ") << didYouMean(name, known);
  return success();
}

} // namespace

/// MLIR would keep a misspelt attribute, and ignore it.
LogicalResult checkAttributes(Operation *op) {
  static constexpr StringLiteral setByPasses[] = {
      "rows",       "parameter",    "within", "offset",    "arena", "split",
      "sharding",   "by_rank",      "whole",  "transient", "host",  "classes",
      "site",       "random_slice", "holds",  "quantized", "packs", "head_parts",
      "drops_last", "stages",       "group",  "matrices",  "kernel"};
  for (const NamedAttribute attribute : op->getAttrs()) {
    const StringRef name = attribute.getName();
    std::vector<std::string> known;
    for (const StringAttr each : op->getName().getAttributeNames())
      if (!llvm::is_contained(setByPasses, each.getValue()))
        known.push_back(each.str());
    if (!llvm::is_contained(known, name))
      return op->emitOpError() << "takes no `" << name << "`" << didYouMean(name, known);
  }
  return success();
}

LogicalResult checkGraphRules(ModuleOp module) {
  auto forward = module.lookupSymbol<func::FuncOp>(gpt::forwardName);
  if (!forward)
    return module.emitError("expected a function @forward; 'gptc compile CONFIG --emit mlir' "
                            "writes a graph to start from");
  for (const NamedAttribute attribute : module->getDiscardableAttrs())
    if (attribute.getName() != gpt::fileNamesAttrName)
      return module.emitError() << "takes no `" << attribute.getName().getValue() << "`";
  if (module.walk(checkTrips).wasInterrupted())
    return failure();
  llvm::StringSet<> tensors;
  const gpt::LayeredStates layered(module);
  for (Operation &op : module.getOps()) {
    if (auto state = dyn_cast<gpt::StateOp>(op);
        state && failed(checkParameter(state, layered, tensors)))
      return failure();
    if (!isa<gpt::StateOp>(op) && &op != forward)
      return op.emitError("a graph has only its parameters and @forward");
  }
  if (failed(gpt::verifyForward(forward)) || failed(checkBatchInputs(forward)) ||
      failed(checkType(forward, forward.getArgumentTypes()[0])))
    return failure();
  const int64_t vocabulary = cast<ShapedType>(forward.getResultTypes()[1]).getShape().back();
  return failure(forward.getBody()
                     .walk([&](Operation *op) { return WalkResult(checkOp(op, vocabulary)); })
                     .wasInterrupted());
}

} // namespace gptc
