// The order of the passes, and the reasons for it.
#include "gptc/Transforms/Passes.h"

#include "mlir/Pass/PassRegistry.h"

using namespace mlir;

namespace gptc {
namespace {

#define GEN_PASS_REGISTRATION
#include "gptc/Transforms/Passes.h.inc"

struct CommandLineOptions : PassPipelineOptions<CommandLineOptions> {
  Option<bool> cuda{*this, "cuda", llvm::cl::desc("Compile for CUDA instead of the CPU")};
  Option<int> threads{*this, "threads", llvm::cl::desc("CPU threads"), llvm::cl::init(1)};
  Option<int64_t> microBatch{*this, "micro-batch", llvm::cl::desc("Sequences in a call"),
                             llvm::cl::init(1)};
  Option<int64_t> lossChunk{*this, "loss-chunk", llvm::cl::desc("Tokens in a chunk; 0 is off"),
                            llvm::cl::init(PipelineOptions().lossChunk)};
  Option<ElementType> precision{*this, "precision", llvm::cl::desc("The activations' type"),
                                llvm::cl::init(ElementType::F32),
                                llvm::cl::values(clEnumValN(ElementType::F32, "fp32", ""),
                                                 clEnumValN(ElementType::BF16, "bf16", ""),
                                                 clEnumValN(ElementType::F16, "fp16", ""))};
  Option<bool> fuse{*this, "fuse", llvm::cl::desc("Fuse primitives"), llvm::cl::init(true)};
  Option<int> data{*this, "data", llvm::cl::desc("Data-parallel ranks"), llvm::cl::init(1)};
  Option<int> tensor{*this, "tensor", llvm::cl::desc("Tensor-parallel ranks"), llvm::cl::init(1)};
  Option<int> zero{*this, "zero", llvm::cl::desc("The ZeRO stage"), llvm::cl::init(0)};
  Option<int64_t> keepWhole{*this, "keep-whole", llvm::cl::desc("Elements that ZeRO leaves whole")};
  Option<int64_t> bucketBytes{*this, "bucket-bytes", llvm::cl::desc("That start a collective"),
                              llvm::cl::init(PipelineOptions().bucketBytes)};
  Option<int64_t> recompute{*this, "recompute", llvm::cl::desc("Bytes to free; -1 frees all")};
  Option<int64_t> tileBytes{*this, "tile-bytes", llvm::cl::desc("Of a tile; 0 is off")};
  Option<bool> optimizer{*this, "offload-optimizer", llvm::cl::desc("Offload the optimizer")};
  Option<bool> parameters{*this, "offload-parameters", llvm::cl::desc("Offload the weights")};
  Option<bool> activations{*this, "offload-activations", llvm::cl::desc("Offload activations")};
};

} // namespace

void buildPipeline(OpPassManager &passes, const PipelineOptions &options) {
  const bool cuda = options.backend == Backend::Cuda;
  const Mesh mesh = options.mesh;
  const Offloads offload = options.offload;

  // Padding and unrolling work on the one forward graph, before it is copied into entry points.
  // The multiple is a cache line of floats on the CPU, and a tensor-core tile under CUDA, for
  // each tensor rank.
  passes.addPass(createPadVocabulary({int64_t{cuda ? 64 : 16} * mesh.tensor}));
  passes.addPass(createNameProducts());
  passes.addPass(createUnroll());
  if (!options.freeze.empty())
    passes.addPass(createFreeze({options.freeze}));
  passes.addPass(createBuildEntryPoints({options.microBatch, options.backward}));
  // Later passes then know a piece of a tensor in only one form.
  passes.addPass(createDecompose({/*onlyViews=*/true}));

  // The loss is matched once the logits are no longer a result, and before autodiff, which would
  // give them a second use and a gradient of the same size.
  if (options.lossChunk)
    passes.addPass(createMatchLoss());

  // Precision comes before autodiff, so that gradients take their values' types. Rematerializing
  // needs the backward pass's uses, and the model ops still whole. A tile needs its weights'
  // gradients beside it, as a tensor rank does.
  if (options.precision != ElementType::F32)
    passes.addPass(createLowerPrecision({options.precision == ElementType::F16}));
  passes.addPass(createAutodiff());
  if (options.rematerialize)
    passes.addPass(createRematerialize({mesh.tensor > 1 || options.tileBytes}));

  // After autodiff, collectives need no gradient rules; and before the update, the moments take
  // their parameters' local shapes.
  if (mesh.tensor > 1)
    passes.addPass(createTensorParallel({mesh.tensor}));

  // Both weigh one rank's bytes. Tiling redoes work of its own, which changes what is left to keep.
  if (options.tileBytes)
    passes.addPass(createTileTokens({options.tileBytes}));
  if (options.recompute.bytes)
    passes.addPass(createRecompute(options.recompute));

  // The update stays one op, and the loss loop-free, for as long as a pass might shard them. `init`
  // is built when all state has been declared.
  if (options.backward)
    passes.addPass(createAddUpdate());
  if (mesh.data > 1)
    passes.addPass(createShardState({mesh.data, options.zero, options.keepWhole}));
  if (mesh.data > 1 && options.zero == 3 && options.tileBytes)
    passes.addPass(createTileWeights({options.tileBytes}));
  // From stage 2 a gradient is kept only where the optimizer is.
  if (offload.optimizer || offload.parameters)
    passes.addPass(createPlaceState({offload.optimizer, offload.optimizer && options.zero >= 2,
                                     offload.parameters, options.keepWhole}));
  if (mesh.devices() > 1)
    passes.addPass(createReduceGradients({options.bucketBytes}));
  passes.addPass(createExpandOptimizer({options.decayVectors}));
  passes.addPass(createBuildInit());
  if (mesh.data > 1)
    passes.addPass(createGatherParameters({options.prefetch, options.bucketBytes}));
  if (options.lossChunk)
    passes.addPass(createExpandLoss({options.lossChunk}));

  // No CSE may run from here on: it would replace the cheap work that backward kernels redo with
  // the forward pass's values, and keep those alive.
  passes.addPass(createDecompose());
  if (options.foldAccumulation)
    passes.addPass(createFoldAdditions());
  passes.addPass(createFuse({options.fuse, options.foldAccumulation}));
  passes.addPass(createOutline());

  // Whether an input can be overwritten depends on the sweeps, and the arena on both that and the
  // workspaces.
  passes.addPass(createStageKernels());
  if (offload.any())
    passes.addPass(createSplitUpdate({options.bucketBytes}));
  passes.addPass(createConfigureKernels(
      {cuda, options.cudnn, options.deterministic, options.sm, options.tf32, options.threads}));
  if (cuda)
    passes.addPass(createOptimizeLongRows({options.sm}));
  if (options.inPlace)
    passes.addPass(createReuseInPlace());

  // Offloading needs each launch's final operands. A started launch's buffers live until it is
  // done, so packing comes after scheduling.
  if (offload.any())
    passes.addPass(createOffload({offload.activations}));
  const bool streams = mesh.devices() > 1 || offload.any();
  if (streams)
    passes.addPass(createScheduleStreams({options.overlap}));
  passes.addPass(createPackMemory({options.reuseMemory}));
  passes.addPass(createVerifyMemory());
  if (streams)
    passes.addPass(createVerifyStreams());
}

void registerPasses() {
  registerGptcPasses();
  const PassPipelineRegistration<CommandLineOptions> pipeline(
      "gpt-pipeline", "Takes a forward graph to a packed program",
      [](OpPassManager &passes, const CommandLineOptions &given) {
        buildPipeline(passes, {.backend = given.cuda ? Backend::Cuda : Backend::Cpu,
                               .threads = given.threads,
                               .microBatch = given.microBatch,
                               .lossChunk = given.lossChunk,
                               .precision = given.precision,
                               .fuse = given.fuse,
                               .mesh = {given.data, given.tensor},
                               .zero = given.zero,
                               .keepWhole = given.keepWhole,
                               .bucketBytes = given.bucketBytes,
                               .recompute = {.bytes = given.recompute},
                               .tileBytes = given.tileBytes,
                               .offload = {given.optimizer, given.parameters, given.activations}});
      });
}

void registerDialects(DialectRegistry &registry) {
  registry.insert<gpt::GptDialect, exec::ExecDialect, func::FuncDialect, arith::ArithDialect,
                  math::MathDialect>();
}

} // namespace gptc
