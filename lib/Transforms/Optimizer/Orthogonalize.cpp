// All ranks run one program, so they can share the work only among parameters of one shape. For R
// such parameters, as of R layers, one all-to-all gives rank r every part of parameter r. Each rank
// then iterates on its own parameter, and a second all-to-all returns the parts.
#include "Orthogonalize.h"

#include "lib/Transforms/Sharding/Sharding.h"
#include "support/contract/KernelShapes.h"
#include "llvm/ADT/MapVector.h"

#include <cmath>

using namespace mlir;

namespace gptc {
namespace {

/// Five steps of X ← (a + b A + c A²) X with A = X Xᵀ, after X is scaled to a norm of 1. A is taken
/// along the shorter side. The last step also scales by 0.2 √(the longer side).
gpt::Expr newtonSchulz(gpt::Expr matrix, Type element) {
  constexpr int steps = 5;
  constexpr double a = 3.4445, linear = -4.7750, quadratic = 2.0315, epsilon = 1e-7;
  gpt::ExprBuilder &b = matrix.getBuilder();
  const int64_t rows = gpt::shapeOf(matrix)[0], columns = gpt::shapeOf(matrix)[1];
  const int64_t side = std::min(rows, columns);
  const bool tall = rows > columns;
  auto square = RankedTensorType::get({side, side}, element);
  const auto transposedProduct = [&](gpt::Expr x) {
    return b.make<gpt::MatmulOp>(square.clone(b.ops.getF32Type()), x, x, Value(),
                                 /*transpose_lhs=*/true);
  };

  const gpt::Expr norm = (matrix * matrix).total().apply<gpt::SqrtOp>();
  gpt::Expr x = (matrix * (1.0 / norm.apply<gpt::MaxOp>(b.constant(epsilon)))).convert(element);
  for (int step = 1; step <= steps; ++step) {
    const gpt::Expr gram = tall ? transposedProduct(x).convert(element)
                                : b.make<gpt::MatmulOp>(square, x, x, Value(),
                                                        /*transpose_lhs=*/false,
                                                        /*transpose_rhs=*/true);
    const gpt::Expr squared = transposedProduct(gram);
    const gpt::Expr sum = gram * linear + squared * quadratic;
    gpt::Expr factor = b.where(b.iota(square.getShape(), 0), gpt::Comparison::Equal,
                               b.iota(square.getShape(), 1), sum + a, sum);
    if (step == steps)
      factor = factor * (0.2 * std::sqrt(static_cast<double>(std::max(rows, columns))));
    factor = factor.convert(element);
    x = b.make<gpt::MatmulOp>(x.getType(), tall ? x : factor, tall ? factor : x, Value());
  }
  return x;
}

/// Deals tensors out to the ranks along some axes, one whole tensor each, and brings them back.
class Deal {
public:
  /// A rank holds `rows` rows of each tensor. These are a ZeRO shard of `shardOf` rows, a part of a
  /// `split`, or with neither the whole tensor. `tensors` is how many there are to deal in all.
  Deal(const Mesh &mesh, Axes axes, int64_t rows, int64_t shardOf, gpt::SplitAttr split,
       int64_t tensors)
      : isReplicated(!shardOf && !split),
        // Ranks that get no tensor would send zeros, so a few replicated ones are not dealt.
        ranks(isReplicated && 2 * tensors <= mesh.size(axes) ? 1 : mesh.size(axes)),
        shares(axes, ranks, {}), rows(rows), shardOf(shardOf), split(split) {}

  /// Takes up to `ranks` tensors, and returns this rank's.
  gpt::Expr collect(ArrayRef<Value> tensors, gpt::ExprBuilder &b) const {
    const gpt::Expr stack = b.concat(tensors, 0).padTo(ranks * rows);
    if (ranks == 1)
      return stack;
    if (isReplicated)
      return b.collective(gpt::CollectiveKind::Slice, shares.axes, stack,
                          gpt::shapeOf(tensors.front()));
    const gpt::Expr parts = exchange(stack);
    return split ? shares.wholeOf(parts.split(0, SmallVector<int64_t>(ranks, rows)), split)
                 : parts.takeFirst(shardOf);
  }

  /// The inverse of `collect` of `count` tensors.
  SmallVector<gpt::Expr, 3> distribute(gpt::Expr own, int64_t count) const {
    gpt::ExprBuilder &b = own.getBuilder();
    if (ranks == 1)
      return {own};
    const gpt::Expr stack = isReplicated
                                ? b.collective(gpt::CollectiveKind::AllGather, shares.axes, own,
                                               {ranks * rows, gpt::shapeOf(own).back()})
                            : split ? exchange(b.concat(shares.partsOf(own, split), 0))
                                    : exchange(own.padTo(ranks * rows));
    return stack.takeFirst(count * rows).split(0, SmallVector<int64_t>(count, rows));
  }

  const bool isReplicated;
  const int64_t ranks;

private:
  gpt::Expr exchange(gpt::Expr stack) const {
    return stack.getBuilder().collective(gpt::CollectiveKind::AllToAll, shares.axes, stack,
                                         gpt::shapeOf(stack));
  }

  const ShardBuilder shares;
  const int64_t rows, shardOf;
  const gpt::SplitAttr split;
};

} // namespace

void orthogonalize(gpt::OriginBuilder &builder, gpt::ExprBuilder &b,
                   ArrayRef<gpt::StateOp> parameters, Type element,
                   function_ref<gpt::Expr(size_t)> produce,
                   function_ref<void(size_t, gpt::Expr)> consume) {
  llvm::MapVector<std::tuple<Type, Attribute, Attribute>, SmallVector<size_t>> alike;
  for (const size_t index : llvm::seq(parameters.size())) {
    gpt::StateOp parameter = parameters[index];
    alike[{parameter.getType(), parameter.getShardingAttr(), parameter.getMatricesAttr()}]
        .push_back(index);
  }
  for (const ArrayRef<size_t> members : llvm::make_second_range(alike)) {
    gpt::StateOp first = parameters[members.front()];
    const Mesh mesh = gpt::meshOf(first);
    const Deal replicas(mesh, first.getReplicaAxes(), first.getTensorType().getDimSize(0),
                        first.getShardOf(), nullptr, std::ssize(members));
    const Deal tensorRanks(mesh, Axes::Tensor, first.getUnshardedShape().front(), 0,
                           first.getSplit(), ceilDiv(std::ssize(members), replicas.ranks));
    // An expert rank has only its own experts' matrices.
    const ArrayRef<int64_t> all = *first.getMatrices();
    const ArrayRef<int64_t> matrices = all.take_front(all.size() / mesh.size(first.getRangeAxes()));

    for (ArrayRef<size_t> left = members; !left.empty();) {
      SmallVector<ArrayRef<size_t>> hands;
      SmallVector<Value> parts;
      while (!left.empty() && std::ssize(hands) < tensorRanks.ranks) {
        hands.push_back(left.take_front(replicas.ranks));
        left = left.drop_front(hands.back().size());
        const auto local = llvm::map_to_vector(
            hands.back(), [&](size_t index) -> Value { return produce(index); });
        parts.push_back(replicas.collect(local, b));
      }
      const gpt::Expr whole = tensorRanks.collect(parts, b);
      builder.setOrigin(gpt::Phase::Update, "newton_schulz");
      SmallVector<Value> results;
      for (const gpt::Expr matrix : whole.split(0, matrices))
        results.push_back(newtonSchulz(matrix, element));
      builder.setOrigin(gpt::Phase::Update, "muon");
      for (auto [hand, part] :
           llvm::zip_equal(hands, tensorRanks.distribute(b.concat(results, 0), std::ssize(hands))))
        for (auto [index, local] :
             llvm::zip_equal(hand, replicas.distribute(part, std::ssize(hand))))
          consume(index, local);
    }
  }
}

} // namespace gptc
