// The queues of work that runs beside a device's own kernels.
#pragma once

#include "support/contract/Mesh.h"

namespace gptc {

/// Offloading has a queue for each direction of the link, and one for the host's own kernels.
///
/// A transfer copies as many ranges as it has rows. Inputs: their sources. Outputs: their
/// destinations. Immediates: the low and the high word of each one's bytes.
enum class OffloadQueue { ToHost, ToDevice, Host };

/// The collectives' queues come first. Work on one queue finishes in order.
inline constexpr int queueCount = collectiveQueues + 3;
constexpr int queueOf(OffloadQueue queue) { return collectiveQueues + static_cast<int>(queue); }

} // namespace gptc
