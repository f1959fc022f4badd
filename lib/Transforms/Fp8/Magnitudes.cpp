#include "Magnitudes.h"

#include "support/contract/Manifest.h"

using namespace mlir;

namespace gptc {

/// A column of each row's largest magnitude. It keeps NaN.
static gpt::Expr largestInRows(gpt::Expr tensor) {
  const gpt::Expr x = tensor.widen();
  return x.getBuilder()
      .where(x, gpt::Comparison::Less, x.constant(0), -x, x)
      .reduce(gpt::Reduction::Max);
}

static gpt::Expr largestOfAll(gpt::Expr tensor) {
  return tensor.reshape({1, gpt::typeOf(tensor).getNumElements()})
      .reduce(gpt::Reduction::Max)
      .reshape({});
}

Value withoutReshapes(Value tensor) {
  for (auto reshape = tensor.getDefiningOp<gpt::ReshapeOp>();
       reshape && gpt::columnsOf(gpt::shapeOf(reshape.getInput())) == gpt::shapeOf(tensor).back();
       reshape = tensor.getDefiningOp<gpt::ReshapeOp>())
    tensor = reshape.getInput();
  return tensor;
}

OpResult gatheredOver(Axes axes, Value tensor) {
  tensor = withoutReshapes(tensor);
  if (auto split = tensor.getDefiningOp<gpt::SplitOp>();
      split && split.getDimension() == 0 && tensor == split.getPieces().front())
    tensor = split.getInput();
  auto gather = tensor.getDefiningOp<gpt::CollectiveOp>();
  return gather && gather.getKind() == gpt::CollectiveKind::AllGather &&
                 contains(axes, gather.getAxes())
             ? cast<OpResult>(tensor)
             : OpResult();
}

gpt::StateOp Magnitudes::weightsOf(Value tensor) const {
  if (const OpResult gathered = gatheredOver(Axes::Replicas, tensor))
    tensor = gathered.getOwner()->getOperand(gathered.getResultNumber());
  auto read = rootOf(tensor).getDefiningOp<gpt::ReadOp>();
  auto state = read ? symbols.lookup<gpt::StateOp>(read.getState()) : nullptr;
  return state && (state.getKind() == gpt::Kind::Copy || state.getKind() == gpt::Kind::Parameter)
             ? state
             : nullptr;
}

gpt::Expr Magnitudes::of(gpt::Expr tensor) {
  gpt::ExprBuilder &b = tensor.getBuilder();
  if (gpt::StateOp weights = weightsOf(tensor)) {
    gpt::StateOp &state = ofWeights[weights];
    if (!state)
      state = declareState(module, gpt::Kind::Counter,
                           Twine(states::prefix) + "largest." + weights.getSymName(),
                           RankedTensorType::get({}, b.ops.getF32Type()));
    return b.make<gpt::ReadOp>(state);
  }

  auto concat = tensor.getDefiningOp<gpt::ConcatOp>();
  const SmallVector<Value> pieces = llvm::map_to_vector(
      concat ? ValueRange(concat.getPieces()) : ValueRange(ArrayRef<Value>(tensor)),
      withoutReshapes);
  SmallVector<Value> columns;
  if (llvm::all_of(pieces, [](Value piece) {
        return piece.getDefiningOp() && piece.getDefiningOp()->hasTrait<gpt::Primitive>();
      })) {
    for (const Value piece : pieces) {
      const gpt::OriginAttr origin = gpt::originOf(piece.getDefiningOp());
      gpt::OriginBuilder inProducer(piece.getContext());
      inProducer.setInsertionPointAfterValue(piece);
      inProducer.setOrigin(origin.getPhase(), "largest", origin.getLayer());
      gpt::ExprBuilder there(inProducer, piece.getLoc());
      columns.push_back(b(largestInRows(there(piece))).reshape(gpt::rowsOf(gpt::shapeOf(piece))));
    }
  } else {
    columns.push_back(largestInRows(tensor));
  }
  const gpt::Expr local = largestOfAll(b.concat(columns, 0));
  if (gpt::meshOf(module).tensor == 1 || gatheredOver(Axes::Tensor, tensor))
    return local;
  return b.collective(gpt::CollectiveKind::AllMax, Axes::Tensor, local, {});
}

void Magnitudes::measureWeights(func::FuncOp entry, gpt::Phase phase) {
  gpt::OriginBuilder builder(entry.getContext());
  builder.setInsertionPoint(entry.front().getTerminator());
  builder.setOrigin(phase, "largest");
  gpt::ExprBuilder b(builder, entry.getLoc());
  Axes spread = Axes::None;
  SmallVector<gpt::StateOp> states;
  for (auto [weights, state] : ofWeights) {
    b.create<gpt::WriteOp>(state.getSymName(),
                           largestOfAll(largestInRows(b.make<gpt::ReadOp>(weights))));
    spread = spread | weights.getShardAxes() | parameterOf(weights, symbols).getSplitAxes();
    states.push_back(state);
  }
  if (spread != Axes::None)
    moveStates(b, gpt::CollectiveKind::AllMax, gpt::meshOf(module).communicatorFor(spread), states,
               states);
}

} // namespace gptc
