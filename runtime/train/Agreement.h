// Checks that every rank was asked to do the same as rank 0. All ranks make the same calls, and a
// rank that differs from rank 0 throws `InputError`.
#pragma once

#include "runtime/core/Program.h"
#include "runtime/job/Broadcasts.h"
#include "support/config/Config.h"

namespace gptc {

/// Checks that `value` equals rank 0's. `what` names the value in the error message.
void requireSame(Job &job, const std::string &what, const std::string &value);

/// `target.threads` may differ, and so may paths, since each machine may keep its files elsewhere.
void requireSameConfig(Job &job, const Config &config);

/// Each entry must issue the same collectives in the same order, between the same kernels.
void requireSameProgram(Job &job, const Program &program);

} // namespace gptc
