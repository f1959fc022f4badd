// How a job is asked to save and stop, and how it says that it has.
#pragma once

#include <csignal>

namespace gptc {

inline constexpr int stopSignals[] = {SIGTERM, SIGINT, SIGUSR1};
inline constexpr int stoppedStatus = 75;

/// A second Ctrl-C ends a job without waiting for its save. One that comes sooner than this is
/// taken for the first again, passed on by a launcher.
inline constexpr double echoSeconds = 1;

/// Must precede every other thread. The signals still have their usual effect.
void watchStopSignals();
/// From now on they are only noted. That lasts, so that a late one cannot change the exit status.
void holdStopSignals();
/// The last one since then, or 0.
int heldStopSignal();

} // namespace gptc
