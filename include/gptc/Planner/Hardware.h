// The rates that the cost model works from: the table's, or those under `hardware`.
#pragma once

#include "support/config/Config.h"
#include "support/contract/Devices.h"

#include <string>

namespace gptc {

/// Peak figures, in FLOPs or bytes a second.
struct Hardware {
  std::string gpu; ///< Whose rates these are; empty on the CPU.
  int sm = 0;
  Limits limits;         ///< Of one rank.
  double link = 0;       ///< From one rank to others on its machine.
  double network = 0;    ///< From one machine to others.
  double hostLink = 0;   ///< Between a GPU and its host, each way.
  double hostMemory = 0; ///< Of one machine.
  int64_t ranksPerMachine = 1;
  double productShare = 0.85; ///< Of the peak, in large products.
};

/// `known` is the GPU's entry in the table; without one, another's rates stand in. Throws
/// `InputError`.
Hardware describeGpu(const Config &config, const GpuInfo *known, int64_t ranksPerMachine);
/// Nominal figures for this machine's kind of processor. Nothing is timed, so that every rank and
/// every restart makes the same plan.
Hardware describeCpu(const Config &config, int threads, int64_t ranksPerMachine);

} // namespace gptc
