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
};

} // namespace

void buildPipeline(OpPassManager &passes, const PipelineOptions &options) {
  const bool cuda = options.backend == Backend::Cuda;

  // Padding and unrolling work on the one forward graph, before it is copied into entry points.
  // The multiple is a cache line of floats on the CPU, and a tensor-core tile under CUDA.
  passes.addPass(createPadVocabulary({cuda ? 64 : 16}));
  passes.addPass(createUnroll());
  passes.addPass(createBuildEntryPoints({options.microBatch}));

  // The loss is matched once the logits are no longer a result, and before autodiff, which would
  // give them a second use and a gradient of the same size.
  if (options.lossChunk)
    passes.addPass(createMatchLoss());

  // Precision comes before autodiff, so that gradients take their values' types. Rematerializing
  // needs the backward pass's uses, and the model ops still whole.
  if (options.precision != ElementType::F32)
    passes.addPass(createLowerPrecision({options.precision == ElementType::F16}));
  passes.addPass(createAutodiff());
  if (options.rematerialize)
    passes.addPass(createRematerialize());

  // The update stays one op, and the loss loop-free, for as long as a pass might shard them. `init`
  // is built when all state has been declared.
  passes.addPass(createAddUpdate());
  passes.addPass(createExpandOptimizer());
  passes.addPass(createBuildInit());
  if (options.lossChunk)
    passes.addPass(createExpandLoss({options.lossChunk}));

  // No CSE may run from here on: it would replace the cheap work that backward kernels redo with
  // the forward pass's values, and keep those alive.
  passes.addPass(createDecompose());
  passes.addPass(createFuse({options.fuse, options.foldAccumulation}));
  passes.addPass(createOutline());

  // Whether an input can be overwritten depends on the sweeps, and the arena on both that and the
  // workspaces.
  passes.addPass(createStageKernels());
  passes.addPass(createConfigureKernels({cuda, options.cudnn, options.tf32, options.threads}));
  if (options.inPlace)
    passes.addPass(createReuseInPlace());
  passes.addPass(createPackMemory({options.reuseMemory}));
  passes.addPass(createVerifyMemory());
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
                               .fuse = given.fuse});
      });
}

void registerDialects(DialectRegistry &registry) {
  registry.insert<gpt::GptDialect, exec::ExecDialect, func::FuncDialect, arith::ArithDialect,
                  math::MathDialect>();
}

} // namespace gptc
