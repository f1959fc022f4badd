// Runs a program's entry points on its device, and moves state in and out.
#pragma once

#include "runtime/core/Communicator.h"
#include "runtime/core/Trial.h"
#include "runtime/job/Job.h"
#include "support/contract/Manifest.h"

#include <array>
#include <cstdio>
#include <map>
#include <string_view>
#include <vector>

namespace gptc {

class Profile;

/// The bytes of a state's stored shape.
int64_t storedBytes(const StateInfo &state);

class Executor {
public:
  /// Makes the device and allocates the arenas. With `separateBuffers`, allocates each buffer on
  /// its own instead, so that sanitizers see overruns. Throws `InputError` if the device or the
  /// host has too little free memory. `whole` and `job` must outlive this.
  Executor(const Program &whole, bool separateBuffers, Job &job = Job::alone(),
           TrialResults trials = {});

  /// Whether the entry launches anything.
  bool has(Entry entry) const { return !program.entries[static_cast<int>(entry)].empty(); }
  /// Makes and prepares the kernels that an entry launches, unless that has been done.
  void prepare(Entry entry);
  /// Queues a prepared entry, or in a pipeline one of its tasks. Allocates no more than its kernels
  /// do, unless it records or profiles.
  void run(Entry entry, int task = 0, int slot = 0);
  /// The buffers that a task of a pipeline sends or receives.
  std::span<const DeviceBytes> messageOf(Entry entry, int task, int slot,
                                         Direction direction) const;

  /// From now on, an entry's second run records it, if the device can, and later runs replay the
  /// recording. The first run lets libraries finish setting up. If recording fails, a warning is
  /// printed to `notices`.
  void useRecordings(std::FILE *notices) { recordingNotices = notices; }
  /// While there is a profile, launches are queued one by one, and timed.
  void setProfile(Profile *target) { profile = target; }

  /// In a pipeline, these are of this rank's stage.
  const Program &tables() const { return program; }
  const Manifest &manifest() const { return description; }
  Device &device() const { return *owner; }
  const Mesh &mesh() const { return program.mesh; }
  Job &job() const { return peers; }
  /// If the launcher does not report it, this is the local rank plus one, which is still exact on
  /// the machine's last rank.
  int ranksOnMachine() const;
  const TrialResults &trials() const { return trialResults; }
  /// The bytes allocated on the device.
  int64_t allocatedBytes() const { return allocated; }

  /// The fastest kind of arithmetic that any of the program's kernels uses.
  Arithmetic arithmetic() const;

  /// Null if the program has no such state.
  const StateInfo *findState(std::string_view name) const;
  /// Throws `RunError` if the program has no such state.
  const StateInfo &state(std::string_view name) const;
  /// This `upload` and `download` copy the state's whole stored shape.
  void upload(const StateInfo &state, const void *source);
  void download(const StateInfo &state, void *destination);
  /// This `upload` and `download` copy a state's elements from index `first` on, converting between
  /// float and a 16-bit state's type.
  void upload(const StateInfo &state, int64_t first, std::span<const float> source);
  void download(const StateInfo &state, int64_t first, std::span<float> destination);
  /// Copies packed rows into a quantized state, from word `first` on.
  void uploadWords(const StateInfo &state, int64_t first, std::span<const uint32_t> source);
  /// For f32 scalars.
  void write(const StateInfo &scalar, double value);
  double read(const StateInfo &scalar);

  /// Counts the kernels prepared so far, keyed by "category: implementation".
  std::map<std::string, int> kernelChoices() const;

private:
  struct Launch {
    const char *name;
    Kernel *kernel;
    Call call;
    std::span<const int32_t> awaited;
  };
  /// An entry, or a task of a pipeline in one slot.
  struct Task {
    std::span<const LaunchInfo> table;
    std::vector<Launch> launches;
    std::vector<DeviceBytes> received, sent;
    bool hasRun = false;
    std::unique_ptr<Recording> recording;
  };

  void checkFreeMemory(int64_t pinned, bool separately) const;
  void allocateBuffers(bool separately);
  char *addressOf(const StateInfo &state) const;
  void copyIn(const StateInfo &state, int64_t offset, const void *source, int64_t bytes);
  void copyOut(const StateInfo &state, int64_t offset, void *destination, int64_t bytes);
  Task prepareTask(std::span<const LaunchInfo> table, int slot);
  std::vector<DeviceBytes> buffersOf(const LaunchInfo &boundary, int slot, Direction direction);
  void launchAll(const Task &task);
  void awaitQueues(std::span<const int32_t> awaited);
  void finishQueues();
  void record(Task &task);

  const Program &program;
  Job &peers;
  TrialResults trialResults;
  // Order matters: recordings must be destroyed before the kernels and the communicator, and those
  // before the device.
  std::unique_ptr<Device> owner;
  std::unique_ptr<Communicator> communicator;
  Manifest description;
  int64_t allocated = 0;
  /// The addresses of the buffers and of the operands, for each slot.
  std::vector<std::vector<char *>> buffers;
  std::vector<std::vector<void *>> operands;
  std::vector<std::unique_ptr<Kernel>> kernels;
  std::array<std::vector<Task>, entryCount> entries; ///< Each task in each of its slots.
  std::FILE *recordingNotices = nullptr;
  Profile *profile = nullptr;
  /// Declared last, so that its destructor waits for the host kernels while they and their operands
  /// still exist.
  std::unique_ptr<Offloader> offloader;
};

} // namespace gptc
