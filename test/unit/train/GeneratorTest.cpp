// The generator's use of the cache, on a program whose cache holds the tokens themselves and whose
// logits are the cache up to the decoded token.
#include "runtime/app/Generator.h"
#include "support/base/Error.h"

#include <gmock/gmock.h>

#include <cstring>
#include <numeric>

namespace gptc {
namespace {

constexpr int capacity = 40, chunkTokens = 16;

struct EchoMemory {
  int32_t chunk[chunkTokens], token, position, count, cache[capacity];
  float logits[capacity];
  int prefills, decodes;
  int taken; ///< The tokens that a recurrent state has taken in, or -1 if there is none.
} echo;

class EchoDevice : public Device {
public:
  std::string describe() const override { return "an echo"; }
  int64_t freeBytes() const override { return sizeof echo; }
  int64_t usedBytes() const override { return 0; }
  void *allocate(int64_t /*bytes*/) override { return &echo; }
  void upload(void *to, const void *from, int64_t bytes) override { std::memcpy(to, from, bytes); }
  void download(void *to, const void *from, int64_t bytes) override { upload(to, from, bytes); }
};

class EchoKernel : public Kernel {
public:
  void run(const Call &call) override {
    ASSERT_LE(echo.position + call.rows, capacity);
    std::copy_n(call.rows == 1 ? &echo.token : echo.chunk, call.rows, echo.cache + echo.position);
    if (echo.taken >= 0) {
      EXPECT_THAT(echo.position, testing::AnyOf(0, echo.taken));
      echo.taken = echo.position + echo.count;
    }
    ++(call.rows == 1 ? echo.decodes : echo.prefills);
    for (int i = 0; call.rows == 1 && i < capacity; ++i)
      echo.logits[i] = i <= echo.position ? static_cast<float>(echo.cache[i]) : -1;
  }
  std::string describe() const override { return "an echo"; }
};

Program makeEchoProgram(bool recurrent, std::string &text) {
  echo.taken = recurrent ? 0 : -1;
  Manifest manifest;
  manifest.sequence = capacity;
  const auto add = [&](const char *name, size_t offset, int64_t size) {
    StateInfo &state = manifest.state.emplace_back();
    state.name = name;
    state.shape = state.storedShape = {1, size};
    state.offset = static_cast<int64_t>(offset);
  };
  add(states::prefillTokens, offsetof(EchoMemory, chunk), chunkTokens);
  add(states::decodeToken, offsetof(EchoMemory, token), 1);
  add(states::position, offsetof(EchoMemory, position), 1);
  add(states::nextLogits, offsetof(EchoMemory, logits), capacity);
  if (recurrent)
    add(states::newTokens, offsetof(EchoMemory, count), 1);
  text = manifest.toJson();
  static constexpr BufferInfo buffers[] = {{0, sizeof echo}};
  static constexpr KernelInfo kernels[] = {
      {"echo", "generated",
       [](Device &) -> std::unique_ptr<Kernel> { return std::make_unique<EchoKernel>(); }}};
  static constexpr LaunchInfo prefill{0, chunkTokens, 0, 0, 0, -1, 0}, decode{0, 1, 0, 0, 0, -1, 0};
  Program program{"{}",
                  text.c_str(),
                  [](int) -> std::unique_ptr<Device> { return std::make_unique<EchoDevice>(); },
                  sizeof echo,
                  buffers,
                  kernels,
                  {},
                  {},
                  {}};
  program.entries[static_cast<int>(Entry::Prefill)] = {&prefill, 1};
  program.entries[static_cast<int>(Entry::Decode)] = {&decode, 1};
  return program;
}

class GeneratorTest : public testing::Test {
protected:
  explicit GeneratorTest(bool recurrent = false) : program(makeEchoProgram(recurrent, manifest)) {}

  /// Checks that the model saw exactly the window. Returns the counts of prefills and decodes.
  std::pair<int, int> callsFor(int length) {
    echo.prefills = echo.decodes = 0;
    const std::span<const int32_t> context = std::span(tokens).first(length);
    std::vector<float> window(context.end() - std::min(length, capacity), context.end());
    window.resize(capacity, -1);
    EXPECT_THAT(generator.logitsAfter(context), testing::ElementsAreArray(window));
    return {echo.prefills, echo.decodes};
  }

  void SetUp() override { std::iota(tokens.begin(), tokens.end(), 100); }

  std::string manifest;
  const Program program;
  Executor executor{program, /*separateBuffers=*/false};
  Generator generator{executor};
  std::vector<int32_t> tokens = std::vector<int32_t>(60);
};

TEST_F(GeneratorTest, ComputesOnlyWhatIsNew) {
  EXPECT_EQ(callsFor(10), std::pair(1, 1));
  EXPECT_EQ(callsFor(11), std::pair(0, 1));
  EXPECT_EQ(callsFor(11), std::pair(0, 1));
  EXPECT_EQ(callsFor(14), std::pair(0, 3));
  EXPECT_EQ(callsFor(5), std::pair(0, 1));
}

TEST_F(GeneratorTest, TheLastChunkEndsInsideTheCache) {
  EXPECT_EQ(callsFor(capacity), std::pair(3, 1));
}

TEST_F(GeneratorTest, ARewrittenTurnIsComputedFromItsFirstChange) {
  callsFor(35);
  tokens[20] = 7;
  EXPECT_EQ(callsFor(36), std::pair(1, 1));
}

TEST_F(GeneratorTest, TheWindowSlidesWithOneWarning) {
  testing::internal::CaptureStderr();
  for (int length = capacity; length < capacity + 3; ++length)
    EXPECT_EQ(callsFor(length), std::pair(3, 1));
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "warning: the text is now longer than 'train.seq_len', so each token recomputes the "
            "last 40 tokens\n");
}

TEST_F(GeneratorTest, AProgramThatOnlyGeneratesRefusesToEvaluate) {
  EXPECT_THROW(executor.prepare(Entry::Eval), InputError);
}

class RecurrentGeneratorTest : public GeneratorTest {
protected:
  RecurrentGeneratorTest() : GeneratorTest(/*recurrent=*/true) {}
};

TEST_F(RecurrentGeneratorTest, TakesNoTokenTwiceNearTheEnd) {
  EXPECT_EQ(callsFor(capacity), std::pair(3, 1));
  tokens[0] = 7;
  EXPECT_EQ(callsFor(26), std::pair(2, 1));
  EXPECT_EQ(callsFor(36), std::pair(0, 10));
}

TEST_F(RecurrentGeneratorTest, StartsAgainUnlessTheTextOnlyGrows) {
  EXPECT_EQ(callsFor(10), std::pair(1, 1));
  EXPECT_EQ(callsFor(22), std::pair(1, 1));
  tokens[20] = 7;
  testing::internal::CaptureStderr();
  EXPECT_EQ(callsFor(24), std::pair(2, 1));
  EXPECT_EQ(callsFor(24), std::pair(2, 1));
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("only the latest state"));
}

} // namespace
} // namespace gptc
