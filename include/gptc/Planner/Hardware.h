// The rates that the cost model uses, from the GPU table or the `hardware` configuration keys.
#pragma once

#include "support/config/Config.h"
#include "support/contract/Devices.h"
#include "support/contract/Target.h"

#include <string>

namespace gptc {

/// Peak figures, in FLOPs or bytes a second.
struct Hardware {
  std::string gpu; ///< The GPU's name; empty on the CPU.
  int sm = 0;
  Limits limits;         ///< Peak compute and memory rates of one rank.
  double link = 0;       ///< From one rank to others on its machine.
  double network = 0;    ///< From one machine to others.
  double hostLink = 0;   ///< Between a GPU and its host, each way.
  double hostMemory = 0; ///< Host memory bandwidth of one machine.
  int64_t ranksPerMachine = 1;
  double productShare = 0.85; ///< The fraction of the peak FLOP rate that large GEMMs reach.
};

/// `known` is the GPU's table entry; if it is null, the reference GPU's rates are used. Throws
/// `InputError`.
Hardware describeGpu(const Config &config, const GpuInfo *known, int64_t ranksPerMachine);
/// Nominal figures for this machine's kind of processor. Nothing is timed, so that every rank and
/// every restart makes the same plan.
Hardware describeCpu(const Config &config, int threads, CpuUnit unit, int64_t ranksPerMachine);

} // namespace gptc
