// Indexed datasets, splits and blends, against what Megatron's own code gave.
#include "support/data/Blend.h"
#include "support/data/MegatronIndex.h"
#include "support/data/Sources.h"
#include "support/system/Machine.h"
#include "test/unit/support/data/DataFixture.h"
#include "test/unit/support/data/Recorded.h"

#include <algorithm>

namespace gptc {
namespace {

const recorded::Indexed &uint16s = recorded::datasets[3], &int32s = recorded::datasets[4];

class Megatron : public DataFixture {
protected:
  void writePair(const std::string &prefix, std::string_view index, std::string_view tokens) {
    write(prefix + ".idx", index);
    write(prefix + ".bin", tokens);
  }
};

TEST_F(Megatron, ReadsEachIntegerTypeOfItsBuilderByAnyName) {
  for (const recorded::Indexed &dataset : recorded::datasets) {
    writePair("v1.5_text_document", dataset.index, dataset.tokens);
    Ids expected = counting(1, 12);
    expected.push_back(dataset.last);
    for (const char *name : {"v1.5_text_document", "v1.5_text_document.idx",
                             "v1.5_text_document.bin", "v1*", "*_document", "*.idx"})
      EXPECT_EQ(idsOf(loadIds(name).train), expected) << name;
  }
}

TEST_F(Megatron, RefusesFloatsAndOtherModes) {
  const char *words[] = {"floating-point", "multimodal"};
  for (const int i : {0, 1}) {
    writePair("a", recorded::unreadable[i].index, recorded::unreadable[i].tokens);
    EXPECT_REFUSED(loadIds("a"), words[i]);
  }
}

TEST_F(Megatron, AnIndexMustAgreeWithItselfAndItsTokens) {
  const std::string index(uint16s.index), tokens(uint16s.tokens);
  // The lengths start at 34, the offsets at 34 + 4·6 = 58, the boundaries at 34 + 12·6 = 106.
  const std::pair<std::string, const char *> cases[] = {
      {index.substr(0, 20), "truncated within its header"},
      {index.substr(0, index.size() - 8), "so it is truncated"},
      {index + "x", "are too many"},
      {"TNTIDX" + index, "old 'lazy'"},
      {withNumber(index, 0, 'X'), "not a Megatron index"},
      {withNumber(index, 9, uint64_t{1} << 56), "expected version 1"},
      {withNumber(index, 17, '\x09'), "is 9, which is unknown"},
      {withNumber(index, 18, uint64_t{1} << 62), "so it is truncated"},
      {withNumber(index, 38, -1), "offset 38: sequence 1 has the length -1"},
      {withNumber(index, 58, 2), "sequence 0 cannot start at byte 2"},
      {withNumber(index, 66, 8), "offset 66: sequence 0 ends at byte 6, but the next starts at 8"},
      {withNumber(index, 114, 7), "document boundary 1 is 7"},
      {std::string(int32s.index), "another file's"}};
  for (const auto &[bytes, words] : cases) {
    writePair("a", bytes, tokens);
    EXPECT_REFUSED(loadIds("a"), words);
  }
  for (const std::string &other : {tokens.substr(2), tokens + "xx", llmc(counting(0, 12))}) {
    writePair("a", index, other);
    EXPECT_REFUSED(loadIds("a.bin"), "is truncated, or the index is another file's");
  }
  writePair("a", int32s.index, withNumber(std::string(int32s.tokens), 8, -5));
  EXPECT_REFUSED(loadIds("a"), "token -5 at index 2");
}

TEST_F(Megatron, AMissingHalfIsNoticed) {
  write("a_text_document.bin", uint16s.tokens);
  EXPECT_REFUSED(loadIds("a_text_document.bin"), "a_text_document.idx is missing");
  writePair("b1", uint16s.index, uint16s.tokens);
  write("b2.bin", uint16s.tokens);
  EXPECT_REFUSED(loadIds("b2"), "b2.idx is missing");
  EXPECT_REFUSED(loadIds("b*.bin"), "two formats");
  EXPECT_REFUSED(loadIds("b?"), "two formats");
  write("c.idx", uint16s.index);
  EXPECT_REFUSED(loadIds("c"), "c.bin: no such file");
}

TEST_F(Megatron, ASplitCutsEachPrefixBetweenSequences) {
  writePair("a", uint16s.index, uint16s.tokens);
  writePair("b", int32s.index, int32s.tokens);
  // Of six sequences, 1.5 rounds to 2, and 4.5 to 4.
  const Corpus corpus = loadIds("*.idx", {"data.split=1,2,1"});
  EXPECT_EQ(idsOf(corpus.train), (Ids{1, 2, 3, 4, 1, 2, 3, 4}));
  EXPECT_EQ(idsOf(*corpus.validation), (Ids{5, 6, 7, 8, 9, 5, 6, 7, 8, 9}));
  EXPECT_EQ(idsOf(*corpus.test), (Ids{10, 11, 65535, 10, 11, 128000}));
  EXPECT_REFUSED(loadIds("a", {"data.split=99,1"}), "0 tokens in whole Megatron sequences");
}

TEST_F(Megatron, BillionsOfSequencesNeedNoTable) {
  // All are empty but the last, so that the index can be sparse.
  constexpr int64_t count = 3'000'000'000;
  const std::string header(uint16s.index.substr(0, 34));
  writeSparse("a.idx", withNumber(withNumber(header, 18, count), 26, int64_t{2}),
              34 + 12 * count + 16, bytesOf(std::vector<int64_t>{0, count}));
  std::fstream(folder / "a.idx").seekp(34 + 4 * (count - 1)).put(5);
  write("a.bin", bare(counting(0, 5)));
  const int64_t before = residentBytes();
  const MegatronIndex index(folder / "a.bin", 1 << 20);
  EXPECT_LT(residentBytes() - before, 4 << 20);
  EXPECT_EQ(index.sequences(), count);
  EXPECT_EQ(index.tokensBefore(count - 1), 0);
  EXPECT_EQ(index.tokensBefore(count), 5);
}

TEST(Split, RoundsAsMegatronDoes) {
  for (const recorded::Cut &cut : recorded::cuts)
    for (const size_t set : {1, 2})
      EXPECT_EQ(Split(cut.weights).start(set, cut.sequences), cut.ends[set - 1])
          << testing::PrintToString(cut.weights) << " of " << cut.sequences;
}

TEST(Blend, DrawsAsMegatronDoesAndGoesOnInProportion) {
  for (const recorded::Draws &draws : recorded::blends) {
    Dataset dataset;
    for (const double weight : draws.weights)
      dataset.sources.push_back({{}, {}, 1, weight, {}});
    const Blend blend = Blend::endless(dataset.shares());
    std::string sources;
    std::vector<int64_t> taken(draws.weights.size());
    int64_t checksum = 0, skips = 0;
    for (int64_t position = 0; position < Blend::period + 1000; ++position) {
      const auto [source, index] = blend.at(position);
      if (position < std::ssize(draws.order))
        sources += std::to_string(source);
      if (position < 1'000'000)
        checksum += position * (source + 1) + index;
      skips += index != taken[source]++;
    }
    EXPECT_EQ(sources, draws.order);
    EXPECT_EQ(checksum, draws.checksum);
    EXPECT_EQ(skips, 0);
    const auto [source, index] = blend.at(1'000'000'000'123);
    EXPECT_NEAR(index / 1e12, dataset.shares()[source], 2e-6);
  }
}

TEST(Blend, AnExhaustiveOneDrawsEverythingOnce) {
  const std::vector<int64_t> sizes{10, 0, Blend::period, Blend::period};
  const Blend blend = Blend::exhaustive({0.5, 0.1, 0.2, 0.2}, sizes);
  std::vector<int64_t> taken(4);
  int64_t skips = 0;
  for (int64_t position = 0; position < 2 * Blend::period + 10; ++position) {
    const auto [source, index] = blend.at(position);
    skips += index != taken[source]++;
  }
  EXPECT_EQ(skips, 0);
  EXPECT_EQ(taken, sizes);
}

} // namespace
} // namespace gptc
