// Both sides draw the same weights and dropout masks, since randomness is the same on every target.
#include "Check.h"

#include "Cache.h"
#include "gptc/Frontend/Frontend.h"
#include "gptc/Planner/Parallelism.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Random.h"
#include "support/config/Settings.h"
#include "support/contract/KernelShapes.h"
#include "support/system/Files.h"
#include "support/system/ScratchFolder.h"
#include "support/tensors/Safetensors.h"
#include "support/weights/RunFolder.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Program.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <ostream>

namespace fs = std::filesystem;

namespace gptc {
namespace {

/// Enough steps for each entry point to run, be captured as a CUDA graph, and be replayed.
constexpr int64_t steps = 4, batch = 4;
constexpr const char *gradientsFile = "gradients.safetensors";

struct Outcome {
  std::string log;
  std::vector<double> losses, norms;
  std::map<std::string, std::vector<float>> gradients;
};

/// The largest error of one quantity. Once NaN, it stays so.
struct Worst {
  const char *quantity;
  double allowed;
  double error = 0;
  std::string where = "";

  void note(double found, const std::string &place) {
    if (!std::isnan(error) && !(found < error)) {
      error = found;
      where = place;
    }
  }
};

std::string randomTokens(const Config &config) {
  std::vector<uint16_t> ids(steps * batch * config[keys::train::seqLen] + 1);
  for (auto [index, id] : llvm::enumerate(ids))
    id = mix64(index + 1) % std::min<int64_t>(config[keys::model::vocabSize], UINT16_MAX + 1);
  return {reinterpret_cast<const char *>(ids.data()), ids.size() * sizeof(uint16_t)};
}

Outcome train(Config config, const fs::path &run) {
  config.setText(keys::debug::gradients, (run / gradientsFile).native());
  const Target target = resolveTarget(config);
  const std::string executable = findOrBuild(config, target), log = strFormat("{}.log", run);
  const std::optional<llvm::StringRef> redirects[] = {llvm::StringRef(), log, log};
  const std::string description = strFormat("{}.json", run);
  OutputFile(description).write(config.toJson());
  const int status = llvm::sys::ExecuteAndWait(
      executable, {executable, "--out", run.native(), "--config", "@" + description}, std::nullopt,
      redirects);
  Outcome outcome{fs::exists(log) ? readFile(log) : "", {}, {}, {}};
  if (status != 0)
    throw RunError(strFormat("the check failed on {}:\n{}", config[keys::target::kind],
                             llvm::StringRef(outcome.log).rtrim().str()));

  const std::string metrics = readFile(run / runFiles::metrics);
  for (const llvm::StringRef line : llvm::split(llvm::StringRef(metrics).rtrim(), '\n')) {
    const Settings record = parseSettings(line, runFiles::metrics);
    const auto number = [&](const char *field) {
      return isNull(record.at(field)) ? NAN : std::stod(printValue(record.at(field)));
    };
    outcome.losses.push_back(number("loss"));
    outcome.norms.push_back(number("grad_norm"));
  }
  if (!fs::exists(run / gradientsFile))
    throw RunError(
        strFormat("the first gradients on {} are not finite", config[keys::target::kind]));
  const SafetensorsReader reader(run / gradientsFile);
  for (const auto &[name, tensor] : reader.tensors()) {
    std::vector<float> &values = outcome.gradients[name];
    values.resize(tensor.bytes.size() / sizeof(float));
    reader.read(name, values);
  }
  return outcome;
}

/// The banner's lines on the model and on what the target chose, and any warning.
void printChoices(const fs::path &run, llvm::StringRef log, std::ostream &out) {
  const nlohmann::json banner = nlohmann::json::parse(readFile(run / runFiles::banner));
  for (const char *label :
       {"model", "dropout", "batch", "target", "precision", "launching", "repeating", "kernels"})
    for (const std::string &line : banner.value(label, std::vector<std::string>()))
      out << labelled(std::exchange(label, ""), line);
  for (const llvm::StringRef line : llvm::split(log, '\n'))
    if (line.starts_with("warning:"))
      out << line.str() << "\n";
}

/// The relative L2 error, or the absolute error if `expected` is all zeros.
template <typename Number>
double relativeError(llvm::ArrayRef<Number> actual, llvm::ArrayRef<Number> expected) {
  double error = 0, size = 0;
  for (auto [mine, theirs] : llvm::zip_equal(actual, expected)) {
    error += std::pow(mine - theirs, 2);
    size += std::pow(theirs, 2);
  }
  return std::sqrt(size > 0 ? error / size : error);
}

/// The bounds are those within which gptc matches transformers; see docs/guide/profiling.md.
std::vector<Worst> compare(const Outcome &actual, const Outcome &expected, const Config &config,
                           const Target &target) {
  const bool tf32 = target.kind != TargetKind::Cpu && config[keys::train::tf32];
  const auto bound = [&](double fp32, double fp16, double bf16, double fp8) {
    return target.fp8                                     ? fp8
           : target.precision == ElementType::BF16        ? bf16
           : target.precision == ElementType::F16 || tf32 ? fp16
                                                          : fp32;
  };
  Worst loss{"loss", bound(2e-6, 1e-3, 5e-3, 1e-2)},
      norm{"gradient norm", bound(1e-4, 5e-3, 5e-2, 0.1)};
  Worst gradient{"first gradient", bound(1e-4, 2e-2, 0.15, 0.5)};
  for (int64_t step = 0; step < steps; ++step) {
    const std::string place = strFormat("step {}", step + 1);
    loss.note(relativeError<double>(actual.losses.at(step), expected.losses.at(step)), place);
    norm.note(relativeError<double>(actual.norms.at(step), expected.norms.at(step)), place);
  }
  for (const auto &[name, values] : expected.gradients)
    gradient.note(relativeError<float>(actual.gradients.at(name), values), name);
  return {loss, norm, gradient};
}

bool usesTiles(const Config &config) {
  return !config.is(keys::memory::tileSize, "auto") && !config.is(keys::memory::tileSize, "off");
}

Config shrinkFamily(const Config &config, const Mesh &mesh) {
  const int64_t tensor = mesh.tensor, headParts = mesh.size(Axes::Tensor | Axes::Context);
  const auto atMost = [&](TypedKey<int64_t> key, int64_t most) {
    return config.has(key) ? std::min(config[key], most) : most;
  };
  const bool rotary = config.has(keys::model::numKeyValueHeads);
  const int64_t allHeads = config[keys::model::numAttentionHeads];
  const bool grouped = rotary && config[keys::model::numKeyValueHeads] < allHeads;
  const int64_t heads =
      std::min<int64_t>(allHeads, grouped && allHeads >= 4 ? 4 : std::max<int64_t>(2, headParts));
  const int64_t width = rotary ? atMost(keys::model::hiddenSize, 128)
                               : config[keys::model::hiddenSize] / allHeads * heads;
  // Where it can, the sequence ends in the middle of attention's second tile. FP8 needs a
  // multiple of 16.
  const int64_t sequence = atMost(keys::train::seqLen, 208);

  // Drop the names of parameters and modules, since one may be in a layer that the small model
  // lacks.
  std::vector<std::string> changes{
      setTo(keys::model::from, "null"),         setTo(keys::train::freeze, "null"),
      setTo(keys::lora::targets, "null"),       setTo(keys::lora::modulesToSave, "null"),
      setTo(keys::model::quantizeSkip, "null"), setTo(keys::data::ignoreToken, "null"),
      setTo(keys::data::documentEnd, "null")};
  const auto set = [&](KeyName key, auto value) { changes.push_back(setTo(key, value)); };
  if (!config.has(keys::lora::rank)) // Nothing else is frozen now.
    set(keys::model::quantize, "null");
  // Keep a layer of each kind, and a window that hides something.
  for (const TypedKey<int64_t> key :
       {keys::model::maxWindowLayers, keys::model::firstKDenseReplace})
    if (config.has(key) && config[key] < config[keys::model::numHiddenLayers])
      set(key, atMost(key, 1));
  if (config.has(keys::model::slidingWindow) &&
      config[keys::model::slidingWindow] < config[keys::train::seqLen])
    set(keys::model::slidingWindow, atMost(keys::model::slidingWindow, sequence / 3 + 1));
  for (const TypedKey<int64_t> key :
       {keys::model::moeIntermediateSize, keys::model::qLoraRank, keys::model::kvLoraRank})
    if (config.has(key))
      set(key, roundUp(atMost(key, 128), tensor));
  if (config.has(keys::model::linearNumKeyHeads)) {
    const int64_t keyHeads =
        atMost(keys::model::linearNumKeyHeads, std::max<int64_t>(2, headParts));
    set(keys::model::linearNumKeyHeads, keyHeads);
    set(keys::model::linearNumValueHeads,
        keyHeads * std::min<int64_t>(2, config[keys::model::linearNumValueHeads] /
                                            config[keys::model::linearNumKeyHeads]));
  }
  set(keys::model::numAttentionHeads, heads);
  set(keys::model::hiddenSize, width);
  set(keys::model::intermediateSize, roundUp(atMost(keys::model::intermediateSize, 256), tensor));
  // Long rows of logits use a different kernel, so keep a large vocabulary if possible. The
  // emulator would be too slow with it, and tiling its projection would make too many tiles.
  const bool wholeVocabulary = config.is(keys::target::kind, "cuda") &&
                               config.has(keys::model::vocabSize) && !usesTiles(config);
  set(keys::model::vocabSize, atMost(keys::model::vocabSize, wholeVocabulary ? 1 << 18 : 509));
  set(keys::model::maxPositionEmbeddings, sequence);
  // With the usual small weights, attention is nearly uniform, which would hide errors in it.
  set(keys::model::initializerRange, 1 / std::sqrt(width));
  if (rotary) {
    set(keys::model::numKeyValueHeads, grouped ? heads / 2 : heads);
    set(keys::model::padTokenId, config.has(keys::model::padTokenId) ? "0" : "null");
  }
  if (config.has(keys::model::numLocalExperts)) {
    // In 16 bits, rounding can flip a close routing decision, so every token then uses every
    // expert.
    const bool exact =
        config.is(keys::target::kind, "cpu")
            ? !config.is(keys::train::precision, "bf16")
            : config.is(keys::train::precision, "fp32") && !config[keys::train::tf32];
    const int64_t experts = atMost(keys::model::numLocalExperts, exact ? 8 : 4);
    set(keys::model::numLocalExperts, experts);
    set(keys::model::numExpertsPerTok,
        exact ? atMost(keys::model::numExpertsPerTok, experts) : experts);
    set(keys::model::routerAuxLossScope, "sequence");
    if (config.has(keys::model::nGroup)) {
      const int64_t groups = exact && experts == 8 ? 4 : 1;
      set(keys::model::nGroup, groups);
      set(keys::model::topkGroup, ceilDiv(groups, 2));
      if (groups > 1)
        set(keys::model::numExpertsPerTok, atMost(keys::model::numExpertsPerTok, 3));
    }
  }
  set(keys::train::seqLen, sequence);
  constexpr int64_t mostLayers = 6;
  const int64_t layers =
      std::clamp<int64_t>(layersWithEveryKind(config.withAssignments(changes)), 2, mostLayers);
  set(keys::model::numHiddenLayers, atMost(keys::model::numHiddenLayers, layers));
  return config.withAssignments(changes);
}

} // namespace

Config shrink(const Config &requested) {
  // Random tokens hold no pairs, and a teacher cannot be shrunk along with its student.
  const Config config = requested.withoutObjective();
  std::vector<std::string> changes{
      setTo(keys::model::from, "null"), setTo(keys::lora::from, "null"),
      setTo(keys::data::train, "null"), setTo(keys::debug::gradients, "null"),
      setTo(keys::data::validation, "null"), setTo(keys::data::test, "null"),
      setTo(keys::data::split, "null"), setTo(keys::train::epochs, "null"),
      setTo(keys::train::tokens, "null"), setTo(keys::train::maxMinutes, "null"),
      setTo(keys::data::tokenizer, "null"), setTo(keys::data::ignoreToken, "null"),
      setTo(keys::data::order, "sequential"), setTo(keys::data::format, "null"),
      setTo(keys::data::chatTemplate, "null"), setTo(keys::data::documentEnd, 0),
      setTo(keys::optimizer::groups, "null"), setTo(keys::optimizer::graph, "null"),
      setTo(keys::optimizer::momentum, "null"), setTo(keys::log::wandb, "null"),
      setTo(keys::optimizer::lr, 1e-3), setTo(keys::optimizer::minLr, "null"),
      setTo(keys::optimizer::schedule, "constant"), setTo(keys::optimizer::warmupSteps, 0),
      setTo(keys::optimizer::warmupRatio, "null"), setTo(keys::optimizer::delaySteps, 0),
      setTo(keys::train::lossScaleInitial, 256), setTo(keys::train::lossScaleMin, 1),
      setTo(keys::memory::budget, "null"), setTo(keys::checkpoint::enabled, false),
      // With the usual epsilon, Adam would amplify a tiny gradient's rounding error to a full step.
      setTo(keys::optimizer::eps, 1e-5)};
  const auto set = [&](KeyName key, auto value) { changes.push_back(setTo(key, value)); };
  // Use two ranks on each mesh axis that has several, if one machine has enough devices.
  const int64_t local =
      std::min(config[keys::target::devicesPerNode], config[keys::target::devices]);
  const Mesh whole = possibleMeshes(config).front();
  Mesh mesh;
  for (int Mesh::*size : {&Mesh::tensor, &Mesh::context, &Mesh::pipeline})
    mesh.*size = whole.*size > 1 && 2 * mesh.devices() <= local ? 2 : 1;
  mesh.data = whole.dataRanks() > 1 && 2 * mesh.devices() <= local ? 2 : 1;
  set(keys::train::microBatch, 2 / mesh.data);
  set(keys::parallel::interleave, 1);
  // What a custom graph's sizes mean is unknown, so it cannot be shrunk.
  const bool graph = config.has(keys::model::graph);
  const Config small = graph ? config : shrinkFamily(config, mesh);
  if (whole.expert % 2 == 0 && (graph || small[keys::model::numLocalExperts] % 2 == 0))
    std::swap(mesh.data, mesh.expert);
  llvm::append_range(changes, assignmentsFor(mesh));
  set(keys::train::globalBatch, batch);
  set(keys::train::steps, steps);
  if (!config.is(keys::memory::lossChunk, "off"))
    set(keys::memory::lossChunk, 256);
  // Byte thresholds that suit the full model would have no effect on the small one.
  if (config.is(keys::memory::recompute, "selective"))
    set(keys::memory::recomputeBytes,
        small[keys::train::seqLen] * small[keys::model::hiddenSize] * 8);
  if (usesTiles(config))
    set(keys::memory::tileSize, 32 << 10);
  return small.withAssignments(changes);
}

bool checkAgainstCpu(Config shrunken, std::ostream &out) {
  const ScratchFolder folder("gptc-check");
  OutputFile(folder / "tokens.bin").write(randomTokens(shrunken));
  shrunken.setText(keys::data::train, (folder / "tokens.bin").native());

  const Target target = resolveTarget(shrunken);
  const Outcome actual = train(shrunken, folder / "target");
  printChoices(folder / "target", actual.log, out);
  std::vector<std::string> unoptimized{
      setTo(keys::target::device, "null"), setTo(keys::target::kind, "cpu"),
      setTo(keys::train::precision, "fp32"),
      // A graph may mix a micro-batch's sequences.
      shrunken.has(keys::model::graph)
          ? setTo(keys::train::microBatch, shrunken[keys::train::microBatch])
          : setTo(keys::train::microBatch, 1),
      setTo(keys::memory::lossChunk, "off"), setTo(keys::memory::recomputeBytes, "auto"),
      setTo(keys::memory::recompute, "none"), setTo(keys::memory::recomputeLayers, 0),
      setTo(keys::memory::offload, "[]"), setTo(keys::memory::tileSize, "off"),
      setTo(keys::compiler::fuse, false), setTo(keys::compiler::rematerialize, false),
      setTo(keys::compiler::foldAccumulation, false), setTo(keys::compiler::inPlace, false),
      setTo(keys::compiler::reuseMemory, false), setTo(keys::debug::sanitize, false)};
  llvm::append_range(unoptimized, assignmentsFor({}));
  out << std::flush;
  const Outcome expected = train(shrunken.withAssignments(unoptimized), folder / "cpu");

  out << "\nThe largest relative errors in " << steps
      << " steps, against the unoptimized CPU path in fp32:\n";
  bool passed = true;
  for (const Worst &worst : compare(actual, expected, shrunken, target)) {
    const bool acceptable = worst.error <= worst.allowed;
    passed &= acceptable;
    out << strFormat("{:<16}{:.1e}  allowed {:.1e}{}{}\n", worst.quantity, worst.error,
                     worst.allowed, acceptable ? "  ok      " : "  FAILED  ", worst.where);
  }
  out << (passed ? "the target agrees with the CPU\n" : "");
  return passed;
}

} // namespace gptc
