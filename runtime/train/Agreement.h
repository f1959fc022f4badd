// Checks that every rank was asked to do the same as rank 0. All ranks make the same calls, and one
// that differs throws `InputError`.
#pragma once

#include "runtime/train/Job.h"
#include "runtime/train/Program.h"
#include "support/Config.h"

namespace gptc {

/// Gives every rank the text of rank 0.
std::string broadcastText(Job &job, std::string text);

/// `what` names the value in the message.
void requireSame(Job &job, const std::string &what, const std::string &value);

/// `target.threads` may differ, and so may paths, since each machine may keep its files elsewhere.
void requireSameConfig(Job &job, const Config &config);

/// Each entry must issue the same collectives in the same order, between the same kernels.
void requireSameProgram(Job &job, const Program &program);

/// Compares the size of each rank's `file`, and samples of its bytes.
void requireSameFile(Job &job, const std::string &what, const std::filesystem::path &file);

} // namespace gptc
