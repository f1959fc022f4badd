#include "TransformedLogits.h"

#include "lib/Transforms/Utils/Backpropagation.h"
#include "lib/Transforms/Utils/Head.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace gptc {

TransformedLogits::TransformedLogits(gpt::OriginBuilder &builder, Region &transform, gpt::Expr raw,
                                     ValueRange extras)
    : logits(raw), builder(builder), raw(raw), extras(extras) {
  if (transform.empty())
    return;
  IRMapping values;
  values.map(transform.getArgument(0), Value(raw.widen()));
  values.map(transform.getArguments().drop_front(), extras);
  for (Operation &op : transform.front().without_terminator())
    clonePointwise(builder, op, values, gpt::inF32(raw));
  logits = raw.getBuilder()(values.lookup(transform.front().getTerminator()->getOperand(0)));
}

Value TransformedLogits::propagate(Value gradient) {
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

} // namespace gptc
