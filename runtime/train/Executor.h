// Runs a program's entry points on its device, and moves state in and out.
#pragma once

#include "runtime/train/Program.h"
#include "support/Manifest.h"

#include <array>
#include <map>
#include <string_view>
#include <vector>

namespace gptc {

/// The bytes of a state's stored shape.
int64_t storedBytes(const StateInfo &state);

class Executor {
public:
  /// Makes the device and allocates: one arena, or each buffer on its own so that sanitizers see
  /// overruns. Throws `InputError` if the device has too little free. `program` must outlive this.
  Executor(const Program &program, bool separateBuffers);

  /// Makes and prepares the kernels that an entry launches, unless that has been done.
  void prepare(Entry entry);
  /// Queues a prepared entry. Allocates nothing.
  void run(Entry entry);

  const Manifest &manifest() const { return description; }
  Device &device() const { return *owner; }
  int64_t allocatedBytes() const { return allocated; }

  /// Throws `RunError` if the program has no such state.
  const StateInfo &state(std::string_view name) const;
  /// Both copy the whole stored shape.
  void upload(const StateInfo &state, const void *source);
  void download(const StateInfo &state, void *destination);
  /// Copies the elements of an f32 state from `first` on.
  void download(const StateInfo &state, int64_t first, std::span<float> destination);

  /// From "category: implementation" to how many of the kernels prepared so far have it.
  std::map<std::string, int> kernelChoices() const;

private:
  struct Launch {
    Kernel *kernel;
    Call call;
  };

  void allocateBuffers(bool separately);

  const Program &program;
  std::unique_ptr<Device> owner; ///< Declared before the kernels, which must go first.
  Manifest description;
  int64_t allocated = 0;
  std::vector<char *> buffers;
  std::vector<void *> operands;
  std::vector<std::unique_ptr<Kernel>> kernels;
  std::array<std::vector<Launch>, entryCount> launches;
};

} // namespace gptc
