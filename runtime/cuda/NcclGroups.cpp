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
  check(ncclGroupStart(), "start a collective");
  ncclResult_t status = ncclSuccess;
  for (size_t i = 0; i < transfers.size() && status == ncclSuccess; ++i)
    status = issue(shape, transfers[i], along(shape.axes), stream);
  // Always end the group: an open group would defer every later NCCL call, including the abort.
  const ncclResult_t ended = ncclGroupEnd();
  check(status == ncclSuccess ? ended : status, "start a collective");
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
