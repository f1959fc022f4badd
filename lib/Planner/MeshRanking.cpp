// The figures here are only for ranking. They are those of a Llama-like layer, with micro-batches
// of one sequence, and the search then compiles the meshes that come out best.
#include "MeshRanking.h"

#include "gptc/Planner/Parallelism.h"

#include <cmath>

namespace gptc {
namespace {

struct MeshSketch {
  Mesh mesh;
  double seconds = INFINITY; ///< Infinite if it is not expected to fit.
  double leastBytes = INFINITY;
};

/// `slots` is the bytes of the optimizer's slots, for each parameter of the model.
MeshSketch sketch(const Lowering &lowering, const Mesh &mesh, double slots) {
  const Config &config = lowering.config;
  const Workload &workload = lowering.workload;
  const Target target = lowering.target.withMesh(mesh);
  const Limits &limits = target.hardware.limits;
  const auto number = [&](TypedKey<int64_t> key) { return static_cast<double>(config[key]); };
  const auto sending = [&](double bytes, Axes axes) {
    return bytes * (1 - 1.0 / mesh.size(axes)) / groupRate(target.hardware, mesh, axes);
  };

  const double microBatches = number(keys::train::globalBatch) / mesh.dataRanks();
  const double tokens = number(keys::train::seqLen) / mesh.context;
  const double layers = static_cast<double>(workload.layers) / mesh.pipeline;
  const int stageRanks = mesh.size(Axes::Tensor | Axes::Pipeline);
  const double stream = tokens * number(keys::model::hiddenSize) *
                        static_cast<double>(elementBytes(target.precision));
  const double peak = peakFlopsOf(config, target);
  // A pipeline goes at the pace of its longest stage, and the head counts as a layer.
  const auto parts = static_cast<double>(workload.layers + 1);
  const double compute = tokens * (workload.parameterFlops + workload.attentionFlops) /
                         mesh.tensor / (0.55 * peak) * std::ceil(parts / mesh.pipeline) / parts;
  // Queries and outputs are as wide as the stream. Each rank gets at least one key head.
  const double keyShare =
      config.has(keys::model::numKeyValueHeads)
          ? std::max<double>(number(keys::model::numKeyValueHeads), mesh.tensor * mesh.context) /
                number(keys::model::numAttentionHeads)
          : 1;
  // Each expert rank also goes over the rows of the other ranks' experts.
  const double exchange =
      layers *
      (sending(10 * stream, Axes::Tensor) +
       sending(4 * (1 + keyShare) * stream / mesh.tensor, Axes::Context) +
       sending(5 * stream * mesh.expert, Axes::Expert) +
       6 * stream * static_cast<double>(workload.choices) * (mesh.expert - 1) / limits.bandwidth);
  // Products are slow on fewer tokens, so short parts of sequences go through a pipeline together.
  constexpr double leastTokens = 8192;
  const double idle = (mesh.pipeline - 1) / std::clamp(layers, 2.0, 4.0) /
                      std::max(1.0, microBatches * std::min(1.0, tokens / leastTokens));

  const double experts = workload.expertParameters / stageRanks / mesh.expert;
  const double dense = (workload.parameters - workload.expertParameters) / stageRanks;
  const double trained = 1 - workload.frozenParameters / workload.parameters;
  const double inputs =
      stream / mesh.tensor * layers * std::min<double>(mesh.pipeline, microBatches);
  const auto budget = static_cast<double>(target.budget.value_or(INT64_MAX));
  MeshSketch best{mesh};
  for (const int64_t zero : {1, 3}) {
    if (!config.is(keys::parallel::zero, "auto") &&
        (config[keys::parallel::zero] < 2) != (zero == 1))
      continue;
    const double sharded = workload.parameters / mesh.devices();
    const double state =
        zero == 1
            ? (2 + 4 * trained) * (dense + experts) + (4 * trained + slots) * sharded
            : (2 + 8 * trained + slots) * sharded + 12 * (dense + experts) / std::max(layers, 1.0);
    // A tensor rank gathers all of its group's tokens around each block.
    const double least = state + inputs + stream * (6 + 10.0 / mesh.tensor);
    best.leastBytes = std::min(best.leastBytes, least);
    if (least > budget + static_cast<double>(target.hostBudget.value_or(0)))
      continue;
    const double redone = std::clamp((least + 11 * inputs - budget) / (11 * inputs), 0.0, 1.0);
    const double micro = (compute * (1 + redone / 3) + exchange) * (least > budget ? 1.3 : 1);
    const double bytes = zero == 1 ? 6 * trained : 4 + 4 * trained;
    const double weights = sending(bytes * dense, Axes::Replicas) +
                           sending(bytes * experts, without(Axes::Replicas, Axes::Expert));
    const double exposed =
        std::max(0.1 * weights, weights - 0.6 * micro) * (zero == 1 ? 1 : microBatches);
    best.seconds = std::min(best.seconds, micro * microBatches * (1 + idle) + exposed);
  }
  return best;
}

std::vector<MeshSketch> rankMeshes(const Lowering &lowering, const std::vector<Mesh> &meshes) {
  const double slots = 4 * lowering.slotElements() / lowering.workload.parameters;
  std::vector<MeshSketch> sketches;
  for (const Mesh &mesh : meshes)
    // A graph without experts passes any expert axis.
    if (mesh.expert == 1 || lowering.workload.experts ||
        !lowering.config.is(keys::parallel::expert, "auto"))
      sketches.push_back(sketch(lowering, mesh, slots));
  std::ranges::sort(sketches, {},
                    [](const MeshSketch &each) { return std::pair(each.seconds, each.mesh); });
  return sketches;
}

/// The fastest few that take less than `seconds`, and perhaps the one that needs least memory.
std::vector<Mesh> shortList(std::vector<MeshSketch> ranked, double seconds, bool withLeanest) {
  constexpr size_t longest = 3;
  std::vector<MeshSketch> chosen;
  for (const MeshSketch &each : ranked)
    if (chosen.size() < longest && each.seconds < seconds)
      chosen.push_back(each);
  if (withLeanest && !ranked.empty())
    chosen.push_back(std::ranges::min(ranked, {}, &MeshSketch::leastBytes));
  std::ranges::sort(chosen, std::greater(),
                    [](const MeshSketch &each) { return std::pair(each.leastBytes, each.mesh); });
  std::vector<Mesh> meshes;
  for (const MeshSketch &each : chosen)
    if (!llvm::is_contained(meshes, each.mesh))
      meshes.push_back(each.mesh);
  return meshes;
}

bool hasChosenAxis(const Config &config, const Mesh &mesh) {
  return (mesh.context > 1 && config.is(keys::parallel::context, "auto")) ||
         (mesh.expert > 1 && config.is(keys::parallel::expert, "auto")) ||
         (mesh.pipeline > 1 && config.is(keys::parallel::pipeline, "auto"));
}

} // namespace

std::vector<Mesh> firstMeshes(const Lowering &lowering) {
  const std::vector<Mesh> meshes = possibleMeshes(lowering.config);
  return hasChosenAxis(lowering.config, meshes.front())
             ? shortList(rankMeshes(lowering, meshes), INFINITY, /*withLeanest=*/true)
             : meshes;
}

std::vector<Mesh> furtherMeshes(const Lowering &lowering, bool nothingFits) {
  const std::vector<Mesh> first = possibleMeshes(lowering.config);
  if (hasChosenAxis(lowering.config, first.front()))
    return {};
  std::vector<Mesh> others = everyMesh(lowering.config);
  std::erase_if(others, [&](const Mesh &mesh) { return !hasChosenAxis(lowering.config, mesh); });
  if (others.empty())
    return {};
  return shortList(rankMeshes(lowering, others),
                   nothingFits ? INFINITY : rankMeshes(lowering, first).front().seconds,
                   nothingFits);
}

} // namespace gptc
