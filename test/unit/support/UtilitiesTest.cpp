// Arguments, formatting, files, the machine's limits and the manifest.
#include "support/base/Format.h"
#include "support/base/Suggest.h"
#include "support/config/Arguments.h"
#include "support/contract/Manifest.h"
#include "support/system/Cgroup.h"
#include "test/unit/support/Testing.h"

namespace gptc {
namespace {

using Words = std::vector<std::string>;

Arguments parse(const Words &words) {
  return {
      {"", "", "", {setOption(), {"-o", "FILE", ""}, {"--prompt", "TEXT", ""}, {"--json", "", ""}}},
      words};
}

TEST(Arguments, SplitsOptionsFromPositionals) {
  const Arguments arguments =
      parse({"a", "--set", "x=1", "--set=y=2", "-o", "--json", "-", "--", "--set"});
  EXPECT_EQ(arguments.positionals(), (Words{"a", "-", "--set"}));
  EXPECT_EQ(arguments.values("--set"), (Words{"x=1", "y=2"}));
  EXPECT_EQ(arguments.value("-o"), "--json");
  EXPECT_FALSE(arguments.flag("--json"));
  EXPECT_TRUE(parse({"--json"}).flag("--json"));
  EXPECT_EQ(parse({"-o", "1e3"}).count("-o"), 1000);
}

TEST(Arguments, TextStaysAsTyped) {
  for (const char *text :
       {"[a, b]", "{}", "%%", "++", "--help", "--", "a,b", "'a'", "~/a", " ", "", "\\n", "-o=a"}) {
    EXPECT_EQ(parse({"--prompt", text}).value("--prompt"), text);
    EXPECT_EQ(parse({"--set", text + std::string("=1")}).values("--set").size(), 1);
    EXPECT_EQ(parse({"--", text}).positionals(), Words{text});
  }
  EXPECT_EQ(parse({"[run]"}).positionals(), Words{"[run]"});
  EXPECT_EQ(parse({"-o=a"}).value("-o"), "a");
  EXPECT_EQ(parse({"--prompt=", "--json"}).value("--prompt"), "");
}

TEST(Arguments, PassesOptionsOn) {
  EXPECT_EQ(parse({"a", "--json", "--set=x=1", "-o", "b"}).optionWords({"--set"}),
            (Words{"-o", "b", "--json"}));
}

TEST(Arguments, RefusesMistakes) {
  EXPECT_REFUSED(parse({"--gradient_accumulation_steps", "4"}), "--set train.global_batch=VALUE");
  EXPECT_REFUSED(parse({"--seq-len", "4"}), "--set train.seq_len=4");
  EXPECT_REFUSED(parse({"--jsno"}), "unknown option '--jsno'; did you mean '--json'?");
  EXPECT_REFUSED(parse({"-o"}), "needs a value");
  for (const char *word : {"--json=1", "--json="})
    EXPECT_REFUSED(parse({word}), "takes no value");
  for (const char *word : {"-out=a", "-output", "-hidden"})
    EXPECT_REFUSED(parse({word}), "unknown option");
  EXPECT_REFUSED(parse({"-o", "a", "-o", "b"}), "given 2 times");
  EXPECT_REFUSED(parse({"-o", "1.5"}).count("-o"), "whole number");
  for (const char *text : {"-1", "nan", "1x", ""})
    EXPECT_REFUSED(parse({"-o", text}).number("-o"), "needs a number");
}

TEST(Mesh, NumbersTheRanksOfEveryGroup) {
  const Mesh mesh{.data = 3, .tensor = 2}, five{3, 2, 2, 2, 3};
  EXPECT_EQ(mesh.index(Axes::Tensor, 5), 1);
  EXPECT_EQ(mesh.index(Axes::Data, 5), 2);
  EXPECT_EQ(mesh.member(Axes::Data, 5, 1), 3);
  for (const Axes axes : five.communicators())
    for (int rank = 0; rank < five.devices(); ++rank)
      for (int index = 0; index < five.size(axes); ++index) {
        const int member = five.member(axes, rank, index);
        EXPECT_EQ(five.index(axes, member), index);
        EXPECT_EQ(five.group(axes, member), five.group(axes, rank));
      }
  EXPECT_EQ(mesh.communicators(),
            (std::vector{Axes::Tensor | Axes::Data, Axes::Tensor, Axes::Data}));
  EXPECT_EQ(Mesh{.data = 3}.communicators(), std::vector{Axes::Data});
}

TEST(Suggest, StaysSilentWhenNothingIsClose) {
  EXPECT_EQ(didYouMean("banana", {"train", "plan"}), "");
  EXPECT_EQ(didYouMean("tarin", {"plan", "train"}), "; did you mean 'train'?");
}

TEST(Suggest, CompletesToTheFirstListed) {
  EXPECT_EQ(didYouMean("warmup", {"warmup_fraction", "warmup_steps"}),
            "; did you mean 'warmup_fraction'?");
}

TEST(Format, RoundsIntoTheNextUnit) {
  EXPECT_EQ(formatBytes(1023), "1023 B");
  EXPECT_EQ(formatBytes((1 << 20) - 1), "1.0 MiB");
  EXPECT_EQ(formatCount(-123456), "-123,456");
  EXPECT_EQ(formatCount(1000, "step") + formatCount(1, "step"), "1,000 steps1 step");
  EXPECT_EQ(formatDuration(0.0352), "35.2 ms");
  EXPECT_EQ(formatDuration(59.99), "1m 00s");
  EXPECT_EQ(formatDuration(7800), "2h 10m");
  EXPECT_EQ(formatDuration(90000), "1d 01h");
}

TEST(Error, ChoosesTheExitStatus) {
  EXPECT_EQ(runGuarded([] { return 75; }), 75);
  EXPECT_EQ(runGuarded([]() -> int { throw InputError("bad input"); }), 2);
  EXPECT_EQ(runGuarded([]() -> int { throw RunError("a failure"); }), 1);
}

using Files = FolderTest;

TEST_F(Files, AnAbandonedWriteLeavesTheOldFileAndNothingElse) {
  const auto path = write("a", "old");
  AtomicFile(path).write("new");
  EXPECT_EQ(readFile(path), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
  writeFileAtomically(path, "new");
  EXPECT_EQ(readFile(path), "new");
}

using Cgroup = FolderTest;

TEST_F(Cgroup, Version2TakesTheTightestAncestor) {
  write("job/memory.max", "1000\n");
  write("job/memory.current", "700\n");
  write("job/memory.stat", "anon 400\nactive_file 100\ninactive_file 200\n");
  write("job/cpu.max", "max 100000\n");
  write("job/task/memory.max", "max\n");
  write("job/task/cpu.max", "250000 100000\n");
  const CgroupLimits limits = readCgroupLimits(write("self", "0::/job/task\n"), folder);
  EXPECT_EQ(limits.cores, 3);
  EXPECT_EQ(limits.memoryBytes, 1000);
  EXPECT_EQ(limits.freeMemoryBytes, 1000 - 400);
}

TEST_F(Cgroup, Version1InAContainerIsAtTheMountsRoot) {
  write("memory/memory.limit_in_bytes", "1000\n");
  write("memory/memory.usage_in_bytes", "300\n");
  write("memory/memory.stat", "inactive_file 5\ntotal_inactive_file 50\n");
  write("cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  write("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  const CgroupLimits limits =
      readCgroupLimits(write("self", "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n"), folder);
  EXPECT_EQ(limits.cores, 1);
  EXPECT_EQ(limits.freeMemoryBytes, 1000 - 250);
}

TEST(Manifest, SurvivesJson) {
  Manifest manifest;
  manifest.flopsPerToken = int64_t{1} << 60;
  manifest.state.push_back({"m",
                            StateKind::Slot,
                            "w",
                            ElementType::BF16,
                            {5, 3},
                            {8, 3},
                            {},
                            0,
                            Axes::Tensor,
                            Axes::Data,
                            "constant(0)",
                            {{"a.weight", 5, true}},
                            true,
                            7,
                            256,
                            0,
                            "second_moments"});
  const Manifest copy = Manifest::fromJson(manifest.toJson());
  EXPECT_EQ(copy.flopsPerToken, manifest.flopsPerToken);
  const StateInfo &state = copy.state.at(0);
  EXPECT_EQ(state.kind, StateKind::Slot);
  EXPECT_EQ(copy.slots(), std::vector<std::string>{"second_moments"});
  EXPECT_EQ(state.type, ElementType::BF16);
  EXPECT_EQ(state.storedShape, (std::vector<int64_t>{8, 3}));
  EXPECT_TRUE(state.externals.at(0).transposed);
  EXPECT_TRUE(state.host);
  EXPECT_EQ(state.offset, 256);
}

std::vector<std::array<int64_t, 5>> blocksOf(const StateInfo &state, Mesh mesh, int rank) {
  std::vector<std::array<int64_t, 5>> all;
  for (const StateBlock &b : state.blocksOf(mesh, rank))
    all.push_back({b.row, b.rows, b.column, b.columns, b.storedOffset});
  return all;
}

TEST(Manifest, AShardCrossesSegmentsAndEndsInPadding) {
  // Tensor rank 1 has rows 3 to 5, 7 and 9. Its five rows make two shards of three.
  StateInfo state;
  state.shape = {10, 2};
  state.storedShape = {3, 2};
  state.segments = {6, 2, 2};
  state.splitAxes = Axes::Tensor;
  state.shardAxes = Axes::Data;
  using Blocks = std::vector<std::array<int64_t, 5>>;
  EXPECT_EQ(blocksOf(state, {2, 2}, 1), (Blocks{{3, 3, 0, 2, 0}}));
  EXPECT_EQ(blocksOf(state, {2, 2}, 3), (Blocks{{7, 1, 0, 2, 0}, {9, 1, 0, 2, 2}}));
}

TEST(Manifest, ARankMayHoldOnlyPadding) {
  StateInfo state;
  state.shape = {5, 2};
  state.storedShape = {16, 2};
  state.segments = {32};
  state.splitAxes = Axes::Tensor;
  EXPECT_EQ(state.blocksOf({1, 2}, 0).at(0).rows, 5);
  EXPECT_TRUE(state.blocksOf({1, 2}, 1).empty());
}

} // namespace
} // namespace gptc
