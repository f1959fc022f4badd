// The signals that ask a job to save and stop, and the exit status that reports such a stop.
#pragma once

#include <csignal>

namespace gptc {

inline constexpr int stopSignals[] = {SIGTERM, SIGINT, SIGUSR1};
inline constexpr int stoppedStatus = 75;

/// A second Ctrl-C ends a job without waiting for its save. A SIGINT within this time of the first
/// is treated as a duplicate that a launcher forwarded.
inline constexpr double echoSeconds = 1;

/// Starts the thread that receives the stop signals. Must be called before any other thread starts.
/// The signals still have their usual effect.
void watchStopSignals();
/// From now on, stop signals are only recorded. This is permanent, so that a late signal cannot
/// change the exit status.
void holdStopSignals();
/// Returns the last stop signal received since `holdStopSignals`, or 0.
int heldStopSignal();

/// From now on, Ctrl-C is only recorded, however often it comes.
void recordInterrupts();
/// Whether Ctrl-C was recorded since the last call.
bool takeInterrupt();

} // namespace gptc
