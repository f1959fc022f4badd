// Globs, lists, splits, fingerprints, and how the banner puts them.
#include "support/data/Glob.h"
#include "support/data/Summary.h"
#include "test/unit/support/data/DataFixture.h"

#include <sys/resource.h>

namespace gptc {
namespace {

class Sources : public DataFixture {
protected:
  std::string matches(const char *pattern) {
    Words names;
    for (const std::filesystem::path &path : expandGlob(folder / pattern))
      names.push_back(path.lexically_relative(folder));
    return join(names, " ");
  }
  static std::string blend(const char *first, const char *second) {
    return strFormat(R"([{{"path": "a.bin", "weight": {}}}, {{"path": "b.bin", "weight": {}}}])",
                     first, second);
  }
};

TEST_F(Sources, GlobsAreSortedAndNamesThatExistAreLiteral) {
  for (const char *name : {"b9", "b10", "B", ".b", "x[1]/é a", "x1/b", "x1/deep/b", "b[9]"})
    write(name, "");
  EXPECT_EQ(matches("*"), "B b10 b9 b[9]");
  EXPECT_EQ(matches("b[0-9]*"), "b10 b9");
  EXPECT_EQ(matches("b[9]"), "b[9]");
  EXPECT_EQ(matches("x[1]/*"), "x[1]/é a");
  EXPECT_EQ(matches("*/b"), "x1/b");
  EXPECT_EQ(matches("**/b"), "x1/b x1/deep/b");
  EXPECT_EQ(matches("x1/**"), "x1/b x1/deep/b");
  EXPECT_REFUSED(loadIds("none/*.bin"), "no file matches");
  EXPECT_REFUSED(loadIds("x1"), "found a folder");
}

TEST_F(Sources, ShardsAreJoinedAndKeepNoDescriptors) {
  for (int32_t shard = 0; shard < 1000; ++shard)
    write(strFormat("{}.bin", 1000 + shard), llmc(counting(3 * shard, 3 * shard + 3)));
  write("1500-empty.bin", llmc({}));
  rlimit before{};
  ::getrlimit(RLIMIT_NOFILE, &before);
  const rlimit few{64, before.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &few);
  EXPECT_NO_THROW(EXPECT_EQ(idsOf(loadIds("*.bin").train), counting(0, 3000)));
  ::setrlimit(RLIMIT_NOFILE, &before);
  write("1700.bin", bare({1, 2, 3}));
  EXPECT_REFUSED(loadIds("*.bin"), "two formats");
}

TEST_F(Sources, ASplitCutsEachEntryBetweenTokens) {
  write("a1.bin", bare(counting(0, 7)));
  write("a2.bin", bare(counting(7, 20)));
  write("b.bin", llmc(counting(100, 104)));
  const Corpus corpus = loadIds(R"(["b.bin", "a*.bin"])", {"data.split=[2,1,1]"});
  EXPECT_EQ(idsOf(corpus.train), (Ids{100, 101, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9}));
  EXPECT_EQ(idsOf(*corpus.validation), (Ids{102, 10, 11, 12, 13, 14}));
  EXPECT_EQ(idsOf(*corpus.test), (Ids{103, 15, 16, 17, 18, 19}));
}

TEST_F(Sources, ASetComesFromTheSplitOrFromItsKey) {
  write("a.bin", bare(counting(0, 20)));
  write("b.bin", bare(counting(50, 55)));
  const std::string validation = assign("data.validation", "b.bin");
  EXPECT_REFUSED(loadIds("a.bin", {"data.split=1,1", validation}), "'data.validation' is set too");
  EXPECT_REFUSED(loadIds("a.bin", {"data.split=1,1,1", assign("data.test", "b.bin")}),
                 "'data.test' is set too");
  const Corpus corpus = loadIds("a.bin", {"data.split=3,0,1", validation});
  EXPECT_EQ(idsOf(*corpus.validation), counting(50, 55));
  EXPECT_EQ(idsOf(*corpus.test), counting(15, 20));
  const Corpus quiet = loadIds("a.bin", {"data.split=2,1,1", "eval.batches=0"});
  EXPECT_EQ(idsOf(quiet.train), counting(0, 10));
  EXPECT_TRUE(!quiet.validation && quiet.test);
}

TEST_F(Sources, ABlendTrainsOnEverySourceButMayEvaluateOnSome) {
  write("a.bin", bare(counting(0, 100)));
  write("b.bin", bare(counting(0, 8)));
  EXPECT_EQ(loadIds(blend("1", "1"), {"data.split=3,1"}).validation->sampleCount(4), 6);
  EXPECT_REFUSED(loadIds(blend("1", "1"), {"data.split=1,1"}), "b.bin: the data is shorter");
}

TEST_F(Sources, AFingerprintCoversWeightsBoundsAndIdsButNotNames) {
  const auto print = [&](const std::string &train, const Words &assignments = {}) {
    return loadIds(train, assignments).fingerprint();
  };
  write("a.bin", bare(counting(0, 100)));
  write("b.bin", bare(Ids(100, 1)));
  write("moved/c.bin", llmc(counting(0, 100)));
  // Checkpoints store it, so a change here must come with a new version of their format.
  EXPECT_EQ(print("a.bin"), "f62ba0f409de07d3-0-0");
  EXPECT_EQ(print("a.bin"), print("moved/c.bin"));
  EXPECT_EQ(print(blend("30", "70")), print(blend("0.3", "0.7")));
  const std::set different{print("a.bin"),
                           print("b.bin"),
                           print(R"(["a.bin", "b.bin"])"),
                           print(R"(["b.bin", "a.bin"])"),
                           print(blend("30", "70")),
                           print(blend("31", "70")),
                           print("b.bin", {"data.split=2,1,1"}),
                           print("b.bin", {"data.split=2,1,2"}),
                           print("b.bin", {assign("data.test", "a.bin")}),
                           print("b.bin", {assign("data.validation", "a.bin")})};
  EXPECT_EQ(different.size(), 10U);
}

TEST_F(Sources, AFingerprintSamplesAllOfALargeFile) {
  constexpr int64_t bytes = 64 << 20;
  const auto withOnesAt = [&](int64_t offset, size_t count) {
    std::fstream(writeSparse("a.bin", "", bytes, "")).seekp(offset) << bare(Ids(count, 1));
    return loadIds("a.bin").train.fingerprint();
  };
  const std::set different{withOnesAt(0, 0), withOnesAt(0, 1), withOnesAt(bytes - 2, 1),
                           withOnesAt(bytes / 3 * 2, 8192)};
  EXPECT_EQ(different.size(), 4U);
}

TEST_F(Sources, ASummaryGivesPassesAndStaysShort) {
  write("a.bin", bare(counting(0, 41)));
  write("b.bin", llmc(counting(0, 401)));
  const Words lines = summarize(loadIds(blend("1", "3")).train, 4, 100);
  EXPECT_EQ(lines,
            (Words{"2 blended sources: 442 tokens in 110 samples",
                   strFormat("  {}/a.bin (nanoGPT): 41 tokens, 25.00%, 2.50 passes", folder),
                   strFormat("  {}/b.bin (llm.c): 401 tokens, 75.00%, 0.75 passes", folder)}));
  Words entries(99, R"({"path": "b.bin", "weight": 1})");
  entries.emplace_back(R"({"path": "a.bin", "weight": 1})");
  const Words many = summarize(loadIds(strFormat("[{}]", join(entries, ","))).train, 4, 1000);
  EXPECT_EQ(many.size(), 9U);
  EXPECT_EQ(many.back(), "  and 93 more, with 0.10 to 1.00 passes");
}

} // namespace
} // namespace gptc
