#include "runtime/train/Tracker.h"

#include <nlohmann/json.hpp>

namespace gptc {

static std::string trackingNeed() { return strFormat("'{}'", keys::log::wandb); }

void Tracker::requireClient(const Config &config) {
  if (config.has(keys::log::wandb))
    callPython("track", {{"project", config[keys::log::wandb]}}, trackingNeed());
}

Tracker::Tracker(const Config &config, const std::filesystem::path &run, int64_t offset)
    : client("track",
             {{"project", config[keys::log::wandb]},
              {"folder", std::filesystem::absolute(run).native()},
              {"offset", offset}},
             trackingNeed()) {}

} // namespace gptc
