// The settings that gptc gives NCCL.
#pragma once

namespace gptc::cuda {

/// Sets gptc's defaults for the NCCL variables that neither the environment nor NCCL's
/// configuration files set. NCCL reads each variable once, so call this before creating the first
/// communicator.
void setNcclDefaults();

/// Turns on NCCL's launch ordering across communicators, unless the environment or a configuration
/// file already sets it. Call this before creating the first communicator. Returns whether the
/// ordering is known to be on.
bool askForLaunchOrder();

} // namespace gptc::cuda
