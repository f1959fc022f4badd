// When attention goes to a library, and when it comes back. The plain tiles play the library.
#include "test/unit/cuda/AttentionFixture.h"

namespace gptc::cuda {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;
using testing::Not;

struct Behaviour {
  bool refuses = false, faults = false, failsOnLongSequences = false;
  float scaleError = 1;
  int64_t workspacePerSequence = 0; ///< Besides what it really needs.
} behaviour;

class FakeLibrary final : public LibraryKernel {
public:
  FakeLibrary(Device &device, AttentionShape given, int64_t sequences)
      : device(device), shape(given), sequences(sequences) {
    if (behaviour.refuses)
      throw std::runtime_error("no engine");
    shape.scale *= behaviour.scaleError;
    shape.cudnn = false;
    plain = makeAttention<16, BFloat16>(device, shape);
  }

  int64_t workspaceBytes() const override {
    return sequences * (cudaWorkspaceBytes(shape, shape.sequence) + behaviour.workspacePerSequence);
  }
  void run(const Call &call) override {
    EXPECT_EQ(call.rows, sequences * shape.sequence);
    if (behaviour.failsOnLongSequences && shape.sequence > 300)
      throw RunError("no launch");
    plain->run(call);
    if (behaviour.faults)
      makeAttention<16, BFloat16>(device, shape)
          ->run({call.rows, nowhere.data(), call.outputs, call.workspace, nullptr});
  }
  std::string describe() const override { return "a library"; }

private:
  static constexpr std::array<const void *, 6> nowhere{};

  Device &device;
  AttentionShape shape;
  int64_t sequences;
  std::unique_ptr<Kernel> plain;
};

template <bool Backward, bool Dropout>
std::unique_ptr<Kernel> make(Device &device, const AttentionShape &shape) {
  return preferLibrary(device, shape, makeGeneratedFlashAttention<16, BFloat16, Backward, Dropout>,
                       [](Device &device, const AttentionShape &shape, int64_t sequences) {
                         return std::unique_ptr<LibraryKernel>(
                             new FakeLibrary(device, shape, sequences));
                       });
}

class LibraryAttentionTest : public AttentionFixture {
protected:
  LibraryAttentionTest() {
    behaviour = {};
    allowLibrary = true;
    emulate(90);
  }

  /// Whoever does the work, the results must be right.
  template <bool Dropout = false>
  auto descriptionsAfter(const Case &test = {6, 40, 2, 1}) {
    check<BFloat16>(16, test, make<false, Dropout>, make<true, Dropout>);
    return std::vector{descriptions[0], descriptions[1]};
  }

  static auto fallBackBecause(const char *reason) {
    return Each(AllOf(HasSubstr("flash tiles"), HasSubstr("not cuDNN"), HasSubstr(reason)));
  }
};

TEST_F(LibraryAttentionTest, TakesALibraryThatAgrees) {
  EXPECT_THAT(descriptionsAfter(), Each("a library, checked against the generated kernel"));
}

TEST_F(LibraryAttentionTest, KeepsToTheRule) {
  EXPECT_THAT(descriptionsAfter<true>({2, 40, 2, 1, 0.2F}), fallBackBecause("dropout"));
  allowLibrary = false;
  EXPECT_THAT(descriptionsAfter(), fallBackBecause("'cuda.cudnn' is off"));
  allowLibrary = true;
  emulate(80);
  EXPECT_THAT(descriptionsAfter(), Each(Not(HasSubstr("library"))));
}

TEST_F(LibraryAttentionTest, FallsBackFromALibraryThatRefuses) {
  behaviour.refuses = true;
  EXPECT_THAT(descriptionsAfter(), fallBackBecause("no engine"));
}

TEST_F(LibraryAttentionTest, FallsBackFromALibraryThatIsSlightlyWrong) {
  behaviour.scaleError = 1.05F;
  EXPECT_THAT(descriptionsAfter(), fallBackBecause("disagreed"));
}

TEST_F(LibraryAttentionTest, FallsBackFromALibraryThatFailsOnlyAtFullSize) {
  behaviour.failsOnLongSequences = true;
  EXPECT_THAT(descriptionsAfter({1, 301, 1, 1}), fallBackBecause("no launch"));
}

TEST_F(LibraryAttentionTest, FallsBackFromTheRealCudnnWhenItFindsNoGpu) {
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  check<BFloat16>(16, {1, 40, 1, 1}, makeFlashAttention<16, BFloat16, false, false>,
                  makeFlashAttention<16, BFloat16, true, false>);
#ifdef GPTC_WITH_CUDNN
  EXPECT_THAT(descriptions, fallBackBecause("it could not start"));
#else
  EXPECT_THAT(descriptions, fallBackBecause("built without"));
#endif
}

TEST_F(LibraryAttentionTest, NamesTheLibraryThatStoppedTheGpu) {
  behaviour.faults = true;
  EXPECT_THAT([&] { descriptionsAfter(); }, failsWith("while cuDNN was being tried", "cuda.cudnn"));
}

TEST_F(LibraryAttentionTest, StaysWithinThePlannedWorkspace) {
  behaviour.workspacePerSequence = 500 << 10; // The plan has a little over 1 MiB.
  EXPECT_THAT(descriptionsAfter(), Each(HasSubstr("2 sequences at a time")));
  EXPECT_THAT(descriptionsAfter({5, 40, 2, 1}), Each(HasSubstr("2 sequences at a time")));
  behaviour.workspacePerSequence = 4 << 20;
  EXPECT_THAT(descriptionsAfter(), fallBackBecause("needs 4.0 MiB of workspace"));
}

} // namespace
} // namespace gptc::cuda
