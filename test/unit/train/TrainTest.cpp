// Whole runs: what the loop feeds the program, what it reports, and how it treats the folder.
#include "runtime/train/Metrics.h"
#include "test/unit/train/RunFixture.h"

#include <algorithm>
#include <cmath>
#include <fcntl.h>
#include <sys/file.h>

namespace gptc {
namespace {

using Train = RunFixture;

std::vector<FakeWorld::Launch> launchesOf(Entry entry) {
  std::vector<FakeWorld::Launch> launches = fakeWorld.launches;
  std::erase_if(launches, [entry](const auto &launch) { return launch.entry != entry; });
  return launches;
}

TEST_F(Train, ReportsEveryStepAndEvaluation) {
  const std::string output = train("run", {"train.steps=5", "eval.every=2"});
  EXPECT_EQ(metric("run", "step"), (Numbers{0, 1, 2, 2, 3, 4, 4, 5, 5}));
  EXPECT_EQ(metric("run", "tokens"), (Numbers{16, 32, 48, 64, 80}));
  EXPECT_EQ(metric("run", "epoch")[0], 4.0 / 44); // (180 - 1) / 4 samples
  EXPECT_NEAR(metric("run", "loss")[0], std::log(5), 1e-6);
  EXPECT_LT(metric("run", "val_loss").back(), std::log(5) - 0.5);
  EXPECT_EQ(metric("run", "mfu")[0], -1);
  EXPECT_EQ(metric("run", "device_bytes_used")[0], 123);
  EXPECT_CONTAINS(output,
                  "micro-batch 4 x accumulation 1 x 1 device = 4 sequences x 4 tokens = 16");
  EXPECT_CONTAINS(output, "loss: whole");
  EXPECT_CONTAINS(output, "1 generated: by hand");
  EXPECT_CONTAINS(output, "\nstep 5/5  loss ");
  EXPECT_EQ(output.find_first_of("\r\x1b"), std::string::npos);
}

TEST_F(Train, SavesThePlanButReplacesNobodyElses) {
  train("run");
  EXPECT_EQ(readFile(folder / "run/plan.json"), R"({"zero": 0})");
  write("other/plan.json", "mine");
  EXPECT_REFUSED(train("other"), "would replace its plan.json");
}

TEST_F(Train, SaysThatTheCpuComputesInFp32) {
  compile(4, {"train.precision=bf16"});
  EXPECT_CONTAINS(train("run"), "computes in fp32, although bf16");
}

TEST_F(Train, MicroBatchesShareTheStepsTargetCount) {
  const Words settings{tokenFile("data.train", {0, 1, 2, 3, 0, 4, 4, 4, 1, 4, 4, 4, 4, 2, 2, 4, 3}),
                       "data.ignore_token=4", "train.seed=4294967298"};
  train("whole", settings);
  compile(1);
  train("split", settings);
  for (const char *field : {"loss", "grad_norm"})
    for (int step = 0; step < 3; ++step)
      EXPECT_NEAR(metric("split", field)[step], metric("whole", field)[step], 1e-6);

  const auto micro = launchesOf(Entry::Micro), last = launchesOf(Entry::Last);
  ASSERT_EQ(micro.size(), 9U);
  EXPECT_EQ(micro[0].targetCount, 4 + 1 + 0 + 3);
  EXPECT_EQ(micro[4].key.step, 2U);
  EXPECT_EQ(micro[4].key.firstSample, 1U);
  EXPECT_EQ(last[1].key.firstSample, 3U);
  EXPECT_EQ(last[1].key.seedHigh, 1U);
  EXPECT_EQ(last[1].key.seedLow, 2U);
}

TEST_F(Train, EvaluationPadsItsLastMicroBatch) {
  // Five samples, of which only the last has anything that training does not teach.
  std::vector<uint16_t> ids(21, 0);
  ids.back() = 1;
  const Words settings{tokenFile("data.train", std::vector<uint16_t>(17, 0)),
                       tokenFile("data.validation", ids), "train.steps=1"};
  train("run", settings);
  // One step leaves row 0 at 0.8 for id 0 and -0.2 for the other four.
  const double logSum = std::log(std::exp(0.8) + 4 * std::exp(-0.2));
  EXPECT_NEAR(metric("run", "val_loss").back(), logSum - (19 * 0.8 - 0.2) / 20, 1e-6);
}

TEST_F(Train, AnEmptyStepAdvancesNeitherAdamNorTheSchedule) {
  std::vector<uint16_t> ids(49, 0);
  std::fill_n(ids.begin() + 17, 16, 4);
  const std::string output = train("run", {tokenFile("data.train", ids), "data.order=sequential",
                                           "data.ignore_token=4", "optimizer.warmup_steps=3"});
  EXPECT_CONTAINS(output, "step 2/3  empty");
  EXPECT_EQ(metric("run", "targets"), (Numbers{16, 0, 16}));
  EXPECT_EQ(metric("run", "loss")[1], 0);
  EXPECT_EQ(launchesOf(Entry::Last)[2].learningRate, 0.5F);
  EXPECT_FLOAT_EQ(launchesOf(Entry::Last)[2].correction1, 1 - 0.9 * 0.9);
}

TEST_F(Train, StepsAllocateNothing) {
  compile(2);
  // At this rate no weights are better than the first, so none are saved on the way.
  train("run", {"train.steps=50", "log.every=1", "eval.every=3", "data.ignore_token=1",
                "optimizer.lr=0", "checkpoint.background=false"});
  EXPECT_EQ(launchesOf(Entry::Micro).front().heapAllocations,
            launchesOf(Entry::Eval).back().heapAllocations);
}

TEST_F(Train, GoesOnAndSaysSoIfRecordingFails) {
  train("plain");
  fakeWorld.failsToRecord = true;
  const std::string output = train("run");
  EXPECT_CONTAINS(output, "one by one, which is slower: no graphs today");
  EXPECT_EQ(output.find("no graphs"), output.rfind("no graphs"));
  EXPECT_EQ(metric("run", "loss"), metric("plain", "loss"));
}

TEST_F(Train, EvaluationDoesNotDisturbThePrefetchedBatch) {
  compile(2);
  train("seldom", {"train.steps=6", "eval.every=0"});
  train("often", {"train.steps=6", "eval.every=1"});
  EXPECT_EQ(metric("often", "loss"), metric("seldom", "loss"));
}

TEST_F(Train, DumpingGradientsDoesNotChangeTheRun) {
  compile(2);
  train("plain", {"train.steps=1"});
  train("run", {"train.steps=1", assign("debug.gradients", "run/first.safetensors")});
  EXPECT_EQ(readFile(folder / "run/model.safetensors"),
            readFile(folder / "plain/model.safetensors"));
  std::vector<float> gradient = tensor("run/first.safetensors", "net.tail");
  std::ranges::transform(gradient, gradient.begin(), std::negate());
  EXPECT_EQ(gradient, tensor("run/model.safetensors", "net.tail"));
}

TEST_F(Train, ADivergedRunWritesNoWeightsAndCanStartAgain) {
  fakeWorld.divergingStep = 2;
  EXPECT_CONTAINS(errorOf<RunError>([&] { train("run"); }), "loss is not finite (nan) at step 2");
  EXPECT_EQ(metric("run", "loss").back(), -1);
  EXPECT_FALSE(exists("run/model.safetensors"));
  const std::string firstMetrics = readFile(folder / "run/metrics.jsonl");
  EXPECT_THROW(train("run"), RunError);

  fakeWorld.divergingStep = 0;
  EXPECT_CONTAINS(train("run", {"optimizer.lr=0.5"}), "keeping metrics.2.jsonl");
  EXPECT_EQ(readFile(folder / "run/metrics.1.jsonl"), firstMetrics);
  EXPECT_EQ(metric("run", "loss").size(), 3U);
}

TEST_F(Train, AStopInsideAStepOrAnEvaluationLosesNoRecord) {
  compile(2);
  const Words settings{"eval.every=2", "data.split=[2,1,1]"};
  train("whole", settings);
  const size_t launches = fakeWorld.launches.size();
  for (size_t last = 3; last < launches; ++last) {
    const std::string run = strFormat("run{}", last);
    compile(2);
    fakeWorld.signalledLaunch = last;
    EXPECT_CONTAINS(train(run, settings), "stopping: got a signal");
    EXPECT_EQ(fakeWorld.launches.size(), last);
    EXPECT_CONTAINS(train(run, settings), "resuming at step");
    for (const char *field : {"step", "loss", "val_loss", "test_loss"})
      EXPECT_EQ(metric(run, field), metric("whole", field)) << last;
  }
}

TEST(MetricsSoFar, EndsAtTheStepOrAtDamage) {
  const std::string kept = "{\"step\": 1, \"loss\": 2}\n{\"step\": 1, \"val_loss\": 2}\n";
  for (const std::string &rest :
       {std::string("{\"step\": 2, \"loss\": 2}\n"), std::string("{\"step\": 1, \"test_loss\": 2"),
        std::string("\0\0\n", 3)}) {
    const MetricsSoFar found = MetricsSoFar::read(kept + rest, 1);
    EXPECT_EQ(found.bytes, std::ssize(kept));
    EXPECT_TRUE(found.validated);
    EXPECT_FALSE(found.tested);
  }
}

TEST_F(Train, AFinishedRunIsNeverOverwritten) {
  train("run");
  const auto contents = [&] {
    return readFile(folder / "run/metrics.jsonl") + readFile(folder / "run/run.json") +
           readFile(folder / "run/model.safetensors");
  };
  const std::string before = contents();
  EXPECT_CONTAINS(train("run", {"log.every=1"}), "nothing to do");
  EXPECT_REFUSED(train("run", {"train.seed=1"}), "'train.seed' was 1337 and is now 1");
  write("text.txt", "b" + readFile(folder / "text.txt").substr(1));
  EXPECT_REFUSED(train("run"), "the contents of 'data.train' have changed");
  EXPECT_EQ(contents(), before);

  // People delete checkpoints to save space.
  std::filesystem::remove_all(folder / "run/checkpoints");
  EXPECT_REFUSED(train("run"), "the contents of 'data.train' have changed");
  write("text.txt", "a" + readFile(folder / "text.txt").substr(1));
  EXPECT_CONTAINS(train("run"), "nothing to do");
  EXPECT_REFUSED(train("run", {"train.steps=4"}), "has no checkpoint to go on from");
  EXPECT_EQ(contents(), before);

  write("other/model.safetensors", "precious");
  EXPECT_REFUSED(train("other"), "weights that are not a run's");
  write("theirs/checkpoints/ckpt.pt", "precious");
  EXPECT_REFUSED(train("theirs"), "a run would replace its checkpoints");
}

TEST_F(Train, RefusesAFolderThatItCannotHave) {
  EXPECT_REFUSED(train("text.txt"), "cannot be used as a run's folder");
  write("run/metrics.jsonl", "");
  const Descriptor otherJob(::open(write("run/.lock", "process 7 on node\n").c_str(), O_RDONLY));
  ASSERT_EQ(::flock(otherJob.get(), LOCK_EX), 0);
  EXPECT_REFUSED(train("run"), "in use by another job");
  EXPECT_FALSE(exists("run/metrics.1.jsonl"));
}

TEST_F(Train, BadInputCreatesNothing) {
  EXPECT_REFUSED(train("run", {assign("data.train", "none.txt")}), "none.txt");
  EXPECT_REFUSED(train("run", {tokenFile("data.train", {0, 0, 0, 0, 5})}), "token 5 at index 4");
  EXPECT_REFUSED(train("run", {"train.seq_len=8"}), "compiled into this executable");
  fakeWorld.freeBytes = 100;
  EXPECT_REFUSED(train("run"), "too large for memory");
  fakeWorld.hasDevice = false;
  EXPECT_EQ(errorOf<RunError>([&] { train("run", {assign("data.train", "none.txt")}); }),
            "no device");
  EXPECT_EQ(readFile(folder / "output"), "");
  EXPECT_FALSE(exists("run"));
}

TEST_F(Train, TakesAnotherConfigurationOfTheSameProgram) {
  Config config = Config::fromJson(program->config);
  config.set(keys::train::steps, 2);
  command({"--out", folder / "run", "--config", config.toJson()});
  EXPECT_EQ(metric("run", "loss").size(), 2U);
  config.set(keys::model::numHiddenLayers, 1);
  EXPECT_REFUSED(command({"--out", folder / "other", "--config", config.toJson()}),
                 "'model.num_hidden_layers' is 1, but this executable was compiled with 12");
}

TEST_F(Train, MakesOnlyTheKernelsAndAllocationsItNeeds) {
  train("run");
  EXPECT_EQ(fakeWorld.kernelsMade, 1);
  EXPECT_EQ(fakeWorld.deviceAllocations, 1);
  compile();
  train("separate", {"debug.separate_buffers=true"});
  EXPECT_EQ(fakeWorld.deviceAllocations, 2);
  EXPECT_EQ(metric("separate", "loss"), metric("run", "loss"));
}

} // namespace
} // namespace gptc
