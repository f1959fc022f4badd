// meta.pkl, as Python's own pickle wrote it.
#include "support/data/Pickle.h"
#include "test/unit/support/data/DataFixture.h"
#include "test/unit/support/data/Recorded.h"

namespace gptc {
namespace {

class Meta : public DataFixture {
protected:
  Meta() { write("train.bin", bare({5, 4, 3, 2, 1, 0})); }

  StatedVocabulary read(std::string_view name) {
    return readNanoGptMeta(write("meta.pkl", recorded::pickles.at(name)));
  }
};

TEST_F(Meta, GivesTheVocabularyAndTheAlphabet) {
  for (const char *name : {"protocol2", "protocol3", "protocol4", "protocol5", "extras"}) {
    EXPECT_EQ(read(name).size, 6);
    const Corpus corpus = load("train.bin");
    std::string text;
    for (const int32_t id : idsOf(corpus.train))
      text += corpus.tokenizer.value().decode(id);
    EXPECT_EQ(text, "😀漢éa \n") << name;
  }
}

TEST_F(Meta, GivesOnlyASizeIfItsSymbolsAreNotSortedCharacters) {
  for (const auto &[name, size] :
       {std::pair{"sizeAlone", 128256}, {"unsorted", 3}, {"words", 64}}) {
    EXPECT_FALSE(read(name).tokenizer) << name;
    Config config = configure("train.bin");
    resolveVocabulary(config);
    EXPECT_EQ(config[keys::model::vocabSize], size);
  }
}

TEST_F(Meta, RefusesCodeAndContradictions) {
  EXPECT_REFUSED(read("object2"), "offset 2: the pickle names a Python class or function");
  EXPECT_REFUSED(read("object4"), "runs no code");
  EXPECT_REFUSED(read("protocol0"), "protocol 2 to 5");
  EXPECT_REFUSED(read("disagreeing"), "'stoi' is not the inverse of 'itos'");
}

TEST_F(Meta, MustSuitTheTokensTheModelAndTheTokenizer) {
  read("protocol4");
  EXPECT_REFUSED(load("train.bin", {"model.vocab_size=5"}), "meta.pkl has 6 tokens, but");
  EXPECT_REFUSED(load("train.bin", {"data.tokenizer=byte"}), "other meanings than the run's byte");
  write("other.bin", bare({1, 2, 3, 4, 6}));
  EXPECT_REFUSED(loadIds("other.bin"), "outside the vocabulary of 6 in ");
  write("val.txt", "aé a\n");
  EXPECT_EQ(idsOf(*load("train.bin", {assign("data.validation", "val.txt")}).validation),
            (Ids{2, 3, 1, 2, 0}));
  write("b/train.bin", bare({0}));
  write("b/meta.pkl", recorded::pickles.at("words"));
  EXPECT_REFUSED(load("**/train.bin"), "different meanings");
}

TEST(Pickle, DepthNeedsNoStackAndSizeIsLimited) {
  const auto nested = [](size_t depth) { return "\x80\x02)" + std::string(depth, '\x85') + "."; };
  EXPECT_EQ(Pickle::parse(nested(500'000), "a").values.size(), 500'001U);
  EXPECT_REFUSED(Pickle::parse(nested(Pickle::maxValues), "a"), "over 2,097,152 values");
  EXPECT_REFUSED(Pickle::parse(nested(Pickle::maxBytes), "a"), "larger than 16 MiB");
}

} // namespace
} // namespace gptc
