// Live tracking in Weights & Biases. Its own client runs in a process of the Python package, which
// follows metrics.jsonl, so a slow or failing network never holds training up.
#pragma once

#include "support/config/Config.h"
#include "support/system/Python.h"

namespace gptc {

class Tracker {
public:
  /// Throws `InputError` if `log.wandb` is set, and the client is missing.
  static void requireClient(const Config &config);

  /// Sends the records from byte `offset` on. The destructor waits until the last one is sent.
  Tracker(const Config &config, const std::filesystem::path &run, int64_t offset);
  /// Without this, the run is shown as failed.
  void noteSuccess() const { client.tell("succeeded"); }

private:
  BackgroundPython client;
};

} // namespace gptc
