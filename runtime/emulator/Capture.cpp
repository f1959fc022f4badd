// Builds a graph whose branches are the captured streams.
#include "runtime/emulator/Capture.h"

#include <algorithm>

namespace gptc::emulator {
namespace {

uint64_t capturesBegun = 0;

} // namespace

Capture::Capture(cudaStream_t origin) : number(capturesBegun++), streams{origin} {}

size_t Capture::branchOf(cudaStream_t stream) const {
  return std::ranges::find(streams, stream) - streams.begin();
}

bool Capture::includes(cudaStream_t stream) const { return branchOf(stream) < streams.size(); }

void Capture::append(Graph::Node node) {
  if (spoilt)
    throw Fault(*spoilt);
  nodes.push_back(std::move(node));
}

CapturedPoint Capture::add(cudaStream_t stream, Work work) {
  append({branchOf(stream), std::nullopt, std::move(work)});
  return {number, nodes.size() - 1};
}

void Capture::waitEvent(cudaStream_t stream, CapturedPoint point) {
  if (!includes(stream))
    streams.push_back(stream);
  append({branchOf(stream), point.node, nullptr});
}

void Capture::spoil(cudaError_t status, const std::string &message) {
  spoilt.emplace(cudaErrorStreamCaptureInvalidated, message);
  throw Fault(status, message);
}

bool Capture::isJoined() const {
  // Walk the nodes backwards. A branch is joined up to its last node that a joined node waits for.
  std::vector<bool> joined(streams.size()), awaited(nodes.size());
  joined[0] = true;
  for (size_t i = nodes.size(); i-- > 0;) {
    const Graph::Node &node = nodes[i];
    if (awaited[i])
      joined[node.branch] = true;
    if (!joined[node.branch] && node.work)
      return false;
    if (joined[node.branch] && node.after)
      awaited[*node.after] = true;
  }
  return std::ranges::count(joined, false) == 0;
}

Graph Capture::end() && {
  if (thread != std::this_thread::get_id())
    throw Fault(cudaErrorStreamCaptureWrongThread, "the capture began on another thread");
  if (spoilt)
    throw Fault(*spoilt);
  if (!isJoined())
    throw Fault(cudaErrorStreamCaptureUnjoined,
                "a stream that was forked in the capture has not been joined to its origin");
  return {std::make_shared<const std::vector<Graph::Node>>(std::move(nodes)), streams.size(),
          std::move(leases)};
}

} // namespace gptc::emulator
