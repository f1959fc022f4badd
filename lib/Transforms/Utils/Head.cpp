#include "Head.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace gptc {

Head::Head(Value logits) {
  visit(logits, logits.getDefiningOp(), gpt::shapeOf(logits));
  if (reason.empty() && !projection) {
    obstacle = logits.getDefiningOp();
    reason = "the logits do not come from gpt.linear";
  }
}

void Head::visit(Value value, Operation *user, ArrayRef<int64_t> shape) {
  Operation *op = value.getDefiningOp();
  if (!reason.empty() || transform.contains(op) || (op && op == projection))
    return;
  const auto refuse = [&](Operation *where, const Twine &why) {
    obstacle = where;
    reason = why.str();
  };
  if (!gpt::isFloat(value))
    return refuse(user, "this op mixes integers into the logits");
  if (gpt::typeOf(value).getRank() <= 1 && gpt::shapeOf(value) != shape)
    return void(extras.insert(value));
  if (!op || gpt::shapeOf(value) != shape)
    return refuse(user, "this op combines the logits with more than a scalar or a row");
  if (auto linear = dyn_cast<gpt::LinearOp>(op)) {
    if (std::exchange(projection, linear))
      refuse(user, "the logits come from two projections");
    return;
  }
  if (!op->hasTrait<gpt::Pointwise>())
    return refuse(op, "the logits pass through " + op->getName().getStringRef() +
                          ", which is not pointwise");
  for (const Value operand : op->getOperands())
    visit(operand, op, shape);
  transform.insert(op);
}

Operation *Head::findOtherUser(function_ref<bool(Operation *)> allowed) const {
  SmallVector<Operation *> makers{projection};
  llvm::append_range(makers, transform);
  for (Operation *maker : makers)
    for (Operation *user : maker->getUsers())
      if (!transform.contains(user) && !allowed(user))
        return user;
  return nullptr;
}

Value Head::apply(gpt::Expr logits, function_ref<Value(Value)> extra) const {
  if (transform.empty())
    return logits;
  IRMapping values;
  values.map(projection->getResult(0), Value(logits.widen()));
  for (const Value each : extras)
    values.map(each, extra(each));
  for (Operation *op : transform)
    clonePointwise(logits.getBuilder().ops, *op, values, gpt::inF32(logits));
  return values.lookup(transform.back()->getResult(0));
}

void clonePointwise(OpBuilder &builder, Operation &op, IRMapping &values, Type type) {
  Operation *copy = builder.clone(op, values);
  if (!isa<gpt::ConstantOp>(copy))
    copy->getResult(0).setType(type);
}

} // namespace gptc
