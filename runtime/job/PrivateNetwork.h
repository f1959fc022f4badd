// A network namespace that holds nothing but the loopback interface.
#pragma once

namespace gptc {

/// Whether this system lets `enterPrivateNetwork` succeed.
bool canEnterPrivateNetwork();

/// Moves this process, which must have one thread, and so its future children. A failure may leave
/// it half moved.
bool enterPrivateNetwork();

} // namespace gptc
