// Memory and threads.
#include "runtime/cpu/Threads.h"
#include "support/system/Machine.h"
#include "test/unit/cpu/Harness.h"

namespace gptc::cpu::test {
namespace {

TEST(Device, AlignsItsMemory) {
  const auto device = makeDevice(1);
  for (const int64_t bytes : {1, 1000, 5 << 20})
    EXPECT_EQ(reinterpret_cast<uintptr_t>(device->allocate(bytes)) % bufferAlignment, 0U);
}

TEST(Device, UsesNoMoreThreadsThanAskedOrAvailable) {
  const std::string description = makeDevice(1)->describe();
  EXPECT_THAT(description, testing::ContainsRegex(", 1 thread.*, [0-9]+-float vectors$"));
  EXPECT_EQ(description.find("'target.threads'") != std::string::npos, usableCores() > 1);
  EXPECT_EQ(threadsOf(*makeDevice(100000)).count(), usableCores());
}

TEST(Threads, RunsEachTaskOnce) {
  Threads threads(3);
  for (const int tasks : {0, 1, 2, 1000}) {
    std::vector<std::atomic<int>> runs(tasks);
    threads.forEach(tasks, [&](int64_t index, int) { ++runs[index]; });
    for (const auto &count : runs)
      EXPECT_EQ(count, 1);
  }
}

TEST(Threads, FlushesDenormalsOnlyInsideTasks) {
  const volatile float tiny = 1e-30F;
  Threads threads(2);
  for (const int tasks : {1, 100000}) {
    std::vector<float> products(tasks, poison);
    threads.forEach(tasks, [&](int64_t index, int) { products[index] = tiny * 1e-10F; });
    EXPECT_THAT(products, testing::Each(0));
  }
  EXPECT_GT(tiny * 1e-10F, 0);
}

} // namespace
} // namespace gptc::cpu::test
