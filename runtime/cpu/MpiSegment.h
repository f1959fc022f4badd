// A bounded part of one collective, made of MPI's non-blocking sends and receives.
//
// MPI's own collectives promise neither the same bits on every rank nor a bound on their temporary
// memory, and count in `int`. Here one rank sums each element, in a fixed order, and the traffic
// equals that of a ring algorithm.
#pragma once

#include "runtime/core/Communicator.h"

#include <mpi.h>
#include <vector>

namespace gptc::cpu {

/// Throws `RunError` for a status other than success.
void checkMpi(int status);

/// Allocates nothing once constructed.
class MpiSegment {
public:
  MpiSegment(const Mesh &mesh, int rank);

  /// How many of a transfer's `count` elements one segment covers.
  int64_t length(const CollectiveShape &shape) const;

  /// Starts the segment at element `first`. Its ranks must give a segment the same `number`, which
  /// selects the MPI tag, and must give other numbers to the other segments that are in flight.
  void begin(const CollectiveShape &shape, const Transfer &transfer, int64_t first, int64_t number);
  /// Does what can be done without waiting. True once the segment is finished.
  bool advance();

private:
  /// The bytes that one member of the group sums or owns, as an offset into a whole tensor.
  struct Share {
    int64_t offset, bytes;
  };
  enum class Stage { Scatter, Gather, Done };

  Share share(int member) const;
  void scatter();
  void sum();
  void gather();
  void exchange(int member, const char *outgoing, int64_t sent, void *incoming, int64_t received);
  float *inbox(int member);

  const Mesh mesh;
  const int rank;
  std::vector<float> inboxes;
  std::vector<MPI_Request> requests;

  Stage stage = Stage::Done;
  CollectiveShape shape{};
  Transfer transfer{};
  int64_t first = 0, count = 0;
  int members = 0, self = 0, tag = 0;
};

} // namespace gptc::cpu
