// The queues for work that runs concurrently with a device's own kernels.
#pragma once

#include "support/contract/Mesh.h"

namespace gptc {

/// Offloading has a queue for each direction of the host link, and one for kernels on the host.
///
/// A transfer's row count is the number of ranges that it copies. Inputs: their sources. Outputs:
/// their destinations. Immediates: the low and the high word of each range's size in bytes.
enum class OffloadQueue { ToHost, ToDevice, Host };

/// The collectives' queues come first. Work on one queue finishes in order.
inline constexpr int queueCount = collectiveQueues + 3;
constexpr int queueOf(OffloadQueue queue) { return collectiveQueues + static_cast<int>(queue); }

} // namespace gptc
