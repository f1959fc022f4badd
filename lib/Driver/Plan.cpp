// `auto` follows simple rules here: the micro-batch is the largest that keeps the hardware busy and
// fits, and the loss chunk is as large as a fixed share of memory allows.
#include "gptc/Driver/Plan.h"

#include "Parallelism.h"
#include "Workload.h"
#include "gptc/Codegen/Codegen.h"
#include "gptc/Frontend/Frontend.h"
#include "gptc/Transforms/Passes.h"
#include "support/Error.h"
#include "support/Format.h"

#include <bit>
#include <cmath>
#include <set>

using namespace mlir;

namespace gptc {
namespace {

constexpr int64_t mebibyte = int64_t{1} << 20;
/// A parameter, its gradient and its two moments; and its 16-bit copy, if it has one.
constexpr int64_t bytesPerParameter = 16, bytesPerCopy = 2;
constexpr int lastZeroStage = 3;

struct Rules {
  int64_t tokens;     ///< In a micro-batch. More would not make the GEMMs faster.
  int64_t chunkBytes; ///< Of logits. A chunk reads and writes all of dW, so small ones are slow.
};
constexpr Rules cpuRules{4096, 128 * mebibyte};
constexpr Rules cudaRules{65536, 2048 * mebibyte};

std::unique_ptr<MLIRContext> makeContext() {
  DialectRegistry registry;
  registerDialects(registry);
  auto context = std::make_unique<MLIRContext>(registry, MLIRContext::Threading::DISABLED);
  context->printOpOnDiagnostic(false);
  return context;
}

int64_t largestDivisor(int64_t number, int64_t limit) {
  int64_t divisor = std::clamp<int64_t>(limit, 1, number);
  while (number % divisor)
    --divisor;
  return divisor;
}

/// Refuses sizes at which byte counts would overflow, or the passes would take minutes.
void checkScale(const Config &config, const Workload &workload, int64_t tokens, int64_t chunk) {
  constexpr double mostBytes = 0x1p56;
  constexpr int64_t mostChunks = 16384;
  const double bytesPerToken = workload.parameterFlops; // Far more than any layer keeps.
  if (workload.parameters * bytesPerParameter > mostBytes ||
      (workload.attentionFlops + bytesPerToken) * static_cast<double>(tokens) > mostBytes * 0x1p16)
    throw InputError("the model or its micro-batch is too large for the memory of any machine; "
                     "check the sizes under 'model' and 'train'");
  if (chunk && ceilDiv(tokens, chunk) > mostChunks)
    throw InputError(concat(
        "'memory.loss_chunk' ", config.is("memory.loss_chunk", "auto") ? "would be " : "is ", chunk,
        ", which cuts a micro-batch of ", formatCount(tokens, "token"), " into more than ",
        formatCount(mostChunks), " chunks; raise it, or lower 'train.micro_batch'"));
}

/// What a rank keeps of the parameters, their gradients and their moments, without padding.
int64_t estimateStateBytes(const Config &config, const Workload &workload, const Target &target,
                           int zero) {
  constexpr double floatBytes = 4;
  const bool fp32 = target.precision == ElementType::F32;
  const bool trains = config.flag("compiler.backward");
  const double all = (trains ? bytesPerParameter : floatBytes) + (fp32 ? 0 : bytesPerCopy);
  const double weights = fp32 ? floatBytes : bytesPerCopy;
  const double whole[] = {all, weights + (trains ? floatBytes : 0), weights, 0};
  return static_cast<int64_t>(workload.parameters / target.mesh.tensor *
                              (whole[zero] + (all - whole[zero]) / target.mesh.data));
}

int64_t logitBytesPerToken(const Config &config, const Target &target) {
  return ceilDiv(config.integer("model.vocab_size"), target.mesh.tensor) *
         elementBytes(target.precision);
}

/// The tokens in a chunk, or 0 for whole logits.
int64_t chooseChunk(const Config &config, const Target &target, const Rules &rules,
                    int64_t stateBytes) {
  if (config.is("memory.loss_chunk", "off"))
    return 0;
  if (!config.is("memory.loss_chunk", "auto"))
    return config.integer("memory.loss_chunk");
  constexpr int64_t smallest = 64;
  int64_t bytes = rules.chunkBytes;
  if (target.budget)
    bytes = std::min(bytes, (*target.budget - stateBytes) / 4);
  const int64_t tokens = bytes / logitBytesPerToken(config, target);
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max(tokens, smallest))));
}

std::vector<std::string> describeChoices(const Config &config, const Target &target,
                                         const Manifest &manifest, int64_t chunk) {
  std::vector<std::string> choices = describeParallelism(config, target.mesh, manifest);
  const int64_t tokens = manifest.microBatch * manifest.sequence;
  const int64_t rows = chunk ? chunk : tokens;
  const std::string size = formatBytes(rows * logitBytesPerToken(config, target));
  if (chunk)
    choices.push_back(
        concat("loss fused with the projection: ", formatCount(ceilDiv(tokens, chunk), "chunk"),
               " of ", formatCount(chunk, "token"), ", ", size, " of logits at a time"));
  else
    choices.push_back(concat("loss not chunked (memory.loss_chunk is off): ", size, " of logits"));
  for (const char *key : {"compiler.fuse", "compiler.rematerialize", "compiler.fold_accumulation",
                          "compiler.overlap", "compiler.in_place", "compiler.reuse_memory"})
    if (!config.flag(key))
      choices.push_back(concat(key, " is off, which costs time or memory"));
  if (config.flag("debug.sanitize"))
    choices.emplace_back("built with sanitizers (debug.sanitize), which is slow");
  return choices;
}

} // namespace

Plan::Plan(const Config &requested, const Target &target)
    : config(requested), target(target), context(makeContext()) {
  const OwningOpRef<ModuleOp> forward = buildForwardGraph(*context, config);
  const Workload workload = measureWorkload(*forward);
  // The lowest stage that leaves half of the memory to activations, or a higher one if need be.
  const bool searching = config.is("parallel.zero", "auto") && target.mesh.data > 1;
  int zero =
      config.is("parallel.zero", "auto") ? 0 : static_cast<int>(config.integer("parallel.zero"));
  while (searching && zero < lastZeroStage && target.budget &&
         estimateStateBytes(config, workload, target, zero) > *target.budget / 2)
    ++zero;
  int64_t chunk = fitMicroBatch(*forward, workload, zero);
  while (searching && zero < lastZeroStage && !fits())
    chunk = fitMicroBatch(*forward, workload, ++zero);

  config.set("parallel.zero", zero);
  config.set("train.micro_batch", manifest.microBatch);
  if (chunk)
    config.set("memory.loss_chunk", chunk);
  manifest.parameters = static_cast<int64_t>(workload.parameters);
  manifest.bytesSent = bytesSent();
  manifest.flopsPerToken =
      static_cast<int64_t>(workload.parameterFlops + workload.attentionFlops / 2);
  manifest.flopsPerTokenFullAttention =
      static_cast<int64_t>(workload.parameterFlops + workload.attentionFlops);
  const std::vector<std::string> choices = describeChoices(config, target, manifest, chunk);
  manifest.choices.insert(manifest.choices.begin(), choices.begin(), choices.end());
  manifest.choices.push_back(concat(formatCount(costs().total().launches), " launches a step"));
}

int64_t Plan::fitMicroBatch(ModuleOp forward, const Workload &workload, int zero) {
  const Rules &rules = target.backend() == Backend::Cpu ? cpuRules : cudaRules;
  const int64_t batch = config.integer("train.global_batch") / target.mesh.data;
  const int64_t sequence = config.integer("train.seq_len");
  const bool searching = config.is("train.micro_batch", "auto");
  int64_t microBatch = searching ? largestDivisor(batch, rules.tokens / sequence)
                                 : config.integer("train.micro_batch");
  checkScale(config, workload, microBatch * sequence, 0);
  const int64_t stateBytes = estimateStateBytes(config, workload, target, zero);
  if (searching && target.budget && stateBytes > *target.budget)
    microBatch = 1;
  int64_t chunk = chooseChunk(config, target, rules, stateBytes);

  while (true) {
    chunk = std::min(chunk, microBatch * sequence);
    checkScale(config, workload, microBatch * sequence, chunk);
    lower(forward, microBatch, chunk, zero);
    if (fits() || !searching || microBatch == 1)
      return chunk;
    // Scratch shrinks at most in proportion, so this skips no size that would fit.
    const auto scratch = static_cast<double>(manifest.memory.scratch);
    const auto excess = static_cast<double>(manifest.memory.total() - *target.budget);
    const auto estimate = static_cast<int64_t>(std::ceil((1 - excess / scratch) * microBatch));
    microBatch = largestDivisor(batch, std::min(estimate, microBatch - 1));
  }
}

void Plan::lower(ModuleOp forward, int64_t microBatch, int64_t lossChunk, int zero) {
  llvm::SetVector<std::string, std::vector<std::string>, std::set<std::string>> remarks;
  std::string errors;
  const ScopedDiagnosticHandler handler(context.get(), [&](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
      errors += "\n  " + diagnostic.str();
    else
      remarks.insert(diagnostic.str());
  });
  PassManager passes(context.get());
  buildPipeline(
      passes, {.backend = target.backend(),
               .threads = target.threads,
               .microBatch = microBatch,
               .lossChunk = lossChunk,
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
               .mesh = target.mesh,
               .zero = zero,
               .keepWhole = largestWholeParameter(config),
               .bucketBytes = config.integer("parallel.bucket_size"),
               .prefetch = config.integer("parallel.prefetch")});
  program = forward.clone();
  if (failed(passes.run(*program)))
    throw RunError("the compiler failed on a valid configuration, which is a bug in gptc:" +
                   errors);
  manifest = describeProgram(*program);
  manifest.choices = remarks.takeVector();
}

bool Plan::fits() const { return !target.budget || manifest.memory.total() <= *target.budget; }

void Plan::requireFit() const {
  if (fits())
    return;
  const MemoryBreakdown &memory = manifest.memory;
  const int64_t state = memory.total() - memory.scratch;
  std::string advice = config.integer("parallel.zero") < lastZeroStage && target.mesh.data > 1
                           ? "raise 'parallel.zero' or 'parallel.tensor'"
                           : "use more devices ('target.devices') or a smaller model";
  if (state < *target.budget)
    advice = concat("lower ", manifest.microBatch > 1 ? "'train.micro_batch', " : "",
                    "'memory.loss_chunk' or 'train.seq_len'",
                    target.mesh.data > 1 ? ", or raise 'parallel.tensor'" : "");
  throw InputError(
      concat("not enough memory: ", target.mesh.devices() > 1 ? "each rank" : "the run", " needs ",
             formatBytes(memory.total()), " (", formatBytes(state), " for ",
             target.mesh.devices() > 1 ? "its part of " : "",
             formatCount(manifest.parameters, "parameter"),
             config.flag("compiler.backward") ? " with their gradients and moments" : "", ", and ",
             formatBytes(memory.scratch), " of scratch at micro-batch ", manifest.microBatch,
             "), but ", target.budgetSource, " is ", formatBytes(*target.budget), "; ", advice));
}

std::vector<std::string> Plan::kernels() const {
  std::vector<std::string> names;
  for (Operation &op : program.get().getOps())
    if (op.hasTrait<exec::KernelDefinition>())
      names.push_back(SymbolTable::getSymbolName(&op).str());
  return names;
}

int64_t Plan::accumulation() const {
  return config.integer("train.global_batch") / manifest.microBatch / target.mesh.data;
}

int64_t Plan::bytesSent() const {
  double bytes = 0;
  for (const KernelCost &cost : costs().kernels())
    if (cost.category == "collective")
      bytes += cost.bytes;
  return static_cast<int64_t>(bytes);
}

const GpuInfo *Plan::floorGpu() const {
  if (target.kind == TargetKind::Cpu)
    return nullptr;
  return target.gpu ? target.gpu : &referenceGpu();
}

KernelCosts Plan::costs() const {
  KernelCosts costs(floorGpu() ? floorGpu()->limits : Limits());
  const SymbolTable symbols(program.get());
  const auto add = [&](StringRef entry, int64_t calls) {
    for (auto launch : symbols.lookup<func::FuncOp>(entry).getOps<exec::LaunchOp>()) {
      Operation *kernel = symbols.lookup(launch.getKernel());
      costs.add(launch.getKernel().str(), exec::categoryOf(kernel).str(),
                exec::arithmeticOf(kernel), exec::workOf(launch, kernel), calls);
    }
  };
  add("micro", accumulation() - 1);
  add("last", 1);
  return costs;
}

std::string Plan::emit() const {
  std::string source;
  llvm::raw_string_ostream out(source);
  if (failed(emitProgram(
          *program, {target.backend(), target.threads, config.toJson(), manifest.toJson()}, out)))
    throw RunError("the program could not be emitted, which is a bug in gptc");
  return source;
}

std::string printForwardGraph(const Config &config) {
  const std::unique_ptr<MLIRContext> context = makeContext();
  std::string text;
  llvm::raw_string_ostream out(text);
  buildForwardGraph(*context, config)->print(out);
  return text;
}

} // namespace gptc
