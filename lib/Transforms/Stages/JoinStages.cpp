// Sums what several stages have parts of, just before the update.
#include "gptc/Transforms/Passes.h"

#include "lib/Transforms/Utils/MetricStates.h"
#include "lib/Transforms/Utils/Rewrites.h"
#include "support/contract/Manifest.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_JOINSTAGES
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Every holder adds the same terms in the same order, so the copies of a parameter stay equal.
void sumOverHolders(gpt::ExprBuilder &b, gpt::StateOp gradient, ArrayRef<int32_t> holders,
                    int64_t own) {
  const gpt::Expr mine = b.make<gpt::ReadOp>(gradient);
  SmallVector<gpt::Expr> terms;
  for (const int32_t holder : holders) {
    gpt::Expr &term = terms.emplace_back(mine);
    if (holder == own)
      continue;
    term = b.collective(gpt::CollectiveKind::Swap, Axes::Pipeline, mine, gpt::shapeOf(mine));
    term.getDefiningOp<gpt::CollectiveOp>().setPeer(holder);
  }
  b.create<gpt::WriteOp>(gradient.getSymName(),
                         std::accumulate(terms.begin() + 1, terms.end(), terms.front()));
}

struct JoinStages : impl::JoinStagesBase<JoinStages> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    const SymbolTable symbols(module);
    auto last = symbols.lookup<func::FuncOp>(entries::last);
    auto stage = module->getAttrOfType<IntegerAttr>(gpt::stageAttrName);
    if (!last || !stage || last.getOps<gpt::UpdateOp>().empty())
      return;
    gpt::OriginBuilder builder(&getContext());
    builder.setInsertionPoint(&*llvm::find_if(last.front(), [](Operation &op) {
      return gpt::originOf(&op).getPhase() == gpt::Phase::Update;
    }));
    builder.setOrigin(gpt::Phase::Update, "join_stages");
    gpt::ExprBuilder b(builder, last.getLoc());

    llvm::SetVector<gpt::StateOp> sums;
    sums.insert(symbols.lookup<gpt::StateOp>(lossSumName));
    for (auto state : module.getOps<gpt::StateOp>()) {
      if (isMetricSum(state))
        sums.insert(symbols.lookup<gpt::StateOp>(*state.getWithin()));
      if (auto gradient = state.getStages() ? symbols.lookup<gpt::StateOp>(
                                                  state.getCompanionName(gpt::Kind::Gradient))
                                            : nullptr)
        sumOverHolders(b, gradient, *state.getStages(), stage.getInt());
    }
    moveStates(b, gpt::CollectiveKind::AllReduce, Axes::Pipeline, sums.getArrayRef(),
               sums.getArrayRef());
  }
};

} // namespace
} // namespace gptc
