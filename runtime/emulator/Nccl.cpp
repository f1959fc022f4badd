// Stand-ins for NCCL's functions, under NVIDIA's own declarations. Before each collective all of
// the job's ranks compare what they are about to do, so that a mismatch is an error, not a hang.
// Ranks that send each other messages are stages of a pipeline, and compare only within a stage.
#include "runtime/emulator/Collectives.h"
#include "runtime/emulator/Gpu.h"
#include "runtime/emulator/Memory.h"
#include "runtime/emulator/Messages.h"
#include "runtime/emulator/Streams.h"
#include "support/system/Launcher.h"

#include <nccl.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <numeric>
#include <set>
#include <utility>

using namespace gptc;
using namespace gptc::emulator;

struct ncclComm { // NOLINT(readability-identifier-naming): nccl.h names it.
  std::vector<int> members;
  size_t place;
  int number; ///< Assigned in creation order, so the communicators from one split share a number.
  std::vector<size_t> places; ///< Each rank's place in its communicator of that number.
  bool isWarm = false;
  std::set<int> connected = {}; ///< The peers that it has sent to or received from.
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
  std::vector<size_t> stages = {}; ///< Each rank's stage, once there has been a message.
  int freeReadings = DeviceMemory::instance().freeReadings(); ///< As it was at the start.
};

struct Request {
  Operation operation;
  ncclComm_t communicator;
  cudaStream_t stream;
};

struct MessageRequest {
  Message message;
  ncclComm_t communicator;
  cudaStream_t stream;
};

struct Library {
  std::optional<Listener> listener;
  std::optional<World> world;
  int groupDepth = 0;
  std::vector<Request> group;
  std::vector<MessageRequest> messages;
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

/// The ranks that must make the same call as these. Ranks outside the communicator take part too,
/// because ranks in a cyclic deadlock may have no communicator in common.
std::vector<int> witnessesOf(const std::vector<int> &members) {
  const std::vector<size_t> &stages = world().stages;
  std::vector<int> ranks(world().peers.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  const auto isElsewhere = [&](int rank) { return stages[rank] != stages[members.front()]; };
  if (!stages.empty() && std::ranges::none_of(members, isElsewhere))
    std::erase_if(ranks, isElsewhere);
  return ranks;
}

void agreeOn(const std::string &call, const std::vector<int> &ranks) {
  const CallText own = toCallText(call);
  std::vector<CallText> calls(ranks.size());
  std::vector<Peers::Swap> swaps(ranks.size());
  for (size_t index = 0; index < ranks.size(); ++index)
    swaps[index] = {ranks[index], &own, &calls[index]};
  world().peers.exchange(swaps, sizeof own);
  for (size_t index = 1; index < calls.size(); ++index)
    require(calls[index] == calls[0], "the ranks disagree: rank {} calls {}, but rank {} calls {}",
            ranks[0], calls[0].data(), ranks[index], calls[index].data());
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

/// Opens this rank's communicator, of the ranks with its colour in the order of their keys.
ncclComm_t open(const std::vector<std::array<int, 2>> &choices) {
  std::vector<int> ranks(choices.size()), members;
  std::iota(ranks.begin(), ranks.end(), 0);
  std::ranges::sort(ranks, {}, [&](int rank) { return std::pair(choices[rank][1], rank); });
  std::vector<size_t> places(ranks.size());
  std::map<int, size_t> sizes;
  const int own = world().peers.rank();
  for (const int rank : ranks) {
    places[rank] = sizes[choices[rank][0]]++;
    if (choices[rank][0] == choices[own][0])
      members.push_back(rank);
  }
  ++world().open;
  return new ncclComm{std::move(members), places[own], world().made++, places};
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
void enqueue(ncclComm &communicator, cudaStream_t stream, std::function<void()> run) {
  const bool captured = Streams::instance().isCapturing(stream);
  require(communicator.isWarm || !captured,
          "communicator {} would open its connections in a capture; use it once before",
          communicator.number);
  require(!captured || gptc::environmentText("NCCL_GRAPH_REGISTER"),
          "a capture registers its buffers by default, which can hang; set NCCL_GRAPH_REGISTER");
  communicator.isWarm = true;
  const auto work = [run = std::move(run), closed = communicator.closed] {
    if (*closed)
      return;
    try {
      if (!world().failure)
        return run();
    } catch (const Fault &fault) {
      world().failure = fault;
    }
    throw Stall{closed, world().failure->what()};
  };
  Streams::instance().enqueueCollective(stream, work, communicator.lease);
}

/// NCCL orders only the starts of groups. Emulated ones block, so their ends are ordered too.
void inLaunchOrder(cudaStream_t stream, const std::function<void()> &enqueueAll) {
  const bool ordered = gptc::environmentText("NCCL_LAUNCH_ORDER_IMPLICIT") == "1";
  if (ordered && Streams::instance().canAwait(stream, world().latest))
    Streams::instance().waitEvent(stream, world().latest);
  enqueueAll();
  if (ordered)
    world().latest = Streams::instance().record(stream);
}

void enqueueMessages(const std::vector<MessageRequest> &requests) {
  if (requests.empty())
    return;
  ncclComm &communicator = *requests.front().communicator;
  cudaStream_t stream = requests.front().stream;
  const bool captured = Streams::instance().isCapturing(stream);
  MessageGroup group{{}, communicator.number};
  for (const MessageRequest &request : requests) {
    require(request.communicator == &communicator && request.stream == stream,
            "only a group's sends and receives on one communicator and stream are emulated");
    const int peer = request.message.peer;
    const bool connects =
        peer != world().peers.rank() && communicator.connected.insert(peer).second;
    require(!connects || !captured,
            "communicator {} would connect to rank {} in a capture; send to it once before",
            communicator.number, peer);
    require(!connects || world().freeReadings == DeviceMemory::instance().freeReadings(),
            "communicator {} would allocate for rank {} after the free memory was read; send to it "
            "once before",
            communicator.number, peer);
    group.messages.push_back(request.message);
  }
  group.requireValid();
  inLaunchOrder(stream,
                [&] { enqueue(communicator, stream, [group] { group.run(world().peers); }); });
  if (!group.isOneWay() || captured)
    return;
  // The strictest that a GPU can be: the rank does nothing more until the message is through.
  world().stages = communicator.places;
  Streams::instance().await(stream);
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
  if (group.empty())
    return;
  inLaunchOrder(group[0].stream, [&] {
    for (size_t i = 0; i < group.size(); ++i) {
      const auto &[operation, communicator, stream] = group[i];
      const std::string call =
          strFormat("{} on communicator {}{}{}", operation.describe(), communicator->number,
                    group.size() > 1 ? strFormat(", {} of a group of {}", i + 1, group.size()) : "",
                    Streams::instance().isCapturing(stream) ? ", in a graph" : "");
      enqueue(*communicator, stream, [operation, call, ranks = witnessesOf(operation.members)] {
        agreeOn(call, ranks);
        operation.run(world().peers);
      });
    }
  });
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

ncclResult_t issueMessage(bool sends, void *buffer, size_t count, ncclDataType_t type, int peer,
                          ncclComm_t communicator, cudaStream_t stream) {
  return ncclCall([&] {
    require(communicator != nullptr, "the communicator is null");
    require(peer >= 0 && std::cmp_less(peer, communicator->members.size()), "there is no peer {}",
            peer);
    const size_t bytes = count * elementBytes(elementTypeOf(type));
    const MessageRequest request{
        {sends, communicator->members[peer], {static_cast<std::byte *>(buffer), bytes}},
        communicator,
        stream};
    if (library().groupDepth > 0)
      library().messages.push_back(request);
    else
      enqueueMessages({request});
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
    *comm = open(std::vector<std::array<int, 2>>(nranks));
  });
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *newcomm,
                           ncclConfig_t *config) {
  return ncclCall([&] {
    require(library().groupDepth == 0, "a communicator cannot be made in a group");
    require(color >= 0 && !config, "only a split with colours and no configuration is emulated");
    require(std::cmp_equal(comm->members.size(), world().peers.size()),
            "only a split of all ranks is emulated");
    agreeOn(strFormat("ncclCommSplit on communicator {}", comm->number),
            witnessesOf(comm->members));
    *newcomm = open(world().peers.gather(std::array{color, key}));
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
    if (--library().groupDepth > 0)
      return;
    const std::vector<MessageRequest> messages = std::exchange(library().messages, {});
    enqueueGroup(std::exchange(library().group, {}));
    enqueueMessages(messages);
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

ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return issueMessage(true, const_cast<void *>(sendbuff), count, datatype, peer, comm, stream);
}

ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return issueMessage(false, recvbuff, count, datatype, peer, comm, stream);
}
