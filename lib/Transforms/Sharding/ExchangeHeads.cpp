// Ulysses: an all-to-all turns a rank's tokens of every head into every token of its heads.
//
//   y = attention(q, k, v)   =>   y = to_tokens(attention(to_heads(q), to_heads(k), to_heads(v)))
//
// The kernel sees whole sequences, so masks, windows and its sums are those of one device.
#include "gptc/Transforms/Passes.h"

#include "AlongSequence.h"
#include "Sharding.h"
#include "lib/Transforms/Utils/Rewrites.h"
#include "support/contract/RecurrentShapes.h"

#include <numeric>

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_EXCHANGEHEADS
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// An operand or a result of an op that runs along the sequence.
struct HeadTensor {
  Value value;
  std::optional<int64_t> tokens, heads; ///< The dimensions that have them.
  /// With fewer key heads than the ranks can share, each is copied this often.
  int64_t copies = 1;
};

class HeadExchanger {
public:
  explicit HeadExchanger(func::FuncOp entry)
      : shares(Axes::Context, gpt::meshOf(entry).context, {}), builder(entry.getContext()),
        b(builder, entry.getLoc()) {}

  LogicalResult rewrite(Operation *op) {
    builder.setInsertionPoint(op);
    builder.setOrigin(gpt::originOf(op));
    const int64_t heads = gpt::shapeOf(
        op->getOperand(isa<gpt::GatedDeltaRuleOp, gpt::GatedDeltaRuleGradOp>(op) ? 2 : 0))[2];
    if (heads % shares.ranks)
      return op->emitOpError() << "has " << heads << " heads or channels on a rank, which "
                               << shares.ranks << " context ranks cannot share evenly";
    const SmallVector<HeadTensor> tensors = describe(op);
    const ArrayRef<HeadTensor> results = ArrayRef(tensors).drop_front(op->getNumOperands());
    const SmallVector<Value> operands = toHeads(ArrayRef(tensors).drop_back(results.size()));
    Operation *local = builder.clone(*op);
    local->removeDiscardableAttr(overContextAttrName);
    local->setOperands(operands);
    builder.setInsertionPoint(local);
    takePartOfHeads(local, readRank(b, Axes::Context), shares.ranks);
    builder.setInsertionPointAfter(local);
    for (auto [tensor, result] : llvm::zip_equal(results, local->getResults()))
      result.setType(typeInHeads(tensor, gpt::shapeOf(operands.front())[1]));
    toTokens(results, local->getResults());
    return success();
  }

private:
  SmallVector<HeadTensor> describe(Operation *op) const {
    const gpt::DimensionRule rule = *cast<gpt::HasDimensionRule>(op).getDimensionRule();
    const int position = rule.tensors[0][1].front(), head = rule.tensors[0][2].front();
    const int64_t copies = shares.ranks / std::gcd(shares.ranks, rule.factors[head].size);
    SmallVector<HeadTensor> tensors;
    for (auto [value, tensor] :
         llvm::zip(llvm::concat<Value>(op->getOperands(), op->getResults()), rule.tensors)) {
      HeadTensor &each = tensors.emplace_back(
          HeadTensor{value, dimensionOf(tensor, position), dimensionOf(tensor, head)});
      if (each.heads && tensor[*each.heads].size() == 1)
        each.copies = copies;
      if (tensor.empty() && gpt::typeOf(value).getRank() == 2) // The documents' starts.
        each.tokens = 1;
    }
    return tensors;
  }

  RankedTensorType typeInHeads(const HeadTensor &tensor, int64_t sequence) const {
    SmallVector<int64_t> shape(gpt::shapeOf(tensor.value));
    shape[*tensor.heads] = shape[*tensor.heads] * tensor.copies / shares.ranks;
    if (tensor.tokens)
      shape[*tensor.tokens] = sequence;
    if (isRecurrentStates(tensor.value))
      shape[2] = ceilDiv(sequence, GatedDeltaRuleShape::chunkRows);
    return gpt::typeOf(tensor.value).clone(shape);
  }

  struct Move {
    Value *value;
    int64_t cut,
        joined; ///< The dimension that the ranks share out, and the one that becomes whole.
  };

  /// Replaces each value. One collective moves all those of one type.
  void allToAll(ArrayRef<Move> moves) {
    llvm::MapVector<Type, SmallVector<Move>> byType;
    for (const Move &move : moves)
      byType[gpt::typeOf(*move.value).getElementType()].push_back(move);
    for (const auto &[type, alike] : byType) {
      const SmallVector<Value> sent = llvm::map_to_vector(alike, [&](const Move &move) -> Value {
        return b.concat(shares.partsOf(b(*move.value), cutAlong(*move.value, move.cut)), 0);
      });
      auto all = b.create<gpt::CollectiveOp>(
          ValueRange(sent).getTypes(), gpt::CollectiveKind::AllToAll, Axes::Context, sent, nullptr);
      for (auto [move, received] : llvm::zip_equal(alike, all.getResults()))
        *move.value = join(b(received), move.joined);
    }
  }

  /// Joins the ranks' pieces, which follow one another. For one sequence they often need no copy.
  Value join(gpt::Expr pieces, int64_t dimension) {
    SmallVector<int64_t> shape(gpt::shapeOf(pieces));
    shape[0] /= shares.ranks;
    if (ShapedType::getNumElements(ArrayRef(shape).take_front(dimension)) == 1) {
      shape[dimension] *= shares.ranks;
      return pieces.reshape(shape);
    }
    const auto parts = pieces.split(0, SmallVector<int64_t>(shares.ranks, shape[0]));
    return b.concat(SmallVector<Value>(parts.begin(), parts.end()), dimension);
  }

  SmallVector<gpt::Expr, 3> eachHead(Value heads, int64_t dimension) {
    return b(heads).split(dimension, SmallVector<int64_t>(gpt::shapeOf(heads)[dimension], 1));
  }

  Value copyHeads(const HeadTensor &tensor) {
    if (tensor.copies == 1)
      return tensor.value;
    SmallVector<Value> heads;
    for (const Value head : eachHead(tensor.value, *tensor.heads))
      heads.append(tensor.copies, head);
    return b.concat(heads, *tensor.heads);
  }

  Value sumCopies(const HeadTensor &tensor, Value copied) {
    if (tensor.copies == 1)
      return copied;
    SmallVector<Value> sums;
    for (auto [index, head] : llvm::enumerate(eachHead(copied, *tensor.heads))) {
      if (index % tensor.copies == 0)
        sums.push_back(head);
      else
        sums.back() = b(sums.back()) + head;
      if ((index + 1) % tensor.copies == 0)
        sums.back() = b(sums.back()).convert(gpt::typeOf(copied).getElementType());
    }
    return b.concat(sums, *tensor.heads);
  }

  SmallVector<Value> toHeads(ArrayRef<HeadTensor> tensors) {
    SmallVector<Value> values(tensors.size());
    SmallVector<Move> moves;
    for (auto [tensor, value] : llvm::zip_equal(tensors, values)) {
      value = inHeads.lookup({tensor.value, tensor.copies});
      if (value)
        continue;
      value = copyHeads(tensor);
      if (tensor.tokens && tensor.heads)
        moves.push_back({&value, *tensor.heads, *tensor.tokens});
      else if (tensor.heads)
        value = shares.sliceSplit(b(value), cutAlong(value, *tensor.heads));
      else if (tensor.tokens)
        value = shares.gatherSplit(
            b(value), gpt::SplitAttr::get(value.getContext(), *tensor.tokens,
                                          gpt::shapeOf(value)[*tensor.tokens] * shares.ranks));
    }
    allToAll(moves);
    // The gradient takes what the forward op took, so it needs no second exchange.
    for (auto [tensor, value] : llvm::zip_equal(tensors, values))
      inHeads[{tensor.value, tensor.copies}] = value;
    return values;
  }

  void toTokens(ArrayRef<HeadTensor> tensors, ValueRange results) {
    SmallVector<Value> values(results);
    SmallVector<Move> moves;
    SmallVector<size_t> needed;
    for (auto [index, tensor] : llvm::enumerate(tensors)) {
      inHeads[{tensor.value, tensor.copies}] = results[index];
      if (isRecurrentStates(tensor.value) ||
          llvm::all_of(tensor.value.getUsers(),
                       [](Operation *user) { return user->hasAttr(overContextAttrName); }))
        continue;
      needed.push_back(index);
      if (tensor.tokens)
        moves.push_back({&values[index], *tensor.tokens, *tensor.heads});
      else // A weight's gradient, which is summed over the ranks later.
        values[index] = shares.convert(
            b, tensor.value, {values[index], Sharding(cutAlong(tensor.value, *tensor.heads))},
            Sharding::Partial);
    }
    allToAll(moves);
    for (const size_t index : needed) {
      const Value back = sumCopies(tensors[index], values[index]);
      Value(tensors[index].value).replaceAllUsesWith(back);
      if (tensors[index].tokens && tensors[index].copies == 1)
        inHeads[{back, 1}] = results[index];
    }
  }

  const ShardBuilder shares;
  gpt::OriginBuilder builder;
  gpt::ExprBuilder b;
  DenseMap<std::pair<Value, int64_t>, Value> inHeads;
};

struct ExchangeHeads : impl::ExchangeHeadsBase<ExchangeHeads> {
  void runOnOperation() override {
    for (auto entry : getOperation().getOps<func::FuncOp>()) {
      const SmallVector<Operation *> marked =
          llvm::filter_to_vector(llvm::make_pointer_range(entry.getOps()),
                                 [](Operation *op) { return op->hasAttr(overContextAttrName); });
      HeadExchanger exchanger(entry);
      for (Operation *op : marked)
        if (failed(exchanger.rewrite(op)))
          return signalPassFailure();
      for (Operation *op : llvm::reverse(marked)) {
        if (!op->use_empty()) {
          op->emitOpError("has states that the graph uses, so context ranks cannot share it");
          return signalPassFailure();
        }
        op->erase();
      }
      if (!marked.empty())
        eraseDeadOps(entry.front());
    }
  }
};

} // namespace
} // namespace gptc
