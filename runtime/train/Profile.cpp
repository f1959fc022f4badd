// The trace has a bar for each entry point, and under it one for each launch.
#include "runtime/train/Profile.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/contract/Devices.h"
#include "support/system/Files.h"

#include <algorithm>

namespace gptc {

namespace {

constexpr std::string_view traceStart = "{\"traceEvents\": [";
/// Trace viewers slow down beyond this many events. The kernel table still counts every launch.
constexpr int64_t maxEvents = 200000;

class HostTimeline final : public Timeline {
public:
  explicit HostTimeline(int64_t marks) : times(marks) {}

  void mark(int64_t number) override { times[number] = clock.seconds(); }
  double seconds(int64_t number) override { return times[number] - times[0]; }

private:
  Stopwatch clock;
  std::vector<double> times;
};

Limits chooseLimits(Device &device, std::string &source) {
  if (const Limits nominal = device.limits(); nominal.bandwidth > 0) {
    source = "this device's nominal rates";
    return nominal;
  }
  if (const Limits measured = device.measureLimits(); measured.bandwidth > 0) {
    source = strFormat(
        "{:.0f} GFLOP/s and {:.0f} GB/s, measured just now; what stays in the cache can beat them",
        measured.fp32 / 1e9, measured.bandwidth / 1e9);
    return measured;
  }
  source = strFormat("the nominal rates of the {}, as this device has none", referenceGpu().name);
  return referenceGpu().limits;
}

} // namespace

Profile::Profile(const Program &program, Device &device)
    : program(program), costs(chooseLimits(device, limitsSource)) {
  size_t longest = 0;
  for (const std::span<const LaunchInfo> launches : program.entries)
    longest = std::max(longest, launches.size());
  const auto count = static_cast<int64_t>(longest + 1);
  timeline = device.makeTimeline(count);
  if (!timeline)
    timeline = std::make_unique<HostTimeline>(count);
  clock = {};
}

void Profile::mark() {
  if (marks == 0)
    entryStart = clock.seconds();
  timeline->mark(marks++);
}

void Profile::collect(Entry entry, std::span<const LaunchInfo> launches) {
  mark();
  const auto index = static_cast<int>(entry);
  addEvent(entryNames[index], "entry", entryStart, timeline->seconds(marks - 1));
  double start = 0;
  for (int64_t number = 1; number < marks; ++number) {
    const LaunchInfo &launch = launches[number - 1];
    const KernelInfo &kernel = program.kernels[launch.kernel];
    const double end = timeline->seconds(number);
    costs.add(kernel.name, kernel.category, kernel.arithmetic, launch.work, 1, end - start);
    addEvent(kernel.name, kernel.category, entryStart + start, end - start);
    start = end;
  }
  marks = 0;
}

void Profile::addEvent(const char *name, const char *category, double start, double seconds) {
  if (++events > maxEvents)
    return;
  // Entries have a track of their own: rounding could leave a launch not quite inside its entry.
  trace += strFormat("{}\n"
                     R"({{"name": "{}", "cat": "{}", "ph": "X", "pid": 0, "tid": {:d}, )"
                     R"("ts": {:.3f}, "dur": {:.3f}}})",
                     events > 1 ? "," : "", name, category, std::string_view(category) != "entry",
                     start * 1e6, seconds * 1e6);
}

std::string Profile::finish(const Output &output) const {
  output.write(strFormat("{}{}\n], \"seal\": \"{}\"}}\n", traceStart, trace, output.seal()));
  return strFormat("{}floors are estimates from {}\nthe trace{} is in {}", costs.table(),
                   limitsSource, events > maxEvents ? "'s beginning" : "", output.path());
}

} // namespace gptc
