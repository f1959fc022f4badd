#include "gptc/Planner/Lowering.h"

#include "GraphNotes.h"
#include "gptc/Analysis/SequenceMixing.h"
#include "gptc/Codegen/Codegen.h"
#include "gptc/Dialect/Gpt/Origin.h"
#include "gptc/Frontend/Frontend.h"
#include "gptc/Planner/Forecast.h"
#include "gptc/Planner/Parallelism.h"
#include "gptc/Toolchain/BuildPaths.h"
#include "gptc/Transforms/Optimizers.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/contract/CudaOverheads.h"

#include <set>

using namespace mlir;

namespace gptc {
namespace {

/// Refuses sizes at which byte counts would overflow, or the passes would take minutes.
void checkScale(const Workload &workload, int64_t tokens, int64_t chunk) {
  constexpr double maxBytes = 0x1p56, bytesPerParameter = 16;
  constexpr int64_t maxChunks = 16384;
  const double bytesPerToken = workload.parameterFlops; // A generous upper bound.
  if (workload.parameters * bytesPerParameter > maxBytes ||
      (workload.fullAttentionFlops + bytesPerToken) * static_cast<double>(tokens) >
          maxBytes * 0x1p16)
    throw InputError("the model or its micro-batch is too large for the memory of any machine; "
                     "check the sizes under 'model' and 'train'");
  if (chunk && ceilDiv(tokens, chunk) > maxChunks)
    throw InputError(strFormat("'memory.loss_chunk' is {}, which cuts a micro-batch of {} into "
                               "more than {} chunks; raise it, or lower 'train.micro_batch'",
                               chunk, formatCount(tokens, "token"), formatCount(maxChunks)));
}

/// A pipeline's schedule lists every task of a step.
void checkSchedule(const Strategy &strategy, const Config &config) {
  constexpr int64_t mostTasks = 1 << 19;
  if (const int64_t count = strategy.microBatches(config);
      strategy.mesh.pipeline > 1 &&
      count * strategy.mesh.pipeline * strategy.interleave > mostTasks)
    throw InputError(
        strFormat("a pipeline cannot schedule {} in a step; raise 'train.micro_batch', "
                  "or lower 'parallel.pipeline'",
                  formatCount(count) + " micro-batches"));
}

/// Another machine may have libraries that this one lacks.
bool isForThisMachine(const Config &config, const Target &target) {
  return target.sm && !config.has(keys::target::device);
}

bool allowsCutlass(const Config &config, const Target &target) {
  return config[keys::cuda::cutlass] && (*build::cutlass || !isForThisMachine(config, target));
}

/// Rounds to the digits that a pipeline's options are printed with.
double asPrinted(double value) { return std::stod(strFormat("{:e}", value)); }

/// Makes the model's one `gpt.repeat` run these bodies.
void setLayers(ModuleOp module, ArrayRef<int64_t> kinds) {
  module.walk([&](gpt::RepeatOp repeat) {
    repeat.setCount(kinds.size());
    repeat.setPattern(kinds);
  });
  for (auto state : module.getOps<gpt::StateOp>())
    if (state.getLayers())
      state.setLayers(kinds.size());
}

/// Collects the passes' diagnostics for as long as this object lives.
struct Messages {
  Messages(MLIRContext *context, const Config &config)
      : handler(context, [this, &config](Diagnostic &diagnostic) {
          const DiagnosticSeverity severity = diagnostic.getSeverity();
          if (severity == DiagnosticSeverity::Error)
            errors.push_back(describeDiagnostic(diagnostic, config));
          else
            remarks.insert((severity == DiagnosticSeverity::Warning ? "warning: " : "") +
                           lineOf(diagnostic.getLocation()) + diagnostic.str());
        }) {}

  std::vector<std::string> errors;
  llvm::SetVector<std::string, std::vector<std::string>, std::set<std::string>> remarks;
  ScopedDiagnosticHandler handler;
};

/// The most that any rank writes of a checkpoint. Ranks that hold the same tensors share each set
/// of them out, evenly but for one tensor.
int64_t copyBytesOf(const Manifest &manifest, const Config &config, const Mesh &mesh) {
  struct Held {
    int64_t all = 0, largest = 0;
  };
  std::map<std::pair<int, Axes>, Held> held;
  for (const StateInfo &state : manifest.state) {
    if (!isInCheckpoints(state, config))
      continue;
    const int64_t bytes =
        elementBytes(ElementType::F32) * ShapedType::getNumElements(state.storedShape);
    Held &alike = held[{state.stages.empty() ? 0 : state.stages.front(), state.replicaAxes()}];
    alike = {alike.all + bytes, std::max(alike.largest, bytes)};
  }
  const int64_t sets = 1 + std::ssize(manifest.slots());
  std::map<int, int64_t> ofStages{{0, 0}};
  for (const auto &[place, bytes] : held)
    ofStages[place.first] +=
        std::min(bytes.all, bytes.all / mesh.size(place.second) + sets * bytes.largest);
  return *llvm::max_element(llvm::make_second_range(ofStages));
}

Strings wordsOf(const Config &config, TypedKey<Strings> key) {
  return config.has(key) ? config[key] : Strings();
}

/// The options of `buildParameterPasses`.
void fillParameterOptions(PipelineOptions &options, const Config &config) {
  options.backward = config[keys::compiler::backward];
  options.muon = config.is(keys::optimizer::kind, "muon");
  Strings globs;
  for (int64_t number = 0; const ParameterGroup &group : config[keys::optimizer::groups]) {
    for (const std::string &glob : group.globs)
      globs.push_back(strFormat("{}:{}", number, glob));
    ++number;
  }
  options.groups = globs;
  options.freeze = wordsOf(config, keys::train::freeze);
  if (config.has(keys::lora::rank)) {
    options.loraRank = config[keys::lora::rank];
    options.loraScale = strFormat("{}", config.loraScale());
    options.loraDropout = strFormat("{}", config[keys::lora::dropout]);
    options.loraTargets = wordsOf(config, keys::lora::targets);
    options.modulesToSave = wordsOf(config, keys::lora::modulesToSave);
  }
  if (config.has(keys::model::quantize)) {
    options.nf4 = true;
    options.doubleQuantize = config[keys::model::doubleQuantize];
    options.quantizeSkip = wordsOf(config, keys::model::quantizeSkip);
  }
}

OwningOpRef<ModuleOp> settleParameters(ModuleOp forward, const Config &config) {
  const Messages messages(forward.getContext(), config);
  PipelineOptions options;
  fillParameterOptions(options, config);
  PassManager passes(forward.getContext());
  buildParameterPasses(passes, options, /*checkNames=*/true);
  OwningOpRef<ModuleOp> unrolled = forward.clone();
  if (failed(passes.run(*unrolled)))
    throw InputError(messages.errors.front());
  return unrolled;
}

/// See `Lowering::layerKinds`.
LayerPattern findLayerKinds(ModuleOp forward, ModuleOp unrolled) {
  auto repeats = forward.lookupSymbol<func::FuncOp>(gpt::forwardName).getOps<gpt::RepeatOp>();
  if (!llvm::hasSingleElement(repeats))
    return {};
  const SmallVector<int64_t> kinds = (*repeats.begin()).getKinds();
  const SymbolTable symbols(unrolled);
  std::vector<std::vector<std::tuple<Type, bool, bool>>> parameters(kinds.size());
  unrolled.walk([&](gpt::ReadOp read) {
    auto state = symbols.lookup<gpt::StateOp>(read.getState());
    if (const int64_t layer = gpt::originOf(read).getLayer(); layer >= 0)
      parameters[layer].emplace_back(state.getType(), state.getFrozen(), !!state.getQuantized());
  });
  for (auto [layer, kind] : llvm::enumerate(kinds))
    if (parameters[layer] != parameters[llvm::find(kinds, kind) - kinds.begin()])
      return {};
  return {kinds.begin(), kinds.end()};
}

} // namespace

std::unique_ptr<MLIRContext> makeContext() {
  DialectRegistry registry;
  registerDialects(registry);
  auto context = std::make_unique<MLIRContext>(registry, MLIRContext::Threading::DISABLED);
  context->printOpOnDiagnostic(false);
  return context;
}

bool allowsCudnn(const Config &config, const Target &target) {
  return config[keys::cuda::cudnn] && (*build::cudnnFrontend || !isForThisMachine(config, target));
}

bool isCheckedByCompiling(const Config &config) {
  return config.has(keys::model::graph) || config.has(keys::distill::teacher);
}

bool graphSplitsOver(const Config &config, Mesh mesh) {
  // Cached, because the search repeats this query for every family of strategies.
  static std::map<std::pair<std::string, Mesh>, bool> known;
  mesh.data = 1;
  // Only the tensor and context axes share anything, which is the heads.
  if (mesh.size(Axes::Expert | Axes::Pipeline) > 1 &&
      mesh.devices() > std::max(mesh.expert, mesh.pipeline))
    return graphSplitsOver(config, {.tensor = mesh.tensor, .context = mesh.context}) &&
           graphSplitsOver(config, {.expert = mesh.expert}) &&
           graphSplitsOver(config, {.pipeline = mesh.pipeline});
  const auto [answer, isNew] = known.try_emplace({config.compileTimeJson(), mesh}, true);
  if (!isNew || mesh.devices() == 1)
    return answer->second;
  const std::unique_ptr<MLIRContext> context = makeContext();
  const OwningOpRef<ModuleOp> module = buildTrainingGraph(*context, config);
  const Messages ignored(context.get(), config);
  PassManager passes(context.get());
  passes.addPass(createPadVocabulary({mesh.tensor}));
  passes.addPass(createUnroll());
  passes.addPass(createBuildEntryPoints({1, /*backward=*/false}));
  passes.addPass(createDecompose({/*onlyViews=*/true}));
  if (mesh.context > 1)
    passes.addPass(createContextParallel({mesh.context}));
  if (mesh.tensor > 1)
    passes.addPass(createTensorParallel({mesh.tensor}));
  passes.addPass(createExchangeHeads());
  if (mesh.expert > 1)
    passes.addPass(createExpertParallel({mesh.expert}));
  if (mesh.pipeline > 1)
    passes.addPass(createSplitStages(
        {mesh.pipeline, static_cast<int>(statedOrOne(config, keys::parallel::interleave))}));
  return answer->second = succeeded(passes.run(*module));
}

double peakFlopsOf(const Config &config, const Target &target) {
  const bool tf32 = target.backend() == Backend::Cuda && config[keys::train::tf32];
  return target.hardware.limits.flops(target.precision != ElementType::F32 ? Arithmetic::Half
                                      : tf32                               ? Arithmetic::Tf32
                                                                           : Arithmetic::Fp32);
}

bool dependsOnMicroBatch(const Config &config) {
  if (!config.has(keys::model::graph) && !config.is(keys::model::routerAuxLossScope, "micro_batch"))
    return false;
  const std::unique_ptr<MLIRContext> context = makeContext();
  return findSequenceMixing(*settleParameters(*buildForwardGraph(*context, config), config));
}

Lowering::Lowering(MLIRContext &context, const Config &config, const Target &target)
    : config(config), target(target), forward(buildTrainingGraph(context, config)),
      unrolled(settleParameters(*forward, config)), layerKinds(findLayerKinds(*forward, *unrolled)),
      workload(measureWorkload(*unrolled)) {
  if (workload.frozenParameters == workload.parameters && config[keys::compiler::backward])
    throw InputError("every parameter is frozen, so there is nothing to train");
  if (Operation *mixing = findSequenceMixing(*unrolled);
      mixing && config.is(keys::train::microBatch, "auto") && config[keys::compiler::backward])
    throw InputError(strFormat("{}the training depends on the micro-batch, which would change with "
                               "the hardware; state 'train.micro_batch', or {}",
                               lineOf(mixing->getLoc()),
                               config.has(keys::model::graph)
                                   ? "keep this op from mixing sequences"
                                   : "set 'model.router_aux_loss_scope' to \"sequence\""));
}

std::vector<std::string> Lowering::notes() const {
  return describeGraph(*unrolled, workload, config);
}

int64_t Lowering::logitBytesPerToken(int tensor) const {
  const int64_t models = config.has(keys::distill::teacher) ? 2 : 1;
  return models * ceilDiv(config[keys::model::vocabSize], tensor) * elementBytes(target.precision);
}

double Lowering::slotElements() const {
  const size_t slots = optimizerOf(*unrolled).getSlots().size();
  double elements = 0;
  for (auto state : unrolled.get().getOps<gpt::StateOp>())
    if (state.isTrained())
      elements += static_cast<double>(state.getTensorType().getNumElements()) *
                  static_cast<double>(state.getMatrices() ? 1 : slots);
  return elements;
}

void Lowering::fillOptions(PipelineOptions &options, const Strategy &strategy) const {
  options.cuda = target.backend() == Backend::Cuda;
  options.threads = target.threads;
  options.sm = target.hardware.sm;
  options.cudnn = allowsCudnn(config, target);
  options.cutlass = allowsCutlass(config, target);
  options.deterministic = config[keys::train::deterministic];
  options.tf32 = config[keys::train::tf32];

  options.microBatch = strategy.microBatch;
  options.lossChunk = strategy.lossChunk;
  options.generate = config[keys::compiler::generate];
  options.decayVectors = config[keys::optimizer::decayVectors];
  options.precision = target.precision;
  options.fp8 = target.fp8;
  fillParameterOptions(options, config);

  options.data = strategy.mesh.data;
  options.tensor = strategy.mesh.tensor;
  options.context = strategy.mesh.context;
  options.expert = strategy.mesh.expert;
  options.stages = strategy.mesh.pipeline;
  options.interleave = strategy.interleave;
  options.deferWeightGradients = strategy.defers;
  if (strategy.mesh.pipeline > 1)
    options.microBatches = static_cast<int>(strategy.microBatches(config));
  options.zero = strategy.zero;
  options.keepWhole = largestWholeParameter(config);
  options.bucketBytes = config[keys::parallel::bucketSize];
  options.prefetch = config[keys::parallel::prefetch];

  const Limits &limits = target.hardware.limits;
  const double flops = peakFlopsOf(config, target);
  // The pass counts one micro-batch in all of a stage's chunks, and a stage holds several.
  options.recompute =
      strategy.recompute == Strategy::Recompute::Full
          ? -1
          : ceilDiv(strategy.recomputeBytes,
                    std::max<int64_t>(1, strategy.expectedSlots(config) / strategy.interleave));
  options.recomputeLayers = strategy.recomputeLayers;
  options.flopsPerByte = asPrinted(flops / limits.bandwidth);
  options.linkCost =
      asPrinted(limits.bandwidth / ringRate(target.hardware, strategy.mesh.tensor, 1));
  options.tileBytes = strategy.tileBytes;
  options.offloadOptimizer = strategy.offload.optimizer;
  options.offloadParameters = strategy.offload.parameters;
  options.offloadActivations = strategy.offload.activations;

  options.fuse = config[keys::compiler::fuse];
  options.epilogues = config[keys::compiler::epilogues];
  options.rematerialize = !strategy.keepsAll;
  options.foldAccumulation = config[keys::compiler::foldAccumulation];
  options.inPlace = config[keys::compiler::inPlace];
  options.reuseMemory = config[keys::compiler::reuseMemory];
  options.overlap = config[keys::compiler::overlap];
}

std::string Lowering::pipelineFor(const Strategy &strategy) const {
  PipelineOptions options;
  fillOptions(options, strategy);
  return options.toString();
}

Lowered Lowering::lower(const Strategy &strategy) const {
  return run(strategy, {}, /*verify=*/true);
}

StrategyCost Lowering::costOf(const Strategy &strategy, const LayerPattern &layers) const {
  return run(strategy, layers, /*verify=*/false).cost();
}

Lowered Lowering::run(const Strategy &strategy, const LayerPattern &layers, bool verify) const {
  checkScale(workload, strategy.microBatch * config[keys::train::seqLen] / strategy.mesh.context,
             strategy.lossChunk);
  checkSchedule(strategy, config);
  MLIRContext *context = forward.get().getContext();
  Messages messages(context, config);
  PipelineOptions options;
  fillOptions(options, strategy);
  PassManager passes(context);
  buildPipeline(passes, options);
  passes.enableVerifier(verify);

  Lowered lowered{strategy, forward.get().clone(), {}, {}};
  // A remark on a whole program or entry point has no line to point at.
  lowered.program.get()->setLoc(UnknownLoc::get(context));
  lowered.program->lookupSymbol(gpt::forwardName)->setLoc(UnknownLoc::get(context));
  if (!layers.empty())
    setLayers(*lowered.program, layers);
  if (failed(passes.run(*lowered.program))) {
    if (isCheckedByCompiling(config) || config.has(keys::objective::graph))
      throw InputError(messages.errors.front());
    throw RunError("the compiler failed on a valid configuration, which is a bug in gptc:\n  " +
                   join(messages.errors, "\n  "));
  }
  lowered.manifest = describeProgram(*lowered.program);
  lowered.manifest.choices = messages.remarks.takeVector();
  if (options.backward)
    lowered.manifest.checkpointCopyBytes = copyBytesOf(lowered.manifest, config, strategy.mesh);
  if (target.backend() == Backend::Cuda) {
    lowered.manifest.hostMemory.inputsAndOutputs += cudaUploadBytes;
    if (target.mesh.devices() > 1)
      lowered.manifest.memory.inputsAndOutputs += cudaCommunicatorBytes;
  }
  lowered.estimate = estimateStep(*lowered.program, target.hardware, strategy.microBatches(config));
  return lowered;
}

} // namespace gptc
