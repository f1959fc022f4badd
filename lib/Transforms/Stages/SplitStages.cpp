// Turns a program into a module for each stage of a pipeline. Later passes compile each stage as
// they would a whole model, so a chunk's activations get the same recomputation and offloading.
#include "gptc/Transforms/Passes.h"

#include "Balance.h"
#include "Segments.h"
#include "support/base/Format.h"
#include "support/contract/Manifest.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_SPLITSTAGES
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// The forward FLOPs of each layer, and then of all that follows them.
SmallVector<double> costsOfLayers(func::FuncOp entry) {
  SmallVector<double> costs;
  double rest = 0;
  for (Operation &op : entry.getOps()) {
    const int64_t layer = gpt::originOf(&op).getLayer();
    costs.resize(std::max(std::ssize(costs), layer + 1));
    if (!isBackward(&op))
      (layer < 0 ? rest : costs[layer]) += productFlopsOf(&op);
  }
  costs.push_back(rest);
  return costs;
}

struct SplitStages : impl::SplitStagesBase<SplitStages> {
  using Base::Base;

  /// The chunk of each layer, and then that of the head.
  FailureOr<SmallVector<int64_t>> chooseChunks(func::FuncOp eval) const {
    const SmallVector<double> costs = costsOfLayers(eval);
    const int chunks = stages * interleave;
    if (std::ssize(costs) < chunks)
      return eval.emitError() << "a pipeline of " << chunks << " chunks needs at least "
                              << chunks - 1 << " layers in a gpt.repeat, but there are "
                              << costs.size() - 1;
    SmallVector<int64_t> chunkOfLayer;
    SmallVector<int64_t> layers(stages);
    for (auto [chunk, count] : llvm::enumerate(balanceChunks(costs, stages, chunks))) {
      chunkOfLayer.append(count, static_cast<int64_t>(chunk));
      layers[chunk % stages] += count;
    }
    --layers.back();
    eval.emitRemark(strFormat(
        "pipeline of {} stages{}, with {} layers; the last also has the head", stages.getValue(),
        interleave > 1 ? strFormat(" of {} chunks", interleave.getValue()) : "",
        llvm::join(llvm::map_range(layers, [](int64_t count) { return std::to_string(count); }),
                   ", ")));
    return chunkOfLayer;
  }

  /// Gives each stage the parameters that it uses, and every other state.
  LogicalResult declareStates(ModuleOp whole, ArrayRef<ModuleOp> modules) const {
    const SymbolTable symbols(whole);
    DenseMap<gpt::StateOp, llvm::SmallSetVector<int64_t, 2>> chunksOf;
    for (ModuleOp module : modules) {
      int64_t chunk = 0;
      module.walk([&](Operation *op) {
        if (auto boundary = dyn_cast<gpt::BoundaryOp>(op))
          chunk = static_cast<int64_t>(boundary.getChunk());
        llvm::TypeSwitch<Operation *>(op).Case<gpt::ReadOp, gpt::AccumulateOp>([&](auto access) {
          chunksOf[parameterOf(symbols.lookup<gpt::StateOp>(access.getState()), symbols)].insert(
              chunk);
        });
      });
    }
    for (auto [state, site] : findInitialSites(whole))
      state.setSite(site);
    for (auto state : whole.getOps<gpt::StateOp>()) {
      gpt::StateOp parameter = parameterOf(state, symbols);
      SmallVector<int32_t> holders;
      for (const int64_t chunk : chunksOf[parameter])
        holders.push_back(static_cast<int32_t>(chunk % stages));
      llvm::sort(holders);
      const bool twice = llvm::adjacent_find(holders) != holders.end();
      holders.erase(llvm::unique(holders), holders.end());
      if (parameter.getKind() != gpt::Kind::Parameter)
        holders = llvm::to_vector(llvm::seq<int32_t>(stages));
      else if (twice && parameter.isTrained())
        return parameter.emitError(
            "is used by several chunks of one stage; set 'parallel.interleave' to 1");
      else if (holders.empty())
        holders = {0};
      else if (holders.size() > 1 && state == parameter)
        state.setStages(ArrayRef(holders));
      for (const int32_t stage : holders)
        OpBuilder(*ModuleOp(modules[stage]).getOps<func::FuncOp>().begin()).clone(*state);
    }
    return success();
  }

  void runOnOperation() override {
    ModuleOp whole = getOperation();
    Mesh mesh = gpt::meshOf(whole);
    auto eval = whole.lookupSymbol<func::FuncOp>(entries::eval);
    if (stages < 2 || interleave < 1 || mesh.pipeline > 1 || !eval) {
      whole.emitError("expected at least two stages, the entry points, and no pipeline yet");
      return signalPassFailure();
    }
    const FailureOr<SmallVector<int64_t>> chunkOfLayer = chooseChunks(eval);
    if (failed(chunkOfLayer))
      return signalPassFailure();
    mesh.pipeline = stages;
    gpt::setMesh(whole, mesh);

    SmallVector<OwningOpRef<ModuleOp>> owners;
    SmallVector<ModuleOp> modules;
    for (int stage = 0; stage < stages; ++stage) {
      ModuleOp module =
          modules.emplace_back(*owners.emplace_back(ModuleOp::create(whole.getLoc())));
      module->setDiscardableAttrs(whole->getDiscardableAttrDictionary());
      module->setAttr(gpt::stageAttrName, Builder(whole).getI64IntegerAttr(stage));
      for (auto optimizer : whole.getOps<gpt::OptimizerOp>())
        module.push_back(optimizer.clone());
    }
    for (auto entry : whole.getOps<func::FuncOp>()) {
      const StringRef name = entry.getSymName();
      // Generation has one token at a time, which a pipeline cannot speed up.
      if (name == entries::logits)
        continue;
      if ((name != entries::micro && name != entries::eval) ||
          entry.front().without_terminator().empty()) {
        for (ModuleOp module : modules)
          module.push_back(entry.clone());
        continue;
      }
      const Segments segments(entry, *chunkOfLayer);
      for (auto [stage, module] : llvm::enumerate(modules))
        segments.buildStage(static_cast<int>(stage), stages, addEntryPoint(module, name).front());
    }
    if (failed(declareStates(whole, modules)))
      return signalPassFailure();
    whole.getBody()->clear();
    for (OwningOpRef<ModuleOp> &module : owners)
      whole.push_back(module.release());
  }
};

} // namespace
} // namespace gptc
