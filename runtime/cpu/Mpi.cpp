// Starts MPI, queues collectives, and keeps a sliding window of their segments in flight.
#include "runtime/cpu/Mpi.h"

#include "runtime/core/Communicator.h"
#include "runtime/cpu/MpiMessages.h"
#include "runtime/cpu/MpiSegment.h"
#include "runtime/job/Job.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Stopwatch.h"
#include "support/system/Launcher.h"

#include <algorithm>
#include <cassert>
#include <thread>
#include <utility>

namespace gptc::cpu {
namespace {

/// The most segments in flight at a time.
constexpr int64_t window = 8;

/// Without a launcher that sets up MPI, each process would start as a separate MPI job, or abort.
void requireMpiLauncher() {
  if (environmentText("OMPI_COMM_WORLD_RANK") || environmentText("PMIX_RANK") ||
      (environmentText("PMI_RANK") && environmentText("SLURM_STEP_ID")))
    return;
  throw InputError("the CPU's ranks talk through Open MPI, which this launcher does not set up;"
                   " use Open MPI's mpirun, or srun --mpi=pmix, or on one machine no launcher");
}

void startMpi(const Job &job) {
  requireMpiLauncher();
  int provided = 0, rank = 0, size = 0;
  checkMpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided));
  checkMpi(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
  checkMpi(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
  checkMpi(MPI_Comm_size(MPI_COMM_WORLD, &size));
  if (rank != job.rank() || size != job.size())
    throw InputError(strFormat("the environment makes this rank {} of {}, but MPI makes it rank {} "
                               "of {}; unset RANK and WORLD_SIZE",
                               job.rank(), job.size(), rank, size));
}

/// Every rank cuts the same collectives into the same segments and admits them in order, so the
/// oldest unfinished one can always finish.
class MpiCommunicator final : public Communicator {
public:
  MpiCommunicator(const Job &job, const Mesh &mesh) : messages(mesh, job.rank()) {
    startMpi(job);
    segments.reserve(window);
    for (int64_t slot = 0; slot < window; ++slot)
      segments.emplace_back(mesh, job.rank());
  }
  ~MpiCommunicator() override {
    // Skip this while unwinding: it would wait for other ranks that do not know of the failure yet.
    if (std::uncaught_exceptions() == 0)
      MPI_Finalize();
  }

  std::string describe() const override {
    char text[MPI_MAX_LIBRARY_VERSION_STRING] = {};
    int length = 0;
    MPI_Get_library_version(text, &length);
    const std::string_view version = text;
    return std::string(version.substr(0, version.find_first_of(",\n")));
  }

  void reserve(int64_t collectives, int64_t transfers) override {
    ends.reserve(collectives);
    queue.reserve(transfers);
  }

  void start(const CollectiveShape &shape, std::span<const Transfer> transfers) override {
    const int64_t length = segments.front().length(shape);
    for (const Transfer &transfer : transfers) {
      if (transfer.count == 0)
        continue;
      queue.push_back({shape, transfer});
      queued += (transfer.count + length - 1) / length;
    }
    ends.push_back(queued);
    poll();
  }

  /// All collectives share one queue here, since the same core moves the data for all of them.
  void await(int64_t number) override {
    assert(number > 0 && number <= std::ssize(ends));
    waitUntil([&] { return retired >= ends[number - 1]; });
  }

  void finish() override {
    if (!ends.empty())
      await(std::ssize(ends));
    ends.clear();
    queue.clear();
    next = 0;
  }

  void startMessage(Direction direction, int stage, std::span<const DeviceBytes> buffers) override {
    messages.start(direction, stage, buffers);
  }
  void awaitMessage(int64_t number) override {
    waitUntil([&] { return messages.isDone(number); });
  }
  void finishMessages() override {
    waitUntil([&] { return messages.advance(); });
    messages.clear();
  }

  void poll() override {
    messages.advance();
    for (int64_t before = -1; before != retired;) {
      before = retired;
      while (admitted < std::min(queued, retired + window))
        admit();
      for (int64_t number = retired; number < admitted; ++number)
        if (segments[number % window].advance() && number == retired)
          ++retired;
    }
  }

  double takeWaitSeconds() override { return std::exchange(waitSeconds, 0); }

private:
  /// The stages of a pipeline run different collectives, so those that span the stages are numbered
  /// apart. A swap has one round of messages, which their order matches.
  int64_t numberFor(const CollectiveShape &shape) {
    if (shape.kind == Collective::Swap)
      return 0;
    return contains(shape.axes, Axes::Pipeline) ? 4 * ++acrossStages + 1 : 4 * ++withinStage + 2;
  }

  void waitUntil(const auto &isDone) {
    const Stopwatch waiting;
    for (poll(); !isDone(); poll()) {
      // Yield, since there may be more ranks than cores. In a long wait, sleep to free the core.
      if (waiting.seconds() < 0.02)
        std::this_thread::yield();
      else
        std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    waitSeconds += waiting.seconds();
  }

  void admit() {
    const auto &[shape, transfer] = queue[next];
    MpiSegment &segment = segments[admitted % window];
    segment.begin(shape, transfer, nextElement, numberFor(shape));
    ++admitted;
    nextElement += segment.length(shape);
    if (nextElement >= transfer.count) {
      ++next;
      nextElement = 0;
    }
  }

  MpiMessages messages;
  std::vector<MpiSegment> segments;
  std::vector<std::pair<CollectiveShape, Transfer>> queue;
  int64_t next = 0, nextElement = 0; ///< Where in `queue` the next segment starts.
  /// Counts of segments since the job began: queued, started, and finished along with all earlier
  /// segments.
  int64_t queued = 0, admitted = 0, retired = 0;
  std::vector<int64_t> ends;                 ///< The value of `queued` after each collective.
  int64_t withinStage = 0, acrossStages = 0; ///< The segments numbered so far.
  double waitSeconds = 0;
};

std::unique_ptr<Communicator> connect(Device &, Job &job, const Mesh &mesh) {
  return std::make_unique<MpiCommunicator>(job, mesh);
}

} // namespace

const Fabric fabric{Fabric::Library::Mpi, connect};

} // namespace gptc::cpu

/// AddressSanitizer reads this under `debug.sanitize`. Leak detection is off because Open MPI leaks
/// from modules that are unloaded before the report, and so cannot be suppressed by name.
// NOLINTNEXTLINE(clang-diagnostic-reserved-identifier,readability-identifier-naming)
extern "C" const char *__asan_default_options() { return "detect_leaks=0"; }
