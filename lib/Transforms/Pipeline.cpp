// The order of the passes, and the reasons for it.
#include "gptc/Transforms/Passes.h"

#include "mlir/Pass/PassRegistry.h"

#include <cmath>

using namespace mlir;

namespace gptc {
namespace {

#define GEN_PASS_REGISTRATION
#include "gptc/Transforms/Passes.h.inc"

/// NaN, which the passes refuse, unless the text is a number.
double numberIn(StringRef text) {
  double number = 0;
  return text.getAsDouble(number) ? NAN : number;
}

} // namespace

std::string PipelineOptions::toString() const {
  std::string braced;
  llvm::raw_string_ostream out(braced);
  print(out);
  return StringRef(braced).drop_front().drop_back().str();
}

void buildParameterPasses(OpPassManager &passes, const PipelineOptions &options, bool checkNames) {
  // Names may pick out single layers, so the graph is unrolled first.
  passes.addPass(createUnroll());
  if (!options.freeze.empty())
    passes.addPass(createFreeze({llvm::to_vector(options.freeze), checkNames}));
  if (options.loraRank)
    passes.addPass(
        createAddAdapters({options.loraRank, numberIn(options.loraScale),
                           numberIn(options.loraDropout), llvm::to_vector(options.loraTargets),
                           llvm::to_vector(options.modulesToSave), checkNames}));
  if (options.nf4)
    passes.addPass(createChooseQuantized({options.doubleQuantize, options.backward,
                                          llvm::to_vector(options.quantizeSkip), checkNames}));
  if (options.backward && !options.groups.empty())
    passes.addPass(createGroupParameters({llvm::to_vector(options.groups), checkNames}));
  if (options.backward && options.muon)
    passes.addPass(createChooseMatrices());
}

static Mesh meshOf(const PipelineOptions &options) {
  return {options.data, options.tensor, options.context, options.expert, options.stages};
}

static bool usesStreams(const PipelineOptions &options) {
  return meshOf(options).devices() > 1 || options.offloadOptimizer || options.offloadParameters ||
         options.offloadActivations;
}

/// The passes that see the whole model.
static void buildModelPasses(OpPassManager &passes, const PipelineOptions &options) {
  const bool cuda = options.cuda;
  const Mesh mesh = meshOf(options);

  // Padding and unrolling work on the one forward graph, before it is copied into entry points.
  // The multiple is a cache line of floats on the CPU, and a tensor-core tile under CUDA, for
  // each tensor rank.
  passes.addPass(createPadVocabulary({int64_t{cuda ? 64 : 16} * mesh.tensor}));
  passes.addPass(createNameProducts());
  buildParameterPasses(passes, options, /*checkNames=*/false);
  passes.addPass(createBuildEntryPoints(
      {options.microBatch, options.backward, options.backward || !options.generate}));
  // Turn slices into splits, so that later passes need to handle only `gpt.split`.
  passes.addPass(createDecompose({/*onlyViews=*/true}));
  // The generating entry points are built while positions are still visible in the model's ops, and
  // later passes treat them like any other. A chunk is long enough for a GEMM to be bound by
  // arithmetic, and no longer, since a short prompt pays for a whole chunk.
  if (options.generate)
    passes.addPass(createBuildGeneration({cuda ? 256 : 64}));

  // The loss is matched once the logits are no longer a result, and before autodiff, which would
  // give them a second use and a gradient of the same size.
  if (options.lossChunk)
    passes.addPass(createMatchLoss());

  // Precision comes before autodiff, so that gradients take their values' types. Rematerializing
  // needs the backward pass's uses, and the model ops not yet decomposed. Tiling, like tensor
  // parallelism, needs column-parallel weight gradients to stay in place rather than be delayed.
  if (options.precision != ElementType::F32)
    passes.addPass(createLowerPrecision({options.precision == ElementType::F16}));
  passes.addPass(createAutodiff());
  if (options.rematerialize)
    passes.addPass(createRematerialize({mesh.tensor > 1 || options.tileBytes}));

  // After autodiff, collectives need no gradient rules; and before the update, the optimizer's
  // slots take their parameters' local shapes.
  // The tensor ranks flatten the tokens that a context rank has, so those come first.
  if (mesh.context > 1)
    passes.addPass(createContextParallel({mesh.context}));
  if (mesh.tensor > 1)
    passes.addPass(createTensorParallel({mesh.tensor}));
  // Each pass divides the heads that the one before has left, and a tile exchanges only its own.
  if (options.tileBytes)
    passes.addPass(createTileHeads({options.tileBytes}));
  if (mesh.context > 1)
    passes.addPass(createExchangeHeads());
  if (options.generate)
    passes.addPass(createDeclareCaches());
}

/// The passes that take one stage, or a model without stages, to scheduled launches.
static void buildStagePasses(OpPassManager &passes, const PipelineOptions &options) {
  const bool cuda = options.cuda;
  const bool epilogues = (!cuda || options.sm >= 80) && options.fuse && options.epilogues;
  const bool cutlass = options.cutlass && options.sm == 90;
  const Mesh mesh = meshOf(options);
  const Offloads offload{options.offloadOptimizer, options.offloadParameters,
                         options.offloadActivations};
  const bool replicated = mesh.size(Axes::Replicas) > 1;

  // Each rank's turn at the experts is an ordinary part of its layer for the passes below.
  if (mesh.expert > 1)
    passes.addPass(createExpertParallel({mesh.expert}));

  // Both passes count one rank's bytes. Tiling comes first because it recomputes some work itself,
  // which changes what remains to be saved.
  if (options.tileBytes)
    passes.addPass(createTileTokens({options.tileBytes}));
  if (options.recompute)
    passes.addPass(createRecompute({options.recompute, options.flopsPerByte, options.linkCost}));
  if (options.recomputeLayers)
    passes.addPass(createRecomputeLayers({options.recomputeLayers}));

  // What the weights' gradients need has been recomputed by now, so it is only kept until then.
  if (mesh.pipeline > 1 && options.deferWeightGradients)
    passes.addPass(createDeferWeightGradients());

  // Every product that reads a weight exists by now. ZeRO and offloading then move packed rows.
  if (options.nf4)
    passes.addPass(createPackWeights({options.tileBytes}));

  // The update stays one op, and the loss loop-free, for as long as a pass might shard them. `init`
  // is built when all state has been declared.
  if (options.backward)
    passes.addPass(createAddUpdate());
  if (replicated)
    passes.addPass(createShardState({mesh.data, options.zero, options.keepWhole}));
  if (replicated && options.zero == 3 && options.tileBytes)
    passes.addPass(createTileWeights({options.tileBytes}));
  // From ZeRO stage 2 on, gradients are offloaded along with the optimizer.
  if (offload.optimizer || offload.parameters)
    passes.addPass(createPlaceState({offload.optimizer, offload.optimizer && options.zero >= 2,
                                     offload.parameters, options.keepWhole}));
  if (mesh.devices() > 1)
    passes.addPass(createReduceGradients({options.bucketBytes}));
  if (mesh.pipeline > 1)
    passes.addPass(createJoinStages());
  passes.addPass(createExpandOptimizer({options.decayVectors}));
  passes.addPass(createBuildInit());
  if (replicated)
    passes.addPass(createGatherParameters({options.prefetch, options.bucketBytes}));
  // Under CUDA, only 16-bit GEMMs take epilogues.
  const bool unnormalized = epilogues && (!cuda || options.precision != ElementType::F32);
  if (options.lossChunk)
    passes.addPass(createExpandLoss({options.lossChunk, unnormalized}));

  // No CSE may run from here on: it would replace the cheap work that backward kernels redo with
  // the forward pass's values, and keep those alive.
  passes.addPass(createDecompose());
  if (options.foldAccumulation)
    passes.addPass(createFoldAdditions());
  // Every GEMM and all-gather exists by now, and the magnitudes can still fuse with their tensors.
  if (options.fp8)
    passes.addPass(createLowerToFp8());
  passes.addPass(createFuse({options.fuse, options.foldAccumulation}));
  passes.addPass(createOutline());

  // In-place reuse depends on the sweeps, and packing depends on both that reuse and the
  // workspaces.
  passes.addPass(createStageKernels());
  if (offload.any())
    passes.addPass(createSplitUpdate({options.bucketBytes}));
  passes.addPass(createConfigureKernels({cuda, options.cudnn, cutlass, options.deterministic,
                                         options.sm, options.tf32, options.threads}));
  passes.addPass(createOptimizeLongRows({options.sm}));
  if (options.inPlace)
    passes.addPass(createReuseInPlace());
  // A GEMM and its epilogue may still run apart, so both are configured and placed by now.
  if (epilogues)
    passes.addPass(createFuseEpilogues({cuda, cutlass, options.threads}));

  // Offloading needs each launch's final operands. A started launch's buffers live until it is
  // done, so packing comes after scheduling.
  if (offload.any())
    passes.addPass(createOffload({offload.activations}));
  if (usesStreams(options))
    passes.addPass(createScheduleStreams({options.overlap}));
}

void buildPipeline(OpPassManager &passes, const PipelineOptions &options) {
  const bool staged = options.stages > 1;
  const auto eachStage = [&]() -> OpPassManager & {
    return staged ? passes.nest<ModuleOp>() : passes;
  };
  buildModelPasses(passes, options);
  if (staged)
    passes.addPass(createSplitStages({options.stages, options.interleave}));
  buildStagePasses(eachStage(), options);
  // The schedule goes by the launches' work, and says how many slots are to be packed.
  if (staged)
    passes.addPass(createSchedulePipeline({options.microBatches, options.flopsPerByte}));
  OpPassManager &packing = eachStage();
  packing.addPass(createPackMemory({options.reuseMemory}));
  packing.addPass(createVerifyMemory());
  if (usesStreams(options))
    packing.addPass(createVerifyStreams());
  if (staged) {
    passes.addPass(createVerifyPipeline());
    passes.addPass(createShareKernels());
  }
}

void registerPasses() {
  registerGptcPasses();
  const PassPipelineRegistration<PipelineOptions> pipeline(
      "gpt-pipeline", "Takes a forward graph to a packed program", buildPipeline);
}

void registerDialects(DialectRegistry &registry) {
  registry.insert<gpt::GptDialect, exec::ExecDialect, func::FuncDialect, arith::ArithDialect,
                  math::MathDialect>();
}

} // namespace gptc
