// Runs the threads of one block on fibers, and makes them meet at barriers and warp operations.
#pragma once

#include "runtime/emulator/Fault.h"
#include "runtime/emulator/Fiber.h"
#include "runtime/emulator/Intrinsics.h"

#include <array>
#include <cstdlib>
#include <deque>
#include <optional>
#include <vector>

namespace gptc::emulator {

inline constexpr int warpLanes = 32;

/// A thread runs until it must wait. The most recently released threads resume first, so a warp
/// gets as far ahead of the others as the barriers allow, and a missing barrier shows in the
/// results.
class Block {
public:
  static Block &instance();

  /// Sets the kernel and the shape of the blocks that `run` runs.
  void configure(const KernelRecord &kernel, void *const *arguments, dim3 shape);
  /// Runs every thread to its end, or throws the `Fault` that stopped one.
  void run();

  // The remaining public methods are called by the emulated thread that is running.

  void syncBlock(int line);
  /// Takes each lane's operands, which are null for lanes outside the mask.
  using WarpOperation = void (*)(const std::array<void *, warpLanes> &operands);
  /// Waits until every lane of `mask` has come with the same operation, which then runs once.
  void warpRendezvous(uint32_t mask, WarpOperation operation, void *operands);
  int lane() const { return current->number % warpLanes; }

  struct Copy {
    void *destination;
    const void *source; ///< Null for zeros.
    int commits = 0; ///< Commits since the copy started: 1 if it is in the newest committed group.
  };
  std::vector<Copy> &pendingCopies() { return current->copies; }

  /// Stops the block with a fault. The thread's stack is abandoned without unwinding, so the
  /// `values` must own no memory.
  template <typename... Values>
  [[noreturn, gnu::cold]] void fail(cudaError_t status, FormatPattern<Values...> problem,
                                    const Values &...values) {
    fault.emplace(status,
                  strFormat("thread {} {}", current->number, strFormat(problem, values...)));
    current->fiber->suspend();
    std::abort();
  }

private:
  enum class State { Running, AtBarrier, AtWarpOperation, Exited };

  struct Thread {
    int number;
    uint3 index;
    State state = State::Running;
    Fiber *fiber = nullptr;
    uint32_t mask = 0;
    WarpOperation operation = nullptr;
    void *operands = nullptr;
    std::vector<Copy> copies = {};
  };

  static void work(Fiber &fiber);
  void enter(Thread &thread);
  Fiber &idleFiber();
  bool allArrived(const Thread *warp) const;
  /// Shuffles `ready` from index `first` to its end.
  void shuffleReady(size_t first);
  std::string describeDeadlock() const;

  const KernelRecord *kernel = nullptr;
  void *const *arguments = nullptr;
  std::vector<Thread> threads;
  /// For each warp, the mask of lanes waiting at a warp operation.
  std::vector<uint32_t> waitingLanes;
  std::vector<Thread *> unstarted, ready;
  Thread *current = nullptr;
  size_t atBarrier = 0, exited = 0;
  int barrierLine = 0;
  std::optional<Fault> fault;
  std::deque<Fiber> fibers; ///< Kept from one launch to the next.
  std::vector<Fiber *> idle;
};

} // namespace gptc::emulator
