#include "gptc/Planner/Parallelism.h"

#include "gptc/Planner/Lowering.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Suggest.h"

#include <algorithm>

namespace gptc {
namespace {

std::string nearestMultiples(int64_t value, int64_t factor) {
  const int64_t below = value / factor * factor;
  return below ? strFormat("{} or {}", below, below + factor) : std::to_string(factor);
}

/// The first model size key whose value `ranks` does not divide, if there is one.
std::optional<TypedKey<int64_t>> undividedKey(const Config &config, int64_t ranks) {
  for (const TypedKey<int64_t> key :
       {keys::model::numAttentionHeads, keys::model::numKeyValueHeads,
        keys::model::intermediateSize, keys::model::moeIntermediateSize,
        keys::model::linearNumKeyHeads})
    if (config.has(key) && config[key] % ranks)
      return key;
  return std::nullopt;
}

int64_t minMicroBatch(const Config &config) {
  return config.is(keys::train::microBatch, "auto") ? 1 : config[keys::train::microBatch];
}

bool sharesBatch(const Config &config, const Mesh &mesh) {
  return config[keys::train::globalBatch] % (mesh.dataRanks() * minMicroBatch(config)) == 0;
}

void checkTensor(const Config &config, int64_t devices, int64_t tensor) {
  const auto works = [&](int64_t ranks) {
    return devices % ranks == 0 && !undividedKey(config, ranks);
  };
  if (works(tensor))
    return;
  const std::string advice =
      strFormat("; set 'parallel.tensor' to {}", nearest(tensor, devices, works));
  const auto key = undividedKey(config, tensor);
  if (!key)
    throw InputError(strFormat("'parallel.tensor' is {}, which does not divide 'target.devices', "
                               "{}{}, or 'target.devices' to {}",
                               tensor, devices, advice, nearestMultiples(devices, tensor)));
  throw InputError(strFormat("'parallel.tensor' is {}, which does not divide '{}', {}{}", tensor,
                             *key, config[*key], advice));
}

void checkBatch(const Config &config, const Mesh &mesh) {
  const int64_t batch = config[keys::train::globalBatch];
  const int64_t micro = minMicroBatch(config);
  if (sharesBatch(config, mesh))
    return;
  const std::string start = strFormat("'train.global_batch' is {}, which {} cannot share", batch,
                                      formatCount(mesh.dataRanks(), "data-parallel rank"));
  const std::string batches = nearestMultiples(batch, mesh.dataRanks() * micro);
  if (batch % mesh.dataRanks() == 0)
    throw InputError(strFormat(
        "{} in micro-batches of {}; set 'train.micro_batch' to {}, or 'train.global_batch' to {}",
        start, micro,
        nearest(micro, batch, [&](int64_t size) { return batch / mesh.dataRanks() % size == 0; }),
        batches));
  // Tensor parallelism can use the devices that the batch cannot be divided among.
  std::vector<int64_t> tensors{mesh.tensor};
  if (config.is(keys::parallel::tensor, "auto"))
    for (int ranks = 2; ranks <= 2 * mesh.devices(); ++ranks)
      if (!undividedKey(config, ranks) &&
          (!isCheckedByCompiling(config) || (config[keys::model::hiddenSize] % ranks == 0 &&
                                             graphSplitsOver(config, {.tensor = ranks}))))
        tensors.push_back(ranks);
  const auto works = [&](int64_t devices) {
    return llvm::any_of(tensors, [&](int64_t tensor) {
      const int64_t each = tensor * mesh.context * mesh.pipeline;
      return devices % (each * mesh.expert) == 0 && batch % (devices / each * micro) == 0;
    });
  };
  constexpr int64_t maxDevices = 1 << 16;
  throw InputError(strFormat(
      "{} evenly; set 'target.devices' to {}, or 'train.global_batch' to {}", start,
      nearest(mesh.devices(),
              std::min(batch * tensors.back() * mesh.context * mesh.pipeline, maxDevices), works),
      batches));
}

struct AxisKey {
  TypedKey<int64_t> key;
  int Mesh::*size;
};
constexpr AxisKey axisKeys[] = {{keys::parallel::tensor, &Mesh::tensor},
                                {keys::parallel::context, &Mesh::context},
                                {keys::parallel::expert, &Mesh::expert},
                                {keys::parallel::pipeline, &Mesh::pipeline}};

/// Why a built-in family cannot take the mesh's context, expert or pipeline axis.
struct Obstacle {
  AxisKey axis;
  std::string reason;
};

std::optional<Obstacle> findObstacle(const Config &config, const Mesh &mesh) {
  const auto &[tensor, context, expert, pipeline] = axisKeys;
  const auto undivided = [&](TypedKey<int64_t> key) {
    return strFormat("does not divide '{}', {}", key, config[key]);
  };
  if (config[keys::train::seqLen] % mesh.context)
    return Obstacle{context, undivided(keys::train::seqLen)};
  if (mesh.pipeline > 1 && config[keys::compiler::generate])
    return Obstacle{pipeline, "cannot generate text"};
  if (config.has(keys::model::graph))
    return std::nullopt;
  for (const TypedKey<int64_t> key :
       {keys::model::numAttentionHeads, keys::model::linearNumValueHeads})
    if (config.has(key) && config[key] / mesh.tensor % mesh.context)
      return Obstacle{
          context, undivided(key) +
                       (mesh.tensor > 1 ? strFormat(", over {} tensor ranks", mesh.tensor) : "")};
  if (mesh.expert > 1 && !config.has(keys::model::numLocalExperts))
    return Obstacle{expert, "needs a model with experts"};
  if (mesh.expert > 1 && config[keys::model::numLocalExperts] % mesh.expert)
    return Obstacle{expert, undivided(keys::model::numLocalExperts)};
  // A teacher's layers are shared out too, and only compiling counts them.
  const int64_t chunks = mesh.pipeline * statedOrOne(config, keys::parallel::interleave);
  if (const int64_t layers = config[keys::model::numHiddenLayers];
      mesh.pipeline > 1 && chunks > layers + 1 && !config.has(keys::distill::teacher))
    return Obstacle{pipeline, strFormat("makes {} chunks, but the model has only {} and a head",
                                        chunks, formatCount(layers, "layer"))};
  return std::nullopt;
}

/// The mesh in which every `auto` is 1. Throws `InputError` unless it works.
Mesh checkedMesh(const Config &config) {
  const int64_t devices = config[keys::target::devices];
  Mesh mesh;
  for (const auto &[key, size] : axisKeys)
    mesh.*size = static_cast<int>(std::min(statedOrOne(config, key), devices + 1));
  checkTensor(config, devices, statedOrOne(config, keys::parallel::tensor));
  int64_t taken = 1;
  for (const auto &[key, size] : axisKeys) {
    if (const int64_t ranks = statedOrOne(config, key); devices % (taken * ranks))
      throw InputError(strFormat(
          "'{}' is {}, which does not divide {}; set it to {}, or 'target.devices' to {}", key,
          ranks,
          taken > 1
              ? strFormat("the {} that the other axes leave of 'target.devices'", devices / taken)
              : strFormat("'target.devices', {}", devices),
          nearest(ranks, devices, [&](int64_t each) { return devices % (taken * each) == 0; }),
          nearestMultiples(devices, taken * ranks)));
    taken *= mesh.*size;
  }
  mesh.data = static_cast<int>(devices / taken);
  if (const std::optional<Obstacle> obstacle = findObstacle(config, mesh)) {
    const auto works = [&](int64_t ranks) {
      Mesh other = mesh;
      other.*obstacle->axis.size = static_cast<int>(ranks);
      const std::optional<Obstacle> still = findObstacle(config, other);
      return int64_t{mesh.data} * mesh.*obstacle->axis.size % ranks == 0 &&
             (!still || still->axis.size != obstacle->axis.size);
    };
    const int ranks = mesh.*obstacle->axis.size;
    throw InputError(strFormat("'{}' is {}, which {}; set it to {}", obstacle->axis.key, ranks,
                               obstacle->reason, nearest(ranks, devices, works)));
  }
  checkBatch(config, mesh);
  return mesh;
}

/// Appends each mesh that works, with the axes of `mesh` that come before `open`.
void addMeshes(const Config &config, Mesh mesh, llvm::ArrayRef<AxisKey> open, bool choosesAll,
               std::vector<Mesh> &meshes) {
  if (open.empty()) {
    if (!undividedKey(config, mesh.tensor) && !findObstacle(config, mesh) &&
        sharesBatch(config, mesh) &&
        (!isCheckedByCompiling(config) || graphSplitsOver(config, mesh)))
      meshes.push_back(mesh);
    return;
  }
  const auto &[key, size] = open.front();
  const bool chooses = config.is(key, "auto") && (choosesAll || size == &Mesh::tensor);
  const int left = mesh.data;
  for (int ranks = 1; ranks <= left; ++ranks) {
    if (left % ranks || (!chooses && ranks != statedOrOne(config, key)))
      continue;
    mesh.*size = ranks;
    mesh.data = left / ranks;
    addMeshes(config, mesh, open.drop_front(), choosesAll, meshes);
  }
}

std::vector<Mesh> findMeshes(const Config &config, bool choosesAll) {
  std::vector<Mesh> meshes;
  addMeshes(config, {static_cast<int>(config[keys::target::devices])}, axisKeys, choosesAll,
            meshes);
  return meshes;
}

} // namespace

int64_t statedOrOne(const Config &config, TypedKey<int64_t> key) {
  return config.is(key, "auto") ? 1 : config[key];
}

std::vector<Mesh> everyMesh(const Config &config) {
  // The other axes save the memory and the traffic of training.
  return findMeshes(config, /*choosesAll=*/config[keys::compiler::backward]);
}

std::vector<Mesh> possibleMeshes(const Config &config) {
  std::vector<Mesh> meshes = findMeshes(config, /*choosesAll=*/false);
  if (meshes.empty())
    meshes = everyMesh(config);
  return meshes.empty() ? std::vector{checkedMesh(config)} : meshes;
}

std::vector<std::string> assignmentsFor(const Mesh &mesh) {
  std::vector<std::string> assignments{setTo(keys::target::devices, mesh.devices())};
  for (const auto &[key, size] : axisKeys)
    assignments.push_back(setTo(key, mesh.*size));
  return assignments;
}

int64_t largestWholeParameter(const Config &config) {
  // The default covers every gain and bias, but no matrix.
  constexpr int64_t widths = 10;
  return config.is(keys::parallel::keepWhole, "auto") ? widths * config[keys::model::hiddenSize]
                                                      : config[keys::parallel::keepWhole];
}

std::vector<std::string> describeParallelism(const Config &config, const Mesh &mesh,
                                             const Manifest &manifest) {
  std::vector<std::string> lines;
  if (mesh.tensor > 1)
    lines.push_back(
        strFormat("tensor parallel over {} ranks: heads, MLP, vocabulary, and the tokens of norms",
                  mesh.tensor));
  if (mesh.tensor > 1 && mesh.devices() > config[keys::target::devicesPerNode] &&
      config[keys::target::devicesPerNode] % mesh.tensor)
    lines.emplace_back("warning: tensor ranks are on different machines, which is slow; choose a "
                       "'parallel.tensor' that divides 'target.devices_per_node'");
  if (mesh.context > 1)
    lines.push_back(strFormat("context parallel over {} ranks: {} of each sequence, and for "
                              "attention a share of the heads",
                              mesh.context,
                              formatCount(config[keys::train::seqLen] / mesh.context, "token")));
  if (mesh.expert > 1)
    lines.push_back(strFormat("expert parallel over {} of the data-parallel ranks", mesh.expert));
  const int64_t zero = config[keys::parallel::zero];
  const int replicas = mesh.size(Axes::Replicas);
  if (replicas == 1 && zero > 0 && manifest.hostMemory.gradients == 0)
    lines.push_back(
        strFormat("ZeRO stage {} shards nothing: there is one data-parallel rank", zero));
  if (replicas > 1) {
    static constexpr const char *sharded[] = {"nothing is", "the optimizer is",
                                              "the optimizer and gradients are",
                                              "the optimizer, gradients and weights are"};
    lines.push_back(strFormat("data {}parallel over {} ranks, ZeRO stage {}: {} sharded",
                              mesh.context > 1 ? "and context " : "", replicas, zero,
                              sharded[zero]));
    if (zero > 0)
      lines.push_back(strFormat("parameters of up to {} stay whole",
                                formatCount(largestWholeParameter(config), "element")));
  }
  if (mesh.devices() > 1)
    lines.push_back(strFormat("each rank sends {} a step", formatBytes(manifest.bytesSent)));
  return lines;
}

} // namespace gptc
