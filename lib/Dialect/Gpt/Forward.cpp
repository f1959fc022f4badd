// The signature of `@forward`.
#include "gptc/Dialect/Gpt/Ops.h"

using namespace mlir;

namespace gptc::gpt {

StringRef batchInputName(FunctionOpInterface forward, unsigned argument) {
  if (argument < 2)
    return argument == 0 ? "tokens" : "targets";
  const auto name = forward.getArgAttrOfType<StringAttr>(argument, inputAttrName);
  return name ? name.getValue() : "";
}

LogicalResult verifyForward(FunctionOpInterface forward) {
  const auto type = cast<FunctionType>(forward.getFunctionType());
  const auto tensor = [](ArrayRef<Type> types, size_t index, int64_t rank) {
    auto type = types.size() >= 2 ? dyn_cast<RankedTensorType>(types[index]) : nullptr;
    return type && type.getRank() == rank ? type : nullptr;
  };
  const RankedTensorType tokens = tensor(type.getInputs(), 0, 2);
  const RankedTensorType loss = tensor(type.getResults(), 0, 0);
  const RankedTensorType logits = tensor(type.getResults(), 1, 3);
  if (!forward.getFunctionBody().hasOneBlock() || !tokens || !loss || !logits ||
      type.getNumResults() != 2 || type.getInput(1) != tokens ||
      !tokens.getElementType().isInteger(32) || !tokens.isDynamicDim(0) || tokens.isDynamicDim(1) ||
      !loss.getElementType().isF32() || logits.getShape().drop_back() != tokens.getShape() ||
      logits.isDynamicDim(2))
    return forward.emitError("expected one block, from tokens and targets, both tensor<?xTxi32>, "
                             "to the loss, tensor<f32>, and the logits, tensor<?xTxVxf32>");
  for (unsigned argument = 2; argument < type.getNumInputs(); ++argument)
    if ((type.getInput(argument) != tokens &&
         type.getInput(argument) != RankedTensorType(tokens).clone(loss.getElementType())) ||
        batchInputName(forward, argument).empty())
      return forward.emitError() << "expected argument " << argument + 1
                                 << " to be a batch input: " << tokens << " {" << inputAttrName
                                 << " = \"NAME\"}";
  return success();
}

} // namespace gptc::gpt
