// The start-up trial, against a library that misbehaves in every way. The plain tiles play it.
#include "runtime/cuda/AttentionOperands.h"
#include "runtime/cuda/CudaDevice.h"
#include "runtime/trial/TrialJudge.h"
#include "runtime/trial/TrialProcess.h"
#include "support/contract/CudaWorkspace.h"
#include "test/unit/cuda/AttentionFixture.h"

#include <filesystem>
#include <fstream>
#include <unistd.h>

namespace gptc::cuda {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using enum TrialPolicy::Timing;

struct Behaviour {
  bool refuses = false, aborts = false, hangs = false, stopsTheGpu = false;
  bool wrongInGraphs = false, wrongOnLongSequences = false, varies = false, idle = false;
  float scaleError = 1;
  int launches = 1;                ///< It repeats its work this often.
  int64_t workspacePerKeyHead = 0; ///< Of each sequence, besides what it really needs.
} behaviour;

class FakeLibrary final : public LibraryKernel {
public:
  FakeLibrary(Device &device, AttentionShape given, int64_t sequences)
      : device(device), shape(given), sequences(sequences) {
    if (behaviour.refuses)
      throw std::runtime_error("no engine");
    if (behaviour.aborts) {
      std::puts("Unable to load a part");
      std::abort();
    }
    if (behaviour.hangs)
      ::pause();
    shape.cudnn = false;
  }

  int64_t workspaceBytes() const override {
    return sequences * (cudaWorkspaceBytes(shape, shape.sequence) +
                        shape.keyHeads * behaviour.workspacePerKeyHead);
  }

  void run(const Call &call) override {
    EXPECT_EQ(call.rows, sequences * shape.sequence);
    const bool captured = calls++ > 0;
    const bool wrong = (behaviour.wrongInGraphs && captured) ||
                       (behaviour.wrongOnLongSequences && shape.sequence > 300);
    AttentionShape actual = shape;
    actual.scale *= wrong ? 2 : behaviour.varies && captured ? 1.002F : behaviour.scaleError;
    const std::unique_ptr<Kernel> plain = makeAttention<16, BFloat16>(device, actual);
    for (int i = 0; i < behaviour.launches && !behaviour.idle; ++i)
      plain->run(call);
    if (behaviour.stopsTheGpu)
      plain->run({call.rows, nowhere.data(), call.outputs, call.workspace, nullptr});
  }

  std::string describe() const override { return "a library"; }

private:
  static constexpr std::array<const void *, 6> nowhere{};

  Device &device;
  AttentionShape shape;
  int64_t sequences;
  int calls = 0;
};

/// What the kernels' makers, which are plain functions, share with the test.
struct Setting {
  AttentionShape shape{};
  int64_t samples;
  bool atomic = false;
  bool gpuIsBusy = false; ///< The trial cannot open it.
  TrialPolicy policy;
  KernelChoices choices;   ///< The latest for each problem.
  TrialResults results[2]; ///< Of the last forward and backward kernels.
} setting;

/// Runs the trial of a program that has one launch, and then makes the kernel that it tried.
template <MakeGeneratedAttention Make>
std::unique_ptr<Kernel> afterTrial(Device &device, const AttentionShape &shape) {
  setting.shape = shape;
  setting.shape.atomic = setting.atomic && shape.backward;
  const int64_t rows = setting.samples * shape.sequence;
  const AttentionOperands extents(shape);
  std::vector<BufferInfo> buffers;
  std::vector<OperandInfo> operands;
  int64_t bytes = 0;
  for (const AttentionOperand &operand : extents.all) {
    operands.push_back({static_cast<int32_t>(buffers.size()), 0});
    buffers.push_back({bytes, roundUp(operand.offsetBytes(rows, 0), bufferAlignment)});
    bytes += buffers.back().bytes;
  }
  buffers.push_back({bytes, cudaWorkspaceBytes(setting.shape, rows)});
  const auto inputs = static_cast<int32_t>(extents.inputs);
  const auto count = static_cast<int32_t>(operands.size());
  const LaunchInfo launch{0, rows, 0, inputs, count - inputs, count, 0};
  const KernelInfo kernel{"attention", "attention",
                          [](Device &device) { return Make(device, setting.shape); }};
  const Program program{"",
                        "",
                        [](int) {
                          if (setting.gpuIsBusy)
                            throw std::runtime_error("out of memory");
                          return openGpu(0, trialKernels());
                        },
                        bytes + buffers.back().bytes,
                        buffers,
                        {&kernel, 1},
                        operands,
                        {},
                        {{&launch, 1}}};
  const Entry entry = Entry::Init;
  device.trials = &(setting.results[shape.backward] =
                        runTrials(program, {&entry, 1}, Job::alone(), setting.policy));
  for (const auto &[problem, verdict] : device.trials->verdicts)
    setting.choices.byProblem[problem] = verdict.choice;
  return kernel.make(device);
}

template <bool Backward, bool Dropout>
std::unique_ptr<Kernel> withFakeLibrary(Device &device, const AttentionShape &shape) {
  return preferLibrary(device, shape, makeGeneratedFlashAttention<16, BFloat16, Backward, Dropout>,
                       [](Device &device, const AttentionShape &shape, int64_t sequences) {
                         return std::unique_ptr<LibraryKernel>(
                             new FakeLibrary(device, shape, sequences));
                       });
}

class TrialTest : public AttentionFixture {
protected:
  TrialTest() {
    behaviour = {};
    setting = {};
    allowLibrary = true;
    emulate(90);
    setenv("GPTC_CACHE", cache.c_str(), 1);
  }
  ~TrialTest() override { std::filesystem::remove_all(cache); }

  /// Whoever does the work, the results must be right.
  template <bool Dropout = false>
  auto descriptionsAfter(const Case &test = {3, 40, 2, 1}) {
    setting.samples = test.samples;
    check<BFloat16>(16, test, afterTrial<withFakeLibrary<false, Dropout>>,
                    afterTrial<withFakeLibrary<true, Dropout>>);
    return std::vector{descriptions[0], descriptions[1]};
  }

  auto descriptionsWithCudnn() {
    setting.samples = 1;
    check<BFloat16>(16, {1, 40, 1, 1}, afterTrial<makeFlashAttention<16, BFloat16, false, false>>,
                    afterTrial<makeFlashAttention<16, BFloat16, true, false>>);
    return std::vector{descriptions[0], descriptions[1]};
  }

  static auto fallsBackBecause(const char *reason) {
    return AllOf(HasSubstr("flash tiles"), HasSubstr("not cuDNN"), HasSubstr(reason));
  }
  static auto fallBackBecause(const char *reason) { return Each(fallsBackBecause(reason)); }
  static auto takeTheLibrary() { return Each("a library, checked against the generated kernel"); }

  static void saveChoices() { setting.policy.saved = setting.choices; }

  const std::filesystem::path cache =
      std::filesystem::temp_directory_path() / ("gptc-trial-" + std::to_string(getpid()));
};

TEST_F(TrialTest, TakesALibraryThatAgrees) {
  for (const TrialPolicy::Timing timing : {Never, IfRemembered}) {
    setting.policy.timing = timing;
    EXPECT_THAT(descriptionsAfter(), takeTheLibrary());
  }
}

TEST_F(TrialTest, KeepsToTheRule) {
  EXPECT_THAT(descriptionsAfter<true>({2, 40, 2, 1, 0.2F}), fallBackBecause("dropout"));
  allowLibrary = false;
  EXPECT_THAT(descriptionsAfter(), fallBackBecause("'cuda.cudnn' is off"));
  allowLibrary = true;
  emulate(80);
  EXPECT_THAT(descriptionsAfter(), Each(Not(HasSubstr("library"))));
  setting.atomic = true;
  EXPECT_THAT(descriptionsAfter(), ElementsAre(HasSubstr("flash"), HasSubstr("a library")));
}

TEST(CudnnObstacleTest, NamesTheOptionThatCudnnDoesNotGet) {
  AttentionShape shape{8192, 32, 8, 128, 1, 0, false, 0, 0, 0, 0};
  shape.window = 512;
  EXPECT_EQ(cudnnObstacle(shape, 90), nullptr);
  shape.backward = true;
  EXPECT_THAT(cudnnObstacle(shape, 90), HasSubstr("outside the window"));
  shape.atomic = true;
  EXPECT_EQ(cudnnObstacle(shape, 90), nullptr);
  shape.sinks = true;
  EXPECT_THAT(cudnnObstacle(shape, 90), HasSubstr("sinks"));
  shape.softcap = 50;
  EXPECT_THAT(cudnnObstacle(shape, 90), HasSubstr("caps"));
}

TEST_F(TrialTest, PassesOverALibraryThatRefuses) {
  behaviour.refuses = true;
  EXPECT_THAT(descriptionsAfter(), fallBackBecause("no engine"));
}

TEST_F(TrialTest, PassesOverALibraryThatIsWrong) {
  for (const Behaviour &each : {Behaviour{.scaleError = 1.05F}, Behaviour{.idle = true},
                                Behaviour{.wrongInGraphs = true}}) {
    behaviour = each;
    EXPECT_THAT(descriptionsAfter(), fallBackBecause("disagreed"));
  }
}

TEST_F(TrialTest, PassesOverALibraryThatIsWrongOnlyAtFullLength) {
  behaviour.wrongOnLongSequences = true;
  EXPECT_THAT(descriptionsAfter({1, 301, 1, 1}), fallBackBecause("disagreed"));
}

TEST_F(TrialTest, AllowsResultsToVaryOnlyWithAtomicSums) {
  behaviour.varies = true;
  EXPECT_THAT(descriptionsAfter(), fallBackBecause("different results on two runs"));
  setting.atomic = true;
  EXPECT_THAT(descriptionsAfter(),
              ElementsAre(fallsBackBecause("different results"), HasSubstr("a library")));
}

TEST_F(TrialTest, PassesOverALibraryThatIsSlow) {
  behaviour.launches = 3;
  setting.policy.timing = IfRemembered;
  EXPECT_THAT(descriptionsAfter(), fallBackBecause("times as long"));
}

TEST_F(TrialTest, SurvivesALibraryThatAborts) {
  behaviour.aborts = true;
  EXPECT_THAT(descriptionsAfter(), fallBackBecause("it crashed (Aborted): Unable to load a part"));
}

TEST_F(TrialTest, SurvivesALibraryThatStopsTheGpu) {
  behaviour.stopsTheGpu = true;
  EXPECT_THAT(descriptionsAfter(), fallBackBecause("it crashed: cannot finish the work"));
}

TEST_F(TrialTest, SurvivesALibraryThatHangs) {
  behaviour.hangs = true;
  setting.policy.patienceSeconds = 0;
  EXPECT_THAT(descriptionsAfter({1, 8, 1, 1}), fallBackBecause("did not finish"));
}

TEST_F(TrialTest, RepeatsWhatTheMachineRemembers) {
  setting.policy.timing = IfRemembered;
  EXPECT_THAT(descriptionsAfter(), takeTheLibrary());
  behaviour.launches = 3;
  EXPECT_THAT(descriptionsAfter(), takeTheLibrary());
  for (const auto &file : std::filesystem::directory_iterator(cache / "timings"))
    std::ofstream(file.path()) << "{\"seconds\": [1, ";
  EXPECT_THAT(descriptionsAfter(), fallBackBecause("times as long"));
}

TEST_F(TrialTest, TimingDecidesNothingThatCannotBeRemembered) {
  setenv("GPTC_CACHE", "/dev/null/cache", 1);
  behaviour.launches = 3;
  setting.policy.timing = IfRemembered;
  EXPECT_THAT(descriptionsAfter(), takeTheLibrary());
  setting.policy.timing = Always;
  EXPECT_THAT(descriptionsAfter(), fallBackBecause("times as long"));
}

TEST_F(TrialTest, ASavedChoiceWinsWhileItWorks) {
  behaviour.launches = 3;
  descriptionsAfter();
  saveChoices();
  setting.policy.timing = Always;
  EXPECT_THAT(descriptionsAfter(), takeTheLibrary());
  EXPECT_THAT(setting.results[1].notes, IsEmpty());

  behaviour.aborts = true;
  EXPECT_THAT(descriptionsAfter(), fallBackBecause("crashed"));
  EXPECT_THAT(setting.results[1].notes, ElementsAre(HasSubstr("saved choice no longer works")));
  saveChoices();
  behaviour = {};
  EXPECT_THAT(descriptionsAfter(), fallBackBecause("the run began without it"));
}

TEST_F(TrialTest, ARunWhoseTrialStoppedKeepsItsFallbacks) {
  setting.gpuIsBusy = true;
  EXPECT_THAT(descriptionsAfter(), fallBackBecause("not tried"));
  EXPECT_THAT(setting.results[1].notes, ElementsAre(HasSubstr("the trial stopped")));
  setting.policy.saved = setting.results[1].choices;
  setting.gpuIsBusy = false;
  EXPECT_THAT(descriptionsAfter(), fallBackBecause("the run began without it"));
}

TEST_F(TrialTest, AWrongFallbackIsOutvoted) {
  /// Its whole result is one number.
  struct Answer final : Kernel {
    Answer(float &result, float value) : result(result), value(value) {}
    void run(const Call &) override { result = value; }
    std::string describe() const override { return ""; }
    float &result, value;
  };
  const auto choose = [&](const std::vector<float> &answers, bool voted) {
    float result = 0;
    Trial trial{
        .problem = "a product",
        .candidates = {},
        .voted = voted,
        .tolerance = 1e-3,
        .fillOperands = [] {},
        .readChecksums =
            [&] { return std::vector(1, std::vector(Checksum::group, Checksum{result, 1})); }};
    for (const float answer : answers)
      trial.candidates.emplace_back(
          [&, answer] { return std::make_unique<Answer>(result, answer); });
    return judgeTrial(*device, trial, {}, {});
  };
  restart(1);
  const Verdict outvoted = choose({2, 1, 1}, true);
  EXPECT_EQ(outvoted.choice, 1);
  EXPECT_THAT(outvoted.faults, ElementsAre(testing::Pair(0, HasSubstr("disagreed"))));
  EXPECT_EQ(choose({2, 2, 1, 1, 1}, true).choice, 2);
  EXPECT_EQ(choose({1, 2, 1}, true).choice, 0);
  EXPECT_EQ(choose({2, 1, 1}, false).choice, 0);
}

TEST_F(TrialTest, SplitsALaunchToFitThePlannedWorkspace) {
  behaviour.workspacePerKeyHead = 500 << 10; // The plan has a little over 1 MiB.
  EXPECT_THAT(descriptionsAfter({6, 40, 2, 1}), Each(HasSubstr("2 sequences at a time")));
  EXPECT_THAT(descriptionsAfter({5, 40, 2, 1}), Each(HasSubstr("2 sequences at a time")));
  EXPECT_THAT(descriptionsAfter({2, 24, 8, 4}), Each(HasSubstr("4 heads at a time")));
  behaviour.workspacePerKeyHead = 4 << 20;
  EXPECT_THAT(descriptionsAfter(), fallBackBecause("needs 4.0 MiB of workspace"));
}

TEST(CudnnPartTest, Llama3TakesHalfOfItsHeadsAtATime) {
  AttentionShape shape{8192, 32, 8, 128, 1, 0, true, 0, 0, 0, 0};
  shape.cudnn = true;
  EXPECT_EQ(cudnnObstacle(shape, 90), nullptr);
  EXPECT_EQ(cudnnPartFor(shape, 8192).keyHeads, 4);
  EXPECT_GE(cudaWorkspaceBytes(shape, 8192), int64_t{16} * 8192 * 8192 * 2);
  shape.sequence = 32768;
  EXPECT_THAT(cudnnObstacle(shape, 90), HasSubstr("train.deterministic"));
  shape.atomic = true;
  EXPECT_EQ(cudnnObstacle(shape, 90), nullptr);
}

#ifdef GPTC_WITH_CUDNN
TEST_F(TrialTest, PassesOverTheRealCudnnWhenItFindsNoGpu) {
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  EXPECT_THAT(descriptionsWithCudnn(), fallBackBecause("it could not start"));
}

TEST(CudnnTest, OldVersionsGetOnlyWholeTilesInTheBackwardPass) {
  const auto fault = [](int64_t sequence, bool backward, size_t version) {
    return knownCudnnFault({sequence, 1, 1, 64, 1, 0, backward, 0, 0, 0, 0}, version) != nullptr;
  };
  EXPECT_TRUE(fault(1000, true, 91500));
  EXPECT_FALSE(fault(1000, true, 91501));
  EXPECT_FALSE(fault(1024, true, 91500));
  EXPECT_FALSE(fault(1000, false, 91500));
}
#else
TEST_F(TrialTest, SaysThatCudnnWasLeftOut) {
  EXPECT_THAT(descriptionsWithCudnn(), fallBackBecause("built without"));
}
#endif

} // namespace
} // namespace gptc::cuda
