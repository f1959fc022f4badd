// Stream capture: the graph that it builds, and the rules that it enforces.
#pragma once

#include "runtime/emulator/Fault.h"

#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

namespace gptc::emulator {

/// May touch device memory, and throw `Fault` or `Stall`.
using Work = std::function<void()>;

/// Captured work, with the arguments that it had at capture time.
struct Graph {
  struct Node {
    /// A branch is one captured stream, whose nodes run in order. Branch 0 is the stream on which
    /// the capture began.
    size_t branch;
    std::optional<size_t> after; ///< An earlier node that must also be done.
    Work work;                   ///< Empty if the node only orders others.
  };

  std::shared_ptr<const std::vector<Node>> nodes;
  size_t branches;
  /// One reference to its communicator's lease per captured collective. The reference count tells a
  /// communicator whether a graph still uses it.
  std::vector<std::shared_ptr<void>> leases;
};

/// Where an event was recorded in a capture.
struct CapturedPoint {
  uint64_t capture;
  size_t node;
};

class Capture {
public:
  explicit Capture(cudaStream_t origin);

  bool beganOn(cudaStream_t stream) const { return streams.front() == stream; }
  /// Whether `stream` is the origin, or has been forked from it.
  bool includes(cudaStream_t stream) const;
  bool includes(CapturedPoint point) const { return point.capture == number; }

  CapturedPoint add(cudaStream_t stream, Work work);
  void keep(std::shared_ptr<void> lease) { leases.push_back(std::move(lease)); }
  /// Makes `stream` wait for `point`, adding the stream to the capture if it is not yet part of it.
  void waitEvent(cudaStream_t stream, CapturedPoint point);

  /// Throws a `Fault` and invalidates the capture, so that all later operations on it fail.
  [[noreturn]] void spoil(cudaError_t status, const std::string &message);
  Graph end() &&;

private:
  size_t branchOf(cudaStream_t stream) const;
  void append(Graph::Node node);
  /// Whether the origin stream's last node depends on all of the captured work.
  bool isJoined() const;

  uint64_t number;
  std::thread::id thread = std::this_thread::get_id();
  std::vector<cudaStream_t> streams; ///< Indexed by branch.
  std::vector<Graph::Node> nodes;
  std::vector<std::shared_ptr<void>> leases;
  std::optional<Fault> spoilt;
};

} // namespace gptc::emulator
