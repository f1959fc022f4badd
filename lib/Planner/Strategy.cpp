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

std::string Strategy::describe(int64_t devices) const {
  std::vector<std::string> parts{strFormat("micro-batch {}", microBatch)};
  if (devices > 1)
    parts.push_back(strFormat("tensor {}", tensor));
  if (devices > tensor || (offload.optimizer && zero >= 2))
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
  fill(keys::parallel::tensor, tensor);
  fill(keys::memory::offload, offloadWords());
  fill(keys::compiler::rematerialize, !keepsAll);
  if (tileBytes)
    fill(keys::memory::tileSize, tileBytes);
  else
    fill(keys::memory::tileSize, "off");
}

} // namespace gptc
