#include "Shrink.h"

#include "gptc/Frontend/Frontend.h"
#include "gptc/Planner/Lowering.h"
#include "gptc/Planner/Parallelism.h"
#include "support/config/Settings.h"
#include "support/contract/KernelShapes.h"

#include <cmath>

namespace gptc {
namespace {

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
  // Enough steps for each entry point to run, be captured as a CUDA graph, and be replayed.
  constexpr int64_t steps = 4, batch = 4;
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
  const Mesh whole = possibleMeshes(requested).front();
  Mesh mesh;
  // What a custom graph's sizes mean is unknown, so it cannot be shrunk.
  const bool graph = config.has(keys::model::graph);
  for (int Mesh::*size : {&Mesh::tensor, &Mesh::context, &Mesh::pipeline}) {
    Mesh larger = mesh;
    larger.*size = 2;
    if (whole.*size > 1 && larger.devices() <= local && (!graph || graphSplitsOver(config, larger)))
      mesh = larger;
  }
  mesh.data = whole.dataRanks() > 1 && 2 * mesh.devices() <= local ? 2 : 1;
  set(keys::train::microBatch, 2 / mesh.data);
  set(keys::parallel::interleave, 1);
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

} // namespace gptc
