// Measures the machine's peak rates. A CPU reports neither its FMA units nor its clock under load.
#pragma once

#include "support/contract/Floor.h"

namespace gptc::cpu {

class Threads;

/// Runs independent multiply-adds in the generated code's vectors, and returns how many FLOPs.
using FmaLoop = int64_t (*)(int64_t rounds);

/// Takes about a third of a second, and 256 MiB meanwhile.
Limits measureLimits(Threads &threads, FmaLoop fmas);

} // namespace gptc::cpu
