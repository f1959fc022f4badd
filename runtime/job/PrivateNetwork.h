// A network namespace that holds nothing but the loopback interface.
#pragma once

namespace gptc {

/// Whether this system lets `enterPrivateNetwork` succeed.
bool canEnterPrivateNetwork();

/// Moves this process, and so its future children, into a new network namespace. The process must
/// be single-threaded. A failure may leave it partly moved.
bool enterPrivateNetwork();

} // namespace gptc
