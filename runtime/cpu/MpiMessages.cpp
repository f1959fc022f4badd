#include "runtime/cpu/MpiMessages.h"

#include "runtime/cpu/MpiSegment.h"

#include <algorithm>

namespace gptc::cpu {

void MpiMessages::start(Direction direction, int stage, std::span<const DeviceBytes> buffers) {
  // MPI counts in `int`. No collective's segment has this tag.
  constexpr size_t mostBytes = 1 << 30;
  constexpr int tag = 3;
  const int peer = mesh.member(Axes::Pipeline, rank, stage);
  for (const DeviceBytes buffer : buffers) {
    for (size_t first = 0; first < buffer.size(); first += mostBytes) {
      const auto count = static_cast<int>(std::min(mostBytes, buffer.size() - first));
      MPI_Request *request = &requests.emplace_back();
      checkMpi(
          direction == Direction::Send
              ? MPI_Issend(&buffer[first], count, MPI_BYTE, peer, tag, MPI_COMM_WORLD, request)
              : MPI_Irecv(&buffer[first], count, MPI_BYTE, peer, tag, MPI_COMM_WORLD, request));
    }
  }
  ends.push_back(requests.size());
}

bool MpiMessages::isDone(int64_t number) {
  const size_t first = number > 1 ? ends[number - 2] : 0;
  int done = 0;
  checkMpi(MPI_Testall(static_cast<int>(ends[number - 1] - first), requests.data() + first, &done,
                       MPI_STATUSES_IGNORE));
  return done;
}

bool MpiMessages::advance() {
  // Testing any request moves all of them on.
  while (firstOpen < ends.size() && isDone(static_cast<int64_t>(firstOpen) + 1))
    ++firstOpen;
  return firstOpen == ends.size();
}

void MpiMessages::clear() {
  requests.clear();
  ends.clear();
  firstOpen = 0;
}

} // namespace gptc::cpu
