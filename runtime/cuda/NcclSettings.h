// The settings that gptc gives NCCL.
#pragma once

namespace gptc::cuda {

/// Sets the variables that neither the environment nor NCCL's configuration files do. NCCL reads
/// each once, so this comes before its first communicator.
void setNcclDefaults();

/// The same for NCCL's ordering of launches across communicators. Returns whether it is surely on.
bool askForLaunchOrder();

} // namespace gptc::cuda
