// Copies `logits` twice, for a chunk of tokens and for one token, with a key-value cache:
//
//   y = attention(q, k, v)    =>    y' = cached_attention(q', k', v', position)
//
// A primed tensor has only the tokens from `position` on. PositionCuts.h decides which those are.
#include "gptc/Transforms/Passes.h"

#include "PositionCuts.h"
#include "lib/Transforms/Utils/Rewrites.h"
#include "support/base/Format.h"
#include "support/contract/CachedAttentionShape.h"
#include "support/contract/Manifest.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_BUILDGENERATION
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Fills an entry point with the ops of `logits`, for `count` positions. No entry point takes more
/// than `chunk`.
class ChunkBuilder {
public:
  ChunkBuilder(func::FuncOp entry, StringRef tokensName, int64_t sequence, int64_t chunk,
               int64_t count)
      : sequence(sequence), chunk(chunk), count(count), builder(entry.getContext()),
        b(builder, entry.getLoc()) {
    builder.setInsertionPointToStart(&entry.front());
    builder.setOrigin(gpt::Phase::Forward, "positions");
    const Type i32 = builder.getI32Type(), f32 = builder.getF32Type();
    tokens = b.make<gpt::ReadOp>(declareState(entry->getParentOfType<ModuleOp>(), gpt::Kind::Input,
                                              tokensName, RankedTensorType::get({1, count}, i32)));
    first = b.make<gpt::ReadOp>(RankedTensorType::get(1, i32), states::position);
    const gpt::Expr offset = b(first).convert(f32);
    positions = (b.iota({1, count}, 1).convert(f32) + offset).convert(i32);
  }

  void copy(Operation *op, const OpCuts &cuts) {
    builder.setOrigin(gpt::originOf(op));
    SmallVector<Value> operands;
    for (auto [operand, cut] : llvm::zip_equal(op->getOperands(), cuts.operands))
      operands.push_back(partOf(operand, cut));
    SmallVector<Value> results = rewrite(op, cuts, operands);
    if (results.empty()) {
      Operation *copy = builder.clone(*op);
      copy->setOperands(operands);
      for (auto [result, cut] : llvm::zip_equal(copy->getResults(), cuts.results))
        result.setType(typeOfPart(result, cut));
      results = copy->getResults();
    }
    for (auto [whole, cut, part] : llvm::zip(op->getResults(), cuts.results, results))
      parts[{whole, cut.dimension, cut.order}] = part;
  }

private:
  RankedTensorType typeOfPart(Value whole, Cut cut) const {
    SmallVector<int64_t> shape(gpt::shapeOf(whole));
    if (cut.dimension >= 0)
      shape[cut.dimension] = shape[cut.dimension] / sequence * count;
    return gpt::typeOf(whole).clone(shape);
  }

  /// A part that no op has made is looked up in the whole tensor, such as learned positions.
  Value partOf(Value whole, Cut cut) {
    if (const Value known = parts.lookup({whole, cut.dimension, cut.order}))
      return known;
    const int64_t width = gpt::typeOf(whole).getNumElements() / sequence;
    const Value table = b(parts.at({whole, -1, nullptr})).reshape({sequence, width});
    const Value part = b.make<gpt::EmbeddingOp>(gpt::typeOf(whole).clone({1, count, width}), table,
                                                positions, Value(), nullptr)
                           .reshape(typeOfPart(whole, cut).getShape());
    return parts[{whole, cut.dimension, cut.order}] = part;
  }

  /// Returns nothing for an op that only needs smaller types.
  SmallVector<Value> rewrite(Operation *op, const OpCuts &cuts, ValueRange operands) {
    using Values = SmallVector<Value>;
    if (PositionCuts::picksPosition(op))
      return {b(operands.front()).takeFirst(1)};
    if (cuts.results.empty() || cuts.results.front().isWhole())
      return {};
    const Cut cut = cuts.results.front();
    const RankedTensorType type = typeOfPart(op->getResult(0), cut);
    return llvm::TypeSwitch<Operation *, Values>(op)
        .Case([&](gpt::ReadOp read) -> Values {
          // The context is one document, so every document start is 0.
          return {read.getState() == states::prompt ? tokens : b.filled(type, 0)};
        })
        .Case([&](gpt::PositionsOp) -> Values { return {positions}; })
        .Case([&](gpt::IotaOp iota) -> Values {
          if (iota.getDimensionAttr().getInt() != cut.dimension)
            return {};
          SmallVector<int64_t> line(type.getRank(), 1);
          line[cut.dimension] = count;
          return {b.make<gpt::BroadcastOp>(type, b(positions).reshape(line))};
        })
        .Case([&](gpt::RotaryTableOp table) -> Values {
          if (table.getPositions())
            return {};
          const Type angles = type.clone({1, count, 1, type.getShape().back()});
          auto own = b.create<gpt::RotaryTableOp>(angles, angles, positions,
                                                  table.getFrequenciesAttr(), table.getScaleAttr());
          const Value cos = b(own.getCos()).reshape(type.getShape());
          return {cos, b(own.getSin()).reshape(type.getShape())};
        })
        .Case([&](gpt::AttentionOp attention) -> Values {
          return {attendToCache(attention, type, operands)};
        })
        .Case([&](gpt::Recurrent recurrent) -> Values {
          const Value taken = readNewTokens(op->getParentOfType<ModuleOp>());
          gpt::ExprBuilder own(builder, op->getLoc());
          return {recurrent.continueFromCache(own, operands, first, taken, nextCache())};
        })
        .Default(Values());
  }

  std::string nextCache() { return strFormat("{}cache.{}", states::prefix, caches++); }

  /// The input is declared at its first use, since it tells the generator that a state is carried.
  Value readNewTokens(ModuleOp module) {
    auto state = module.lookupSymbol<gpt::StateOp>(states::newTokens);
    return b.make<gpt::ReadOp>(
        state ? state : declareState(module, gpt::Kind::Input, states::newTokens, first.getType()));
  }

  Value attendToCache(gpt::AttentionOp attention, Type type, ValueRange operands) {
    const int64_t window = attention.getEffectiveWindow();
    const int64_t capacity =
        window ? std::min(sequence, CachedAttentionShape::ringCapacity(window, chunk)) : sequence;
    const std::string cache =
        capacity < sequence ? strFormat("{}{}", states::ringPrefix, caches++) : nextCache();
    return gpt::CachedAttentionOp::create(
        builder, attention.getLoc(), type, operands[0], operands[1], operands[2], first,
        attention.getSinks() ? operands.back() : Value(), cache, capacity, attention.getScale(),
        window ? attention.getWindowAttr() : nullptr, attention.getSoftcapAttr());
  }

  const int64_t sequence, chunk, count;
  gpt::OriginBuilder builder;
  gpt::ExprBuilder b;
  Value tokens, first, positions;
  DenseMap<std::tuple<Value, int64_t, Value>, Value> parts;
  int caches = 0;
};

struct BuildGeneration : impl::BuildGenerationBase<BuildGeneration> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto logits = module.lookupSymbol<func::FuncOp>(entries::logits);
    auto prompt = module.lookupSymbol<gpt::StateOp>(states::prompt);
    if (!logits || !prompt || chunk < 1) {
      module.emitError("expected the entry points and a positive chunk");
      return signalPassFailure();
    }
    const int64_t sequence = prompt.getTensorType().getShape().back();
    const PositionCuts cuts(logits.front(), sequence);
    if (Operation *obstacle = cuts.getObstacle()) {
      emitRemark(obstacle->getLoc())
          << noCacheNote << ", since " << gpt::originOf(obstacle).getName()
          << " needs other positions than it computes, so each token recomputes the whole window";
      return;
    }

    const auto build = [&](StringRef name, StringRef tokens, int64_t count, bool givesLogits) {
      func::FuncOp entry = addEntryPoint(module, name);
      ChunkBuilder chunks(entry, tokens, sequence, chunk, count);
      for (Operation &op : logits.front())
        if (givesLogits || !isa<gpt::WriteOp>(op))
          for (const OpCuts &each : cuts.of(&op))
            chunks.copy(&op, each);
      eraseDeadOps(entry.front());
    };
    build(entries::prefill, states::prefillTokens, std::min<int64_t>(chunk, sequence), false);
    build(entries::decode, states::decodeToken, 1, true);
    logits.erase();
    for (auto state : llvm::make_early_inc_range(module.getOps<gpt::StateOp>()))
      if (state.getSymName().starts_with(states::promptPrefix))
        state.erase();
  }
};

} // namespace
} // namespace gptc
