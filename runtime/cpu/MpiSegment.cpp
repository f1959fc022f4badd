// In a reduce-scatter, each member receives its share of every other member's source, and sums
// those. In an all-gather, each member sends its share to the others. An all-reduce does a
// reduce-scatter and then an all-gather.
#include "runtime/cpu/MpiSegment.h"

#include "runtime/cpu/Elements.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/contract/Half.h"

#include <algorithm>
#include <cassert>
#include <cstring>
#include <utility>

namespace gptc::cpu {

/// The elements in a segment, over all members' shares. Few enough to be summed while in the cache.
static constexpr int64_t segmentElements = 1 << 18;

void checkMpi(int status) {
  if (status == MPI_SUCCESS)
    return;
  char text[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  MPI_Error_string(status, text, &length);
  throw RunError(strFormat("MPI failed: {}", text));
}

static void copyUnlessInPlace(void *destination, const void *source, int64_t bytes) {
  if (destination != source)
    std::memcpy(destination, source, bytes);
}

MpiSegment::MpiSegment(const Mesh &mesh, int rank)
    : mesh(mesh), rank(rank), inboxes(segmentElements) {
  requests.reserve(2 * mesh.devices());
}

int64_t MpiSegment::length(const CollectiveShape &shape) const {
  const int64_t size = mesh.size(shape.axes), each = segmentElements / size;
  return shape.kind == Collective::AllReduce ? each * size : each;
}

void MpiSegment::begin(const CollectiveShape &newShape, const Transfer &newTransfer,
                       int64_t newFirst, int64_t number) {
  shape = newShape;
  transfer = newTransfer;
  first = newFirst;
  count = std::min(length(shape), transfer.count - first);
  members = mesh.size(shape.axes);
  self = mesh.index(shape.axes, rank);
  // Segments reach their second stage in an order that differs between ranks, so order alone cannot
  // match messages. MPI guarantees tags up to 32,767.
  tag = static_cast<int>(number % 32768);

  const auto *source = static_cast<const char *>(transfer.source);
  auto *destination = static_cast<char *>(transfer.destination);
  const Share own = share(self);
  const int64_t inPiece = first * elementBytes(shape.type);
  if (shape.kind == Collective::Slice) {
    copyUnlessInPlace(destination + inPiece, source + own.offset, own.bytes);
  } else if (shape.kind == Collective::AllGather) {
    copyUnlessInPlace(destination + own.offset, source + inPiece, own.bytes);
    gather();
  } else if (shape.kind == Collective::Swap) {
    stage = Stage::Gather;
    exchange(shape.peer, source + inPiece, own.bytes, destination + inPiece, own.bytes);
  } else if (shape.kind == Collective::AllToAll) {
    stage = Stage::Gather;
    for (int distance = 1; distance < members; ++distance) {
      const int member = (self + distance) % members;
      const int64_t offset = share(member).offset;
      exchange(member, source + offset, own.bytes, destination + offset, own.bytes);
    }
    std::memcpy(destination + own.offset, source + own.offset, own.bytes);
  } else {
    scatter();
  }
}

bool MpiSegment::advance() {
  while (stage != Stage::Done) {
    int done = 0;
    checkMpi(MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done,
                         MPI_STATUSES_IGNORE));
    if (!done)
      return false;
    requests.clear();
    if (std::exchange(stage, Stage::Done) == Stage::Scatter) {
      sum();
      if (shape.kind == Collective::AllReduce)
        gather();
    }
  }
  return true;
}

MpiSegment::Share MpiSegment::share(int member) const {
  const int64_t size = elementBytes(shape.type);
  if (shape.kind != Collective::AllReduce)
    return {(member * transfer.count + first) * size, count * size};
  const int64_t start = count * member / members, end = count * (member + 1) / members;
  return {(first + start) * size, (end - start) * size};
}

void MpiSegment::scatter() {
  assert(shape.type == ElementType::F32 || shape.type == ElementType::BF16);
  stage = Stage::Scatter;
  for (int distance = 1; distance < members; ++distance) {
    const int member = (self + distance) % members;
    const Share theirs = share(member);
    exchange(member, static_cast<const char *>(transfer.source) + theirs.offset, theirs.bytes,
             inbox(member), share(self).bytes);
  }
}

void MpiSegment::sum() {
  const Share own = share(self);
  const int64_t size = elementBytes(shape.type), elements = own.bytes / size;
  const void *source = cpu::advance(transfer.source, own.offset);
  void *destination = cpu::advance(transfer.destination,
                                   shape.kind == Collective::AllReduce ? own.offset : first * size);
  // bf16 is summed in f32, in this member's own inbox, and rounded once.
  const bool half = shape.type == ElementType::BF16;
  float *sums = half ? inbox(self) : static_cast<float *>(destination);
  if (half) {
    std::fill_n(sums, elements, 0.0F);
    addRow(sums, source, elements, shape.type);
  } else {
    copyUnlessInPlace(sums, source, own.bytes);
  }
  for (int member = 0; member < members; ++member)
    if (member != self)
      addRow(sums, inbox(member), elements, shape.type);
  if (half)
    std::transform(sums, sums + elements, static_cast<uint16_t *>(destination),
                   [](float sum) { return toHalf(sum, ElementType::BF16); });
}

void MpiSegment::gather() {
  stage = Stage::Gather;
  auto *whole = static_cast<char *>(transfer.destination);
  const Share own = share(self);
  for (int distance = 1; distance < members; ++distance) {
    const int member = (self + distance) % members;
    const Share theirs = share(member);
    exchange(member, whole + own.offset, own.bytes, whole + theirs.offset, theirs.bytes);
  }
}

void MpiSegment::exchange(int member, const char *outgoing, int64_t sent, void *incoming,
                          int64_t received) {
  const int peer = mesh.member(shape.axes, rank, member);
  if (received > 0)
    checkMpi(MPI_Irecv(incoming, static_cast<int>(received), MPI_BYTE, peer, tag, MPI_COMM_WORLD,
                       &requests.emplace_back()));
  if (sent > 0)
    checkMpi(MPI_Isend(outgoing, static_cast<int>(sent), MPI_BYTE, peer, tag, MPI_COMM_WORLD,
                       &requests.emplace_back()));
}

float *MpiSegment::inbox(int member) { return &inboxes[segmentElements / members * member]; }

} // namespace gptc::cpu
