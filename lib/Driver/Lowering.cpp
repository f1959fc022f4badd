#include "Lowering.h"

#include "Parallelism.h"
#include "gptc/Codegen/Codegen.h"
#include "gptc/Frontend/Frontend.h"
#include "support/CudaOverheads.h"
#include "support/Error.h"
#include "support/Format.h"

#include <set>

using namespace mlir;

namespace gptc {
namespace {

/// Refuses sizes at which byte counts would overflow, or the passes would take minutes.
void checkScale(const Workload &workload, int64_t tokens, int64_t chunk) {
  constexpr double mostBytes = 0x1p56, bytesPerParameter = 16;
  constexpr int64_t mostChunks = 16384;
  const double bytesPerToken = workload.parameterFlops; // Far more than any layer keeps.
  if (workload.parameters * bytesPerParameter > mostBytes ||
      (workload.attentionFlops + bytesPerToken) * static_cast<double>(tokens) > mostBytes * 0x1p16)
    throw InputError("the model or its micro-batch is too large for the memory of any machine; "
                     "check the sizes under 'model' and 'train'");
  if (chunk && ceilDiv(tokens, chunk) > mostChunks)
    throw InputError(concat("'memory.loss_chunk' is ", chunk, ", which cuts a micro-batch of ",
                            formatCount(tokens, "token"), " into more than ",
                            formatCount(mostChunks),
                            " chunks; raise it, or lower 'train.micro_batch'"));
}

void setDepth(ModuleOp module, int64_t depth) {
  module.walk([&](gpt::RepeatOp repeat) { repeat.setCount(depth); });
  for (auto state : module.getOps<gpt::StateOp>())
    if (state.getLayers())
      state.setLayers(depth);
}

} // namespace

std::unique_ptr<MLIRContext> makeContext() {
  DialectRegistry registry;
  registerDialects(registry);
  auto context = std::make_unique<MLIRContext>(registry, MLIRContext::Threading::DISABLED);
  context->printOpOnDiagnostic(false);
  return context;
}

Lowering::Lowering(MLIRContext &context, const Config &config, const Target &target)
    : config(config), target(target), forward(buildForwardGraph(context, config)),
      workload(measureWorkload(*forward)) {}

int64_t Lowering::layers() const {
  int64_t count = 0;
  forward.get().walk([&](gpt::RepeatOp repeat) { count = repeat.getCountAttr().getInt(); });
  return count;
}

int64_t Lowering::logitBytesPerToken(int tensor) const {
  return ceilDiv(config.integer("model.vocab_size"), tensor) * elementBytes(target.precision);
}

PipelineOptions Lowering::optionsFor(const Strategy &strategy) const {
  const Limits &limits = target.hardware.limits;
  const bool half = target.precision != ElementType::F32;
  return {
      .backend = target.backend(),
      .threads = target.threads,
      .microBatch = strategy.microBatch,
      .lossChunk = strategy.lossChunk,
      .precision = target.precision,
      .backward = config.flag("compiler.backward"),
      .cudnn = config.flag("cuda.cudnn") && (target.sm == 0 || target.sm >= cudnnOldestSm),
      .tf32 = config.flag("train.tf32"),
      .fuse = config.flag("compiler.fuse"),
      .rematerialize = config.flag("compiler.rematerialize"),
      .foldAccumulation = config.flag("compiler.fold_accumulation"),
      .inPlace = config.flag("compiler.in_place"),
      .reuseMemory = config.flag("compiler.reuse_memory"),
      .overlap = config.flag("compiler.overlap"),
      .mesh = target.withTensor(strategy.tensor).mesh,
      .zero = strategy.zero,
      .keepWhole = largestWholeParameter(config),
      .bucketBytes = config.integer("parallel.bucket_size"),
      .prefetch = config.integer("parallel.prefetch"),
      .recompute = {.bytes = strategy.recompute == Strategy::Recompute::Full
                                 ? -1
                                 : strategy.recomputeBytes,
                    .flopsPerByte = (half ? limits.half : limits.fp32) / limits.bandwidth,
                    .linkCost = limits.bandwidth / ringRate(target.hardware, strategy.tensor, 1)},
      .tileBytes = strategy.tileBytes,
      .offload = strategy.offload};
}

Lowered Lowering::lower(const Strategy &strategy, int64_t depth) const {
  checkScale(workload, strategy.microBatch * config.integer("train.seq_len"), strategy.lossChunk);
  MLIRContext *context = forward.get().getContext();
  llvm::SetVector<std::string, std::vector<std::string>, std::set<std::string>> remarks;
  std::string errors;
  const ScopedDiagnosticHandler handler(context, [&](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
      errors += "\n  " + diagnostic.str();
    else
      remarks.insert(diagnostic.str());
  });
  const PipelineOptions options = optionsFor(strategy);
  PassManager passes(context);
  buildPipeline(passes, options);
  passes.enableVerifier(!depth);

  Lowered lowered{strategy, forward.get().clone(), {}, {}};
  if (depth)
    setDepth(*lowered.program, depth);
  if (failed(passes.run(*lowered.program)))
    throw RunError("the compiler failed on a valid configuration, which is a bug in gptc:" +
                   errors);
  lowered.manifest = describeProgram(*lowered.program);
  lowered.manifest.choices = remarks.takeVector();
  if (target.backend() == Backend::Cuda) {
    lowered.manifest.hostMemory.inputsAndOutputs += cudaUploadBytes;
    if (options.mesh.devices() > 1)
      lowered.manifest.memory.inputsAndOutputs += cudaCommunicatorBytes;
  }
  lowered.estimate =
      estimateStep(*lowered.program, target.hardware,
                   config.integer("train.global_batch") / options.mesh.data / strategy.microBatch);
  return lowered;
}

} // namespace gptc
