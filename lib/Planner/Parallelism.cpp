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
  return config[keys::train::globalBatch] % (mesh.data * minMicroBatch(config)) == 0;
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
                                      formatCount(mesh.data, "data-parallel rank"));
  const std::string batches = nearestMultiples(batch, mesh.data * micro);
  if (batch % mesh.data == 0)
    throw InputError(strFormat(
        "{} in micro-batches of {}; set 'train.micro_batch' to {}, or 'train.global_batch' to {}",
        start, micro,
        nearest(micro, batch, [&](int64_t size) { return batch / mesh.data % size == 0; }),
        batches));
  // Tensor parallelism can use the devices that the batch cannot be divided among.
  std::vector<int64_t> tensors{mesh.tensor};
  if (config.is(keys::parallel::tensor, "auto"))
    for (int ranks = 2; ranks <= 2 * mesh.devices(); ++ranks)
      if (config.has(keys::model::graph)
              ? config[keys::model::hiddenSize] % ranks == 0 && graphSplitsAmong(config, ranks)
              : !undividedKey(config, ranks))
        tensors.push_back(ranks);
  const auto works = [&](int64_t devices) {
    return llvm::any_of(tensors, [&](int64_t tensor) {
      return devices % tensor == 0 && batch % (devices / tensor * micro) == 0;
    });
  };
  constexpr int64_t maxDevices = 1 << 16;
  throw InputError(strFormat(
      "{} evenly; set 'target.devices' to {}, or 'train.global_batch' to {}", start,
      nearest(mesh.devices(), std::min(batch * tensors.back(), maxDevices), works), batches));
}

Mesh checkedMesh(const Config &config, int64_t tensor) {
  const int64_t devices = config[keys::target::devices];
  checkTensor(config, devices, tensor);
  const Mesh mesh{static_cast<int>(devices / tensor), static_cast<int>(tensor)};
  checkBatch(config, mesh);
  return mesh;
}

} // namespace

std::vector<Mesh> possibleMeshes(const Config &config) {
  if (!config.is(keys::parallel::tensor, "auto"))
    return {checkedMesh(config, config[keys::parallel::tensor])};
  const int64_t devices = config[keys::target::devices];
  std::vector<Mesh> meshes;
  for (int tensor = 1; tensor <= devices; ++tensor)
    if (const Mesh mesh{static_cast<int>(devices / tensor), tensor};
        devices % tensor == 0 && !undividedKey(config, tensor) && sharesBatch(config, mesh) &&
        (!config.has(keys::model::graph) || graphSplitsAmong(config, tensor)))
      meshes.push_back(mesh);
  return meshes.empty() ? std::vector{checkedMesh(config, 1)} : meshes;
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
  const int64_t zero = config[keys::parallel::zero];
  if (mesh.data == 1 && zero > 0 && manifest.hostMemory.gradients == 0)
    lines.push_back(
        strFormat("ZeRO stage {} shards nothing: there is one data-parallel rank", zero));
  if (mesh.data > 1) {
    static constexpr const char *sharded[] = {"nothing is", "the optimizer is",
                                              "the optimizer and gradients are",
                                              "the optimizer, gradients and weights are"};
    lines.push_back(strFormat("data parallel over {} ranks, ZeRO stage {}: {} sharded", mesh.data,
                              zero, sharded[zero]));
    if (zero > 0)
      lines.push_back(strFormat("parameters of up to {} stay whole",
                                formatCount(largestWholeParameter(config), "element")));
  }
  if (mesh.devices() > 1)
    lines.push_back(strFormat("each rank sends {} a step", formatBytes(manifest.bytesSent)));
  return lines;
}

} // namespace gptc
