#include "LocalProgram.h"

#include "lib/Transforms/Utils/Rewrites.h"
#include "support/contract/Manifest.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace gptc {

void LocalProgram::rewriteAll(Block &entry) {
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(entry.without_terminator())))
    visit(op);
  for (Operation *op : originals)
    op->dropAllReferences();
  for (Operation *op : originals)
    op->erase();
}

void LocalProgram::visit(Operation *op) {
  originals.push_back(op);
  builder.setInsertionPoint(op);
  builder.setOrigin(gpt::originOf(op));
  backward = runsLater(op);
  rewrite(op);
}

Sharding LocalProgram::settle(Value value) {
  Share &share = current[value];
  if (share.sharding == Sharding::Partial) {
    const Sharding summed =
        shares.splitsTokensOf(gpt::shapeOf(value)) ? Sharding::Tokens : Sharding::Whole;
    share = {shares.convert(b, value, share, summed), summed};
  }
  return share.sharding;
}

Value LocalProgram::get(Value value, const Sharding &wanted) {
  if (wanted != Sharding::Partial)
    settle(value);
  Value &known = converted[{value, 2 * wanted.kind + backward, wanted.split}];
  if (!known)
    known = shares.convert(b, value, current[value], wanted);
  return known;
}

Operation *LocalProgram::apply(Operation *op, const Form &form) {
  SmallVector<Value> operands;
  for (auto [operand, sharding] : llvm::zip_equal(op->getOperands(), form.operands)) {
    operands.push_back(get(operand, sharding));
    // A sum over tokens would count the padding, which need not even be finite.
    if (sharding == Sharding::Tokens && llvm::is_contained(form.results, Sharding::Partial))
      operands.back() = shares.clearPadding(b(operands.back()));
  }
  Operation *local = builder.clone(*op);
  local->setOperands(operands);
  for (auto [whole, part, sharding] :
       llvm::zip_equal(op->getResults(), local->getResults(), form.results)) {
    part.setType(shares.localType(whole, sharding));
    current[whole] = {part, sharding};
  }
  return local;
}

void LocalProgram::addBiasOnce(Operation *op, Operation *local) {
  llvm::TypeSwitch<Operation *>(local).Case<gpt::LinearOp, gpt::MatmulOp, gpt::RouterOp>(
      [&](auto product) {
        const Value bias = product.getBias();
        if (!bias || current[op->getResult(0)].sharding != Sharding::Partial)
          return;
        product.getBiasMutable().clear();
        settle(op->getResult(0));
        Value &sum = current[op->getResult(0)].local;
        sum = b.make<gpt::AddOp>(sum.getType(), sum, bias);
      });
}

gpt::ReadOp findTokens(Block &entry) {
  for (auto read : entry.getOps<gpt::ReadOp>())
    if (isSplitByContext(read) || read.getState() == states::prefillTokens ||
        read.getState() == states::decodeToken)
      return read;
  return nullptr;
}

bool isSplitByContext(gpt::ReadOp tokens) {
  return tokens.getState().starts_with(states::batchPrefix) ||
         tokens.getState().starts_with(states::promptPrefix);
}

} // namespace gptc
