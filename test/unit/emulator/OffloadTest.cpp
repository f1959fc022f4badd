// A program that sends a vector to the host, adds it to a total there, and brings that back.
#include "runtime/cuda/CudaOffloader.h"
#include "runtime/cuda/HostRows.h"
#include "runtime/cuda/Transfer.h"
#include "runtime/train/Executor.h"
#include "runtime/train/Profile.h"
#include "test/unit/cuda/DeviceFixture.h"

#include <set>

namespace gptc::cuda {
namespace {

// Enough rows for several threads, with a ragged tail in each.
constexpr int64_t rowCount = 4096, columns = 9, count = rowCount * columns, bytes = 4 * count;

using AddTeam = cpu::Team<columns>;
void add(cpu::Rows rows, const float *in, float *total) {
  const AddTeam team(rows);
  for (int64_t row = team.firstRow(); row < team.endRow(); ++row)
    team.sweep([&](auto lanes) {
      lanes.store(total + row * columns,
                  lanes.load(total + row * columns) + lanes.load(in + row * columns));
    });
}

constexpr KernelInfo kernels[] = {
    {"out", "transfer", [](Device &device) { return makeTransfer(device, OffloadQueue::ToHost); }},
    {"add", "host", [](Device &device) { return cpu::makeHostKernel<add, AddTeam>(device, {}); }},
    {"in", "transfer",
     [](Device &device) { return makeTransfer(device, OffloadQueue::ToDevice); }}};
constexpr const char *stateNames[] = {"x", "y", "staged", "total"};
constexpr BufferInfo buffers[] = {
    {0, bytes}, {bytes, bytes}, {0, bytes, true}, {bytes, bytes, true}};
constexpr OperandInfo operands[] = {{0, 0}, {2, 0}, {2, 0}, {3, 0}, {3, 0}, {1, 0}};
constexpr uint32_t immediates[] = {bytes, 0};

class OffloadTest : public DeviceFixture {
protected:
  OffloadTest() {
    Manifest manifest;
    for (int32_t buffer = 0; buffer < 4; ++buffer) {
      StateInfo &state = manifest.state.emplace_back();
      state.name = stateNames[buffer];
      state.kind = StateKind::Input;
      state.shape = state.storedShape = {count};
      state.host = buffers[buffer].host;
      state.buffer = buffer;
    }
    manifestText = manifest.toJson();
    program = {"",
               manifestText.c_str(),
               [](int) { return openGpu(); },
               2 * bytes,
               buffers,
               kernels,
               operands,
               immediates,
               {}};
    program.entries[static_cast<int>(Entry::Last)] = launches;
    program.hostBytes = 2 * bytes;
    launches[1].awaited[queueOf(OffloadQueue::ToHost)] = 1;
    launches[2].awaited[queueOf(OffloadQueue::Host)] = 2;
  }

  static void fill(Executor &executor, const char *state, float value) {
    executor.upload(executor.state(state), std::vector<float>(count, value).data());
  }
  /// The value of all of the state's elements.
  static float valueOf(Executor &executor, const char *state) {
    std::vector<float> values(count);
    executor.download(executor.state(state), values.data());
    EXPECT_EQ(std::ranges::count(values, values[0]), count);
    return values[0];
  }

  /// Adds 1, 10 and 100 to 1000 without waiting between them, and returns what came back last.
  float threeSteps(Executor &executor) const {
    executor.prepare(Entry::Last);
    fill(executor, "staged", 0);
    fill(executor, "total", 1000);
    for (const float value : {1.0F, 10.0F, 100.0F}) {
      fill(executor, "x", value);
      executor.run(Entry::Last);
    }
    return valueOf(executor, "y");
  }

  std::set<float> resultsOverSeeds(bool recorded) {
    std::set<float> results;
    for (int seed = 0; seed < 8; ++seed) {
      restart(seed);
      Executor executor(program, /*separateBuffers=*/seed % 2 == 1);
      executor.useRecordings(recorded ? stderr : nullptr);
      results.insert(threeSteps(executor));
    }
    return results;
  }

  LaunchInfo launches[3] = {
      {0, 1, 0, 1, 1, -1, 0}, {1, rowCount, 2, 1, 1, -1, 0}, {2, 1, 4, 1, 1, -1, 0}};
  std::string manifestText;
  Program program{};
};

TEST_F(OffloadTest, EverySeedGivesOneResult) {
  testing::internal::CaptureStderr();
  for (const bool recorded : {false, true})
    EXPECT_EQ(resultsOverSeeds(recorded), std::set{1111.0F});
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "") << "a capture failed";
}

TEST_F(OffloadTest, AMissingWaitChangesResults) {
  for (const int launch : {1, 2}) {
    const LaunchInfo whole = launches[launch];
    std::ranges::fill(launches[launch].awaited, 0);
    for (const bool recorded : {false, true})
      EXPECT_GT(resultsOverSeeds(recorded).size(), 1U) << "launch " << launch;
    launches[launch] = whole;
  }
}

TEST_F(OffloadTest, AProfileFinishesEachLaunchAtOnce) {
  Executor executor(program, false);
  Profile profile(program, executor.device());
  executor.setProfile(&profile);
  EXPECT_EQ(threeSteps(executor), 1111);
}

TEST_F(OffloadTest, HostStateIsReadAndWrittenInItsTurn) {
  Executor executor(program, false);
  threeSteps(executor);
  executor.run(Entry::Last);
  EXPECT_EQ(valueOf(executor, "total"), 1211);
  executor.run(Entry::Last);
  fill(executor, "total", 0);
  EXPECT_EQ(valueOf(executor, "y"), 1311);
  executor.run(Entry::Last); // Still queued when the executor goes.
}

TEST_F(OffloadTest, TooLittleMemoryIsRefused) {
  const auto isRefusedFor = [](const char *key) {
    return testing::ThrowsMessage<InputError>(testing::HasSubstr(key));
  };
  const auto start = [&] { const Executor executor(program, false); };
  program.hostBytes = int64_t{1} << 50;
  EXPECT_THAT(start, isRefusedFor("'memory.host_budget'"));
  program.arenaBytes = int64_t{1} << 50;
  EXPECT_THAT(start, isRefusedFor("'memory.budget'"));
  EXPECT_THAT([&] { device->makeOffloader()->allocate(int64_t{1} << 50); },
              failsWith("cannot pin", "'memory.offload'"));
}

TEST_F(OffloadTest, AHostFunctionMayNotUseTheDevice) {
  const auto runOnHost = [&](cudaHostFn_t function, void *argument) {
    check(cudaLaunchHostFunc(CudaDevice::from(*device).stream(), function, argument), "launch");
    device->finish();
  };
  cudaError_t status = cudaSuccess;
  runOnHost([](void *result) { *static_cast<cudaError_t *>(result) = cudaGetLastError(); },
            &status);
  EXPECT_EQ(status, cudaErrorNotPermitted);
  EXPECT_DEATH(runOnHost([](void *memory) { *static_cast<float *>(memory) = 1; }, allocate(1)),
               "the host touched emulated device memory");
}

} // namespace
} // namespace gptc::cuda
