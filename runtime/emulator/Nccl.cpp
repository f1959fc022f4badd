// Stand-ins for NCCL's functions, under NVIDIA's own declarations. Before each collective all of
// the job's ranks compare what they are about to do, so that a mismatch is an error, not a hang.
#include "runtime/emulator/Collectives.h"
#include "runtime/emulator/Gpu.h"
#include "runtime/emulator/Streams.h"
#include "support/system/Launcher.h"

#include <nccl.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <utility>

using namespace gptc;
using namespace gptc::emulator;

struct ncclComm { // NOLINT(readability-identifier-naming): nccl.h names it.
  std::vector<int> members;
  size_t place;
  int number; ///< Assigned in creation order, so the communicators from one split share a number.
  bool isWarm = false;
  Milestone closed = std::make_shared<bool>(false);
  std::shared_ptr<void> lease = std::make_shared<char>();
};

namespace {

/// What the communicators of one `ncclCommInitRank` and its splits share.
struct World {
  Peers peers;
  int made = 0, open = 0;
  std::optional<Fault> failure = std::nullopt; ///< Set when a queued collective fails.
  Mark latest = {}; ///< The end of the last NCCL group, if implicit launch ordering is on.
};

struct Request {
  Operation operation;
  ncclComm_t communicator;
  cudaStream_t stream;
};

struct Library {
  std::optional<Listener> listener;
  std::optional<World> world;
  int groupDepth = 0;
  std::vector<Request> group;
  std::string lastMessage;
};

Library &library() {
  static Library instance;
  return instance;
}

World &world() { return *library().world; }

ncclResult_t reportToNccl(const Fault &fault) {
  library().lastMessage = std::string("emulator: ") + fault.what();
  return fault.status == cudaErrorInvalidValue      ? ncclInvalidUsage
         : fault.status == cudaErrorOperatingSystem ? ncclSystemError
                                                    : ncclUnhandledCudaError;
}

template <typename Body>
ncclResult_t ncclCall(Body body) {
  try {
    body();
  } catch (const Fault &fault) {
    return reportToNccl(fault);
  }
  return ncclSuccess;
}

/// Checks that all ranks are making the same call. Ranks outside the communicator take part too,
/// because ranks in a cyclic deadlock may have no communicator in common.
void agreeOn(const std::string &call) {
  std::array<char, 128> own{};
  call.copy(own.data(), own.size() - 1);
  const auto calls = world().peers.gather(own);
  for (size_t rank = 1; rank < calls.size(); ++rank)
    require(calls[rank] == calls[0], "the ranks disagree: rank 0 calls {}, but rank {} calls {}",
            calls[0].data(), rank, calls[rank].data());
}

void requireDistinctGpus(const Peers &peers) {
  int device = 0;
  cudaDeviceProp gpu{};
  require(cudaGetDevice(&device) == cudaSuccess &&
              cudaGetDeviceProperties(&gpu, device) == cudaSuccess,
          "the device has stopped");
  const auto gpus = peers.gather(std::to_array(gpu.uuid.bytes));
  for (size_t rank = 0; rank < gpus.size(); ++rank)
    require(std::ranges::count(gpus, gpus[rank]) == 1, "rank {} shares its GPU", rank);
}

ncclComm_t open(std::vector<int> members) {
  const size_t place = std::ranges::find(members, world().peers.rank()) - members.begin();
  ++world().open;
  return new ncclComm{std::move(members), place, world().made++};
}

void close(ncclComm_t communicator) {
  require(communicator->lease.use_count() == 1,
          "closing communicator {} would wait for ever, because a graph still holds it; destroy "
          "the graphs first",
          communicator->number);
  *communicator->closed = true;
  delete communicator;
  if (--world().open == 0)
    library().world.reset();
}

/// As on a GPU, a collective that fails stays unfinished until its communicator is aborted.
void enqueue(const Request &request, const std::string &call) {
  const auto work = [operation = request.operation, closed = request.communicator->closed, call] {
    if (*closed)
      return;
    try {
      if (!world().failure) {
        agreeOn(call);
        return operation.run(world().peers);
      }
    } catch (const Fault &fault) {
      world().failure = fault;
    }
    throw Stall{closed, world().failure->what()};
  };
  Streams::instance().enqueueCollective(request.stream, work, request.communicator->lease);
}

void enqueueGroup(const std::vector<Request> &group) {
  for (size_t i = 0; i < group.size(); ++i) {
    const Operation &operation = group[i].operation;
    require(group[i].stream == group[0].stream, "a group that spans streams synchronises them");
    for (size_t j = 0; j < i; ++j)
      require(!operation.conflictsWith(group[j].operation),
              "the buffers of {} overlap those of {} in the same group", operation.describe(),
              group[j].operation.describe());
  }
  // NCCL orders only the starts of collectives. Emulated ones block, so their ends are ordered too.
  const bool ordered = !group.empty() && gptc::environmentText("NCCL_LAUNCH_ORDER_IMPLICIT") == "1";
  if (ordered && Streams::instance().canAwait(group[0].stream, world().latest))
    Streams::instance().waitEvent(group[0].stream, world().latest);
  for (size_t i = 0; i < group.size(); ++i) {
    ncclComm &communicator = *group[i].communicator;
    const bool captured = Streams::instance().isCapturing(group[i].stream);
    require(communicator.isWarm || !captured,
            "communicator {} would open its connections in a capture; use it once before",
            communicator.number);
    require(!captured || gptc::environmentText("NCCL_GRAPH_REGISTER"),
            "a capture registers its buffers by default, which can hang; set NCCL_GRAPH_REGISTER");
    communicator.isWarm = true;
    enqueue(
        group[i],
        strFormat("{} on communicator {}{}{}", group[i].operation.describe(), communicator.number,
                  group.size() > 1 ? strFormat(", {} of a group of {}", i + 1, group.size()) : "",
                  captured ? ", in a graph" : ""));
  }
  if (ordered)
    world().latest = Streams::instance().record(group[0].stream);
}

ElementType elementTypeOf(ncclDataType_t type) {
  require(type == ncclFloat32 || type == ncclBfloat16 || type == ncclFloat16 || type == ncclInt32 ||
              type == ncclUint8,
          "NCCL's type {} is not emulated", type);
  return type == ncclUint8      ? ElementType::E4M3
         : type == ncclFloat32  ? ElementType::F32
         : type == ncclBfloat16 ? ElementType::BF16
         : type == ncclFloat16  ? ElementType::F16
                                : ElementType::I32;
}

ncclResult_t issue(Collective kind, const void *source, void *destination, size_t count,
                   ncclDataType_t type, ncclRedOp_t reduction, ncclComm_t communicator,
                   cudaStream_t stream) {
  return ncclCall([&] {
    require(communicator != nullptr, "the communicator is null");
    if (kind == Collective::AllReduce && reduction == ncclMax && type == ncclFloat32)
      kind = Collective::AllMax;
    else
      require(reduction == ncclSum,
              "only ncclSum, and an all-reduce's ncclMax of fp32, are emulated");
    require(type != ncclUint8 || kind == Collective::AllGather, "bytes can only be gathered");
    const Request request{{kind, elementTypeOf(type), count, source, destination,
                           communicator->members, communicator->place},
                          communicator,
                          stream};
    request.operation.requireValid();
    if (library().groupDepth > 0)
      library().group.push_back(request);
    else
      enqueueGroup({request});
  });
}

} // namespace

// Errors.

ncclResult_t ncclGetVersion(int *version) {
  *version = gpu.ncclVersion ? gpu.ncclVersion : NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result) {
  return result == ncclSuccess        ? "no error"
         : result == ncclInvalidUsage ? "invalid usage"
         : result == ncclSystemError  ? "system error"
                                      : "CUDA error";
}

const char *ncclGetLastError(ncclComm_t) { return library().lastMessage.c_str(); }

ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t *asyncError) {
  *asyncError = world().failure ? reportToNccl(*world().failure) : ncclSuccess;
  return ncclSuccess;
}

// Communicators.

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
  return ncclCall([&] {
    const Listener::Address address = library().listener.emplace().address();
    *uniqueId = {};
    std::memcpy(uniqueId->internal, &address, sizeof address);
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank) {
  return ncclCall([&] {
    require(rank >= 0 && rank < nranks, "there is no rank {} among {}", rank, nranks);
    require(library().groupDepth == 0, "a communicator cannot be made in a group");
    require(!library().world, "only one unique id is emulated at a time; use ncclCommSplit");
    require(library().listener.has_value() == (rank == 0), "rank 0 alone must make the unique id");
    Listener::Address first{};
    std::memcpy(&first, commId.internal, sizeof first);
    if (rank != 0)
      library().listener.emplace();
    Peers peers(rank, nranks, *library().listener, first);
    library().listener.reset();
    requireDistinctGpus(peers);
    library().world = World{std::move(peers)};
    std::vector<int> members(nranks);
    std::iota(members.begin(), members.end(), 0);
    *comm = open(std::move(members));
  });
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *newcomm,
                           ncclConfig_t *config) {
  return ncclCall([&] {
    require(library().groupDepth == 0, "a communicator cannot be made in a group");
    require(color >= 0 && !config, "only a split with colours and no configuration is emulated");
    agreeOn(strFormat("ncclCommSplit on communicator {}", comm->number));
    const auto choices = world().peers.gather(std::array{color, key});
    std::vector<int> members = comm->members;
    std::erase_if(members, [&](int rank) { return choices[rank][0] != color; });
    std::ranges::sort(members, {}, [&](int rank) { return std::pair(choices[rank][1], rank); });
    *newcomm = open(std::move(members));
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  return ncclCall([&] {
    Streams::instance().awaitAll();
    close(comm);
  });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return ncclCall([&] { close(comm); });
}

// Collectives.

ncclResult_t ncclGroupStart() {
  ++library().groupDepth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  return ncclCall([] {
    require(library().groupDepth > 0, "no group has been started");
    if (--library().groupDepth == 0)
      enqueueGroup(std::exchange(library().group, {}));
  });
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
  return issue(Collective::AllReduce, sendbuff, recvbuff, count, datatype, op, comm, stream);
}

ncclResult_t ncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream) {
  return issue(Collective::ReduceScatter, sendbuff, recvbuff, recvcount, datatype, op, comm,
               stream);
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream) {
  return issue(Collective::AllGather, sendbuff, recvbuff, sendcount, datatype, ncclSum, comm,
               stream);
}
