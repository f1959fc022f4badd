// gptc's passes and the pipeline that orders them.
#pragma once

#include "gptc/Dialect/Exec/Ops.h"
#include "gptc/Dialect/Gpt/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "support/contract/Target.h"

namespace gptc {

#define GEN_PASS_DECL
#include "gptc/Transforms/Passes.h.inc"

/// What lives in pinned host memory.
struct Offloads {
  bool optimizer = false, parameters = false, activations = false;

  bool any() const { return optimizer || parameters || activations; }
  auto operator<=>(const Offloads &) const = default;
};

/// Everything that a compilation depends on besides its graph. These are also the options of
/// `gptc-opt --gpt-pipeline`, which can therefore repeat any compilation.
struct PipelineOptions : mlir::PassPipelineOptions<PipelineOptions> {
  using Help = llvm::cl::desc;

  Option<bool> cuda{*this, "cuda", Help("Compile for CUDA instead of the CPU")};
  Option<int> threads{*this, "threads", Help("The most threads on the CPU"), llvm::cl::init(1)};
  Option<int> sm{*this, "sm", Help("The GPU's compute capability"), llvm::cl::init(90)};
  Option<bool> cudnn{*this, "cudnn", Help("Leave room for cuDNN's attention")};
  Option<bool> cutlass{*this, "cutlass", Help("Offer CUTLASS's GEMMs")};
  Option<bool> deterministic{*this, "deterministic", Help("Allow only sums in a fixed order"),
                             llvm::cl::init(true)};
  Option<bool> tf32{*this, "tf32", Help("Let f32 GEMMs use tensor cores")};

  Option<int64_t> microBatch{*this, "micro-batch", Help("The sequences that one call takes"),
                             llvm::cl::init(1)};
  Option<int64_t> lossChunk{*this, "loss-chunk",
                            Help("The tokens whose logits exist at a time; 0 keeps them whole"),
                            llvm::cl::init(1024)};
  Option<bool> backward{*this, "backward", Help("Make a program that can train"),
                        llvm::cl::init(true)};
  Option<bool> generate{*this, "generate", Help("Generate with a key-value cache")};
  Option<bool> muon{*this, "muon", Help("Update the linear layers' matrices with Muon")};
  ListOption<std::string> groups{*this, "groups", Help("GROUP:GLOB for 'optimizer.groups'")};
  Option<bool> decayVectors{*this, "decay-vectors", Help("Decay gains and biases too")};
  Option<ElementType> precision{*this, "precision", Help("The activations' type"),
                                llvm::cl::init(ElementType::F32),
                                llvm::cl::values(clEnumValN(ElementType::F32, "fp32", ""),
                                                 clEnumValN(ElementType::BF16, "bf16", ""),
                                                 clEnumValN(ElementType::F16, "fp16", ""))};
  Option<bool> fp8{*this, "fp8", Help("With bf16, multiply the projections' matrices in FP8")};
  ListOption<std::string> freeze{*this, "freeze", Help("Globs of the parameters to freeze")};
  Option<int64_t> loraRank{*this, "lora-rank", Help("The rank of LoRA's adapters; 0 is off")};
  // These two are text, because a number would be printed with too few digits.
  Option<std::string> loraScale{*this, "lora-scale", Help("The factor on the adapters' products"),
                                llvm::cl::init("1")};
  Option<std::string> loraDropout{*this, "lora-dropout",
                                  Help("The dropout on the adapters' inputs"), llvm::cl::init("0")};
  ListOption<std::string> loraTargets{*this, "lora-targets", Help("The modules that get adapters")};
  ListOption<std::string> modulesToSave{*this, "modules-to-save",
                                        Help("The modules that are trained beside the adapters")};
  Option<bool> nf4{*this, "nf4", Help("Store the frozen linear layers in NF4")};
  Option<bool> doubleQuantize{*this, "double-quantize", Help("Quantize NF4's scales too")};
  ListOption<std::string> quantizeSkip{*this, "quantize-skip",
                                       Help("The modules that are not stored in NF4")};

  Option<int> data{*this, "data", Help("The number of data-parallel ranks, per expert rank"),
                   llvm::cl::init(1)};
  Option<int> tensor{*this, "tensor", Help("The number of tensor-parallel ranks"),
                     llvm::cl::init(1)};
  Option<int> context{*this, "context", Help("The number of context-parallel ranks"),
                      llvm::cl::init(1)};
  Option<int> expert{*this, "expert", Help("The number of expert-parallel ranks"),
                     llvm::cl::init(1)};
  Option<int> stages{*this, "stages", Help("The number of the pipeline's stages"),
                     llvm::cl::init(1)};
  Option<int> interleave{*this, "interleave", Help("The chunks of each stage"), llvm::cl::init(1)};
  Option<bool> deferWeightGradients{*this, "defer-weight-gradients",
                                    Help("Let a stage put its weights' gradients off")};
  Option<int> microBatches{*this, "micro-batches",
                           Help("The micro-batches that a pipeline takes in a step"),
                           llvm::cl::init(1)};
  Option<int> zero{*this, "zero", Help("The ZeRO stage")};
  Option<int64_t> keepWhole{*this, "keep-whole",
                            Help("Do not shard parameters of at most this many elements")};
  Option<int64_t> bucketBytes{*this, "bucket-bytes",
                              Help("Start a collective once a bucket has this many bytes"),
                              llvm::cl::init(int64_t{32} << 20)};
  Option<int64_t> prefetch{*this, "prefetch", Help("The layers that ZeRO stage 3 gathers ahead"),
                           llvm::cl::init(1)};

  Option<int64_t> recompute{
      *this, "recompute",
      Help("Recompute activations until this many bytes are free; -1 frees all")};
  Option<int64_t> recomputeLayers{*this, "recompute-layers",
                                  Help("Recompute the inputs of this many layers too")};
  Option<double> flopsPerByte{*this, "flops-per-byte",
                              Help("The FLOPs that take as long as moving one byte of memory"),
                              llvm::cl::init(RecomputeOptions().flopsPerByte)};
  Option<double> linkCost{*this, "link-cost",
                          Help("The bytes of memory that take as long to move as sending one"),
                          llvm::cl::init(RecomputeOptions().linkCost)};
  Option<int64_t> tileBytes{*this, "tile-bytes",
                            Help("Tile tensors of more than this many bytes; 0 is off")};
  Option<bool> offloadOptimizer{*this, "offload-optimizer",
                                Help("Keep the optimizer's state on the host")};
  Option<bool> offloadParameters{*this, "offload-parameters", Help("Keep the weights on the host")};
  Option<bool> offloadActivations{*this, "offload-activations",
                                  Help("Keep saved activations on the host")};

  Option<bool> fuse{*this, "fuse", Help("Let neighbouring primitives share a kernel"),
                    llvm::cl::init(true)};
  Option<bool> epilogues{*this, "epilogues", Help("Let a GEMM run the kernel that follows it"),
                         llvm::cl::init(true)};
  Option<bool> rematerialize{*this, "rematerialize",
                             Help("Redo cheap forward ops in the backward pass"),
                             llvm::cl::init(true)};
  Option<bool> foldAccumulation{*this, "fold-accumulation",
                                Help("Let kernels add their results to gradients and residuals"),
                                llvm::cl::init(true)};
  Option<bool> inPlace{*this, "in-place", Help("Let a result overwrite an operand that dies"),
                       llvm::cl::init(true)};
  Option<bool> reuseMemory{*this, "reuse-memory", Help("Let buffers share bytes over time"),
                           llvm::cl::init(true)};
  Option<bool> overlap{*this, "overlap", Help("Run kernels while collectives are under way"),
                       llvm::cl::init(true)};

  /// The options in the syntax of `--gpt-pipeline`.
  std::string toString() const;
};

/// The most layers, of `depth`, whose inputs `gpt-recompute-layers` can free.
int64_t mostRecomputedLayers(int64_t depth);

/// Adds the passes that unroll a forward graph, and settle which parameters it has, which of them
/// are trained and how the others are stored. With `checkNames`, a name that matches nothing is an
/// error. The pipeline lets it pass, since the planner compiles graphs with fewer layers.
void buildParameterPasses(mlir::OpPassManager &passes, const PipelineOptions &options,
                          bool checkNames);

/// Adds the passes that take a forward graph to a packed program.
void buildPipeline(mlir::OpPassManager &passes, const PipelineOptions &options);

/// Registers every pass, and the pipeline as `gpt-pipeline`, for the command line.
void registerPasses();

/// Registers the dialects that gptc uses, and no others.
void registerDialects(mlir::DialectRegistry &registry);

} // namespace gptc
