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
    offloads.*member = llvm::is_contained(config.words("memory.offload"), name);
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
  std::vector<std::string> parts{concat("micro-batch ", microBatch)};
  if (devices > 1)
    parts.push_back(concat("tensor ", tensor));
  if (devices > tensor || (offload.optimizer && zero >= 2))
    parts.push_back(concat("ZeRO ", zero));
  parts.push_back(lossChunk ? "loss chunk " + formatCount(lossChunk) : "whole logits");
  parts.push_back(concat(recompute == Recompute::None ? "no" : recomputeWord(), " recomputation"));
  if (keepsAll)
    parts.emplace_back("norms and activations kept");
  if (tileBytes)
    parts.push_back("tiles of " + formatBytes(tileBytes));
  if (offload.any())
    parts.push_back(join(offloadWords(), " + ") + " offloaded");
  return join(parts, ", ");
}

void Strategy::settle(Config &config) const {
  const auto fill = [&](const char *key, const auto &value) {
    if (config.is(key, "auto"))
      config.set(key, value);
  };
  fill("train.micro_batch", microBatch);
  fill("memory.loss_chunk", lossChunk);
  fill("memory.recompute", recomputeWord());
  if (recompute == Recompute::Selective)
    fill("memory.recompute_bytes", recomputeBytes);
  fill("parallel.zero", zero);
  fill("parallel.tensor", tensor);
  fill("memory.offload", offloadWords());
  if (config.is("compiler.rematerialize", "auto"))
    config.setFlag("compiler.rematerialize", !keepsAll);
  if (tileBytes)
    fill("memory.tile_size", tileBytes);
  else
    fill("memory.tile_size", "off");
}

} // namespace gptc
