#include "gptc/Planner/Strategy.h"

#include "support/base/Format.h"

namespace gptc {

static constexpr std::pair<const char *, bool Offloads::*> offloadNames[] = {
    {"optimizer", &Offloads::optimizer},
    {"parameters", &Offloads::parameters},
    {"activations", &Offloads::activations}};

Offloads statedOffloads(const Config &config) {
  Offloads offloads;
  for (const auto &[name, member] : offloadNames)
    offloads.*member = llvm::is_contained(config[keys::memory::offload], name);
  return offloads;
}

const char *Strategy::recomputeWord() const {
  constexpr const char *words[] = {"none", "selective", "full"};
  return words[static_cast<int>(recompute)];
}

std::vector<std::string> Strategy::offloadWords() const {
  std::vector<std::string> words;
  for (const auto &[name, member] : offloadNames)
    if (offload.*member)
      words.emplace_back(name);
  return words;
}

int64_t Strategy::expectedSlots(const Config &config) const {
  const int64_t stages = mesh.pipeline;
  const int64_t most = interleave == 1 ? stages + defers : (interleave + 1) * stages;
  return stages == 1 ? 1 : std::min(most, microBatches(config) * interleave);
}

std::string Strategy::describe() const {
  std::vector<std::string> parts{strFormat("micro-batch {}", microBatch)};
  for (const Mesh::Axis &axis : Mesh::axes)
    if (axis.bit == Axes::Tensor ? mesh.devices() > 1
                                 : axis.bit != Axes::Data && mesh.size(axis.bit) > 1)
      parts.push_back(strFormat("{} {}", axis.name, mesh.size(axis.bit)));
  if (interleave > 1)
    parts.push_back(strFormat("{} chunks a stage", interleave));
  if (defers)
    parts.emplace_back("weight gradients put off");
  if (mesh.size(Axes::Replicas) > 1 || (offload.optimizer && zero >= 2))
    parts.push_back(strFormat("ZeRO {}", zero));
  parts.push_back(lossChunk ? "loss chunk " + formatCount(lossChunk) : "whole logits");
  parts.push_back(
      strFormat("{} recomputation", recompute == Recompute::None ? "no" : recomputeWord()));
  if (recomputeLayers)
    parts.push_back(formatCount(recomputeLayers, "layer") + " redone twice");
  if (keepsAll)
    parts.emplace_back("norms and activations kept");
  if (tileBytes)
    parts.push_back("tiles of " + formatBytes(tileBytes));
  if (offload.any())
    parts.push_back(join(offloadWords(), " + ") + " offloaded");
  return join(parts, ", ");
}

void Strategy::settle(Config &config) const {
  const auto fill = [&](auto key, const auto &value) {
    if (!config.is(key, "auto"))
      return;
    if constexpr (std::is_convertible_v<decltype(value), std::string_view>)
      config.setText(key, value);
    else
      config.set(key, value);
  };
  fill(keys::train::microBatch, microBatch);
  fill(keys::memory::lossChunk, lossChunk);
  fill(keys::memory::recompute, recomputeWord());
  if (recompute == Recompute::Selective)
    fill(keys::memory::recomputeBytes, recomputeBytes);
  fill(keys::memory::recomputeLayers, recomputeLayers);
  fill(keys::parallel::zero, zero);
  fill(keys::parallel::tensor, mesh.tensor);
  fill(keys::parallel::context, mesh.context);
  fill(keys::parallel::expert, mesh.expert);
  fill(keys::parallel::pipeline, mesh.pipeline);
  fill(keys::parallel::interleave, interleave);
  fill(keys::parallel::deferWeightGradients, defers);
  fill(keys::memory::offload, offloadWords());
  fill(keys::compiler::rematerialize, !keepsAll);
  if (tileBytes)
    fill(keys::memory::tileSize, tileBytes);
  else
    fill(keys::memory::tileSize, "off");
}

} // namespace gptc
