// Every call to NCCL.
#include "runtime/cuda/NcclGroups.h"

#include "runtime/cuda/Handles.h"
#include "runtime/cuda/NcclSettings.h"
#include "support/base/Error.h"
#include "support/base/Format.h"

#include <algorithm>
#include <cassert>
#include <cstdio>

namespace gptc::cuda {
namespace {

std::string explain(ncclResult_t status, const char *action) {
  const std::string_view cause = ncclGetLastError(nullptr);
  return strFormat("cannot {}: {}{}{} (NCCL error {})", action, cause, cause.empty() ? "" : ": ",
                   ncclGetErrorString(status), static_cast<int>(status));
}

void check(ncclResult_t status, const char *action) {
  if (status != ncclSuccess)
    throw RunError(explain(status, action));
}

void warnIfFailed(ncclResult_t status) {
  if (status != ncclSuccess)
    printTo(stderr, "warning: {}\n", explain(status, "close NCCL"));
}

ncclDataType_t ncclTypeOf(ElementType type) {
  return isFloat8(type)              ? ncclUint8 // It is only ever gathered.
         : type == ElementType::F32  ? ncclFloat32
         : type == ElementType::BF16 ? ncclBfloat16
         : type == ElementType::F16  ? ncclFloat16
                                     : ncclInt32;
}

/// Issues calls as one group, which NCCL fuses into few kernels. None follows one that fails.
class CallGroup {
public:
  explicit CallGroup(const char *action) : action(action) { check(ncclGroupStart(), action); }

  void add(const auto &call) {
    if (status == ncclSuccess)
      status = call();
  }
  /// Must be called: an open group would defer every later NCCL call, including the abort.
  void end() const {
    const ncclResult_t ended = ncclGroupEnd();
    check(status == ncclSuccess ? ended : status, action);
  }

private:
  const char *action;
  ncclResult_t status = ncclSuccess;
};

/// An all-to-all or a swap, as sends and receives. Only NCCL 2.28 has `ncclAlltoAll`.
void exchange(CallGroup &group, const CollectiveShape &shape, const Transfer &transfer, int members,
              ncclComm_t handle, cudaStream_t stream) {
  const bool swaps = shape.kind == Collective::Swap;
  const ncclDataType_t type = ncclTypeOf(shape.type);
  for (int piece = 0; piece < (swaps ? 1 : members); ++piece) {
    const int peer = swaps ? shape.peer : piece;
    const int64_t offset = piece * transfer.count * elementBytes(shape.type);
    const char *source = static_cast<const char *>(transfer.source) + offset;
    char *destination = static_cast<char *>(transfer.destination) + offset;
    group.add([&] { return ncclSend(source, transfer.count, type, peer, handle, stream); });
    group.add([&] { return ncclRecv(destination, transfer.count, type, peer, handle, stream); });
  }
}

ncclResult_t issue(const CollectiveShape &shape, const Transfer &transfer, ncclComm_t handle,
                   cudaStream_t stream) {
  assert(shape.kind != Collective::Slice);
  const auto [source, destination, count] = transfer;
  const ncclDataType_t type = ncclTypeOf(shape.type);
  if (shape.kind == Collective::AllGather)
    return ncclAllGather(source, destination, count, type, handle, stream);
  if (shape.kind == Collective::AllMax)
    return ncclAllReduce(source, destination, count, type, ncclMax, handle, stream);
  const auto reduce = shape.kind == Collective::AllReduce ? ncclAllReduce : ncclReduceScatter;
  return reduce(source, destination, count, type, ncclSum, handle, stream);
}

/// With an older NCCL or driver, implicit launch ordering makes each collective in a graph wait for
/// the previous one to finish, so a second stream would gain nothing.
bool canOverlapInGraphs() {
  int version = 0, driver = 0;
  check(ncclGetVersion(&version), "start NCCL");
  cuda::check(cudaDriverGetVersion(&driver), "read the driver's version");
  return version >= NCCL_VERSION(2, 27, 0) && driver >= 12090;
}

} // namespace

NcclGroups::NcclGroups(Job &job, const Mesh &mesh) : mesh(mesh) {
  setNcclDefaults();
  ordered = groups.size() > 1 && canOverlapInGraphs() && askForLaunchOrder();
  ncclUniqueId id{};
  if (job.rank() == 0)
    check(ncclGetUniqueId(&id), "start NCCL");
  job.broadcast(&id, sizeof id);

  ncclComm_t handle = nullptr;
  check(ncclCommInitRank(&handle, job.size(), id, job.rank()), "connect the GPUs");
  handles.push_back(handle);
  for (size_t next = 1; next < groups.size(); ++next) {
    const Axes axes = groups[next];
    check(ncclCommSplit(handles.front(), mesh.group(axes, job.rank()), mesh.index(axes, job.rank()),
                        &handle, nullptr),
          "connect a group of GPUs");
    handles.push_back(handle);
  }
}

NcclGroups::Handles::~Handles() {
  if (empty())
    return;
  // An abort waits for the whole device, so aborting communicators one at a time would hang on a
  // stuck kernel of the next communicator. In an NCCL group, all are signalled before any waits.
  ncclGroupStart();
  for (ncclComm_t handle : *this)
    warnIfFailed(ncclCommAbort(handle));
  warnIfFailed(ncclGroupEnd());
}

void NcclGroups::close() {
  for (; !handles.empty(); handles.pop_back())
    warnIfFailed(ncclCommDestroy(handles.back()));
}

std::string NcclGroups::describe() {
  int version = 0;
  check(ncclGetVersion(&version), "read NCCL's version");
  return strFormat("NCCL {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

ncclComm_t NcclGroups::along(Axes axes) const {
  return handles.at(std::ranges::find(groups, mesh.nontrivial(axes)) - groups.begin());
}

void NcclGroups::enqueue(const CollectiveShape &shape, std::span<const Transfer> transfers,
                         cudaStream_t stream) const {
  ncclComm_t handle = along(shape.axes);
  CallGroup group("start a collective");
  for (const Transfer &transfer : transfers) {
    if (shape.kind == Collective::AllToAll || shape.kind == Collective::Swap)
      exchange(group, shape, transfer, mesh.size(shape.axes), handle, stream);
    else
      group.add([&] { return issue(shape, transfer, handle, stream); });
  }
  group.end();
}

void NcclGroups::enqueueMessage(Direction direction, int stage,
                                std::span<const DeviceBytes> buffers, cudaStream_t stream) const {
  ncclComm_t handle = along(Axes::Pipeline);
  CallGroup group("start a message to another stage");
  for (const DeviceBytes bytes : buffers)
    group.add([&] {
      return direction == Direction::Send
                 ? ncclSend(bytes.data(), bytes.size(), ncclUint8, stage, handle, stream)
                 : ncclRecv(bytes.data(), bytes.size(), ncclUint8, stage, handle, stream);
    });
  group.end();
}

void NcclGroups::throwIfFailed() const {
  for (ncclComm_t handle : handles) {
    ncclResult_t status = ncclSuccess;
    check(ncclCommGetAsyncError(handle, &status), "ask NCCL for its errors");
    if (status != ncclInProgress)
      check(status, "finish a collective");
  }
}

} // namespace gptc::cuda
