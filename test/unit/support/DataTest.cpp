// Texts as data, the choice of a tokenizer, and the checks on a run's inputs.
#include "support/run/Inputs.h"
#include "test/unit/support/data/DataFixture.h"

namespace gptc {
namespace {

using DataTest = DataFixture;

TEST_F(DataTest, TheLastTenthOfATextValidates) {
  write("a.txt", std::string(90, 'a') + "bcdefghijkl");
  const Corpus corpus = load("a.txt");
  EXPECT_EQ(corpus.train.tokenCount(), 90); // 101 · 0.9, rounded down
  EXPECT_EQ(idsOf(*corpus.validation), counting(1, 12));
  EXPECT_FALSE(load("a.txt", {"data.split=[1]"}).validation);
}

TEST_F(DataTest, TheAlphabetCoversAllTexts) {
  write("a.txt", "ababab");
  write("b.txt", "cdcdcd");
  write("c.jsonl", R"({"body": "eeaee"})");
  const Corpus corpus = load("a.txt", {assign("data.validation", "b.txt"),
                                       assign("data.test", "c.jsonl"), "data.field=body"});
  EXPECT_EQ(corpus.train.tokenCount(), 6);
  EXPECT_EQ(idsOf(*corpus.test), (Ids{5, 5, 1, 5, 5, 0})); // A newline ends the document.
  EXPECT_REFUSED(load("a.txt", {"model.vocab_size=1"}), "has 2 tokens, but");
}

TEST_F(DataTest, ARunLendsItsAlphabet) {
  write("a.txt", std::string(100, 'z'));
  write("run/run.json", configure("a.txt", {"model.vocab_size=4"}).toJson());
  Tokenizer::characters({U'\n', U'"', U'z', U'é'}).save(folder / "run");
  EXPECT_EQ(idsOf(load("a.txt", {assign("model.from", "run")}).train)[0], 2);
  const Config bytes = configure("a.txt", {assign("model.from", "run"), "data.tokenizer=byte"});
  EXPECT_STREQ(chooseTokenizer(bytes, selectData(bytes))->kind(), "byte");
}

TEST_F(DataTest, AResumedRunKeepsItsAlphabet) {
  write("a.txt", std::string(100, 'z'));
  const Tokenizer saved = Tokenizer::characters({U'a', U'b', U'z'});
  Config config = configure("a.txt");
  resolveVocabulary(config, {}, saved);
  EXPECT_EQ(config[keys::model::vocabSize], 3);
  EXPECT_EQ(idsOf(Corpus::load(config, {}, saved).train)[0], 2);
}

TEST_F(DataTest, AModelsUnreadableTokenizerStopsOnlyText) {
  write("a.txt", std::string(100, 'z'));
  write("a.bin", bare(counting(0, 5)));
  write("hf/config.json", R"({"model_type": "gpt2"})");
  write("hf/tokenizer.model", "sentencepiece");
  EXPECT_REFUSED(load("a.txt", {assign("model.from", "hf")}), "tokenizer.model");
  EXPECT_FALSE(load("a.bin", {assign("model.from", "hf")}).tokenizer);
}

TEST_F(DataTest, TextGoesWithTokensOnlyUnderAKnownTokenizer) {
  write("a.txt", "abcde");
  write("a.bin", bare(counting(0, 5)));
  const std::string validation = assign("data.validation", "a.txt");
  EXPECT_REFUSED(loadIds("a.bin", {validation}), "alphabet is unknown");
  EXPECT_EQ(idsOf(*load("a.bin", {validation, "data.tokenizer=byte"}).validation),
            counting('a', 'f'));
}

TEST_F(DataTest, ADatasetForEvaluationIsWhole) {
  const DataSource text{write("a.txt", std::string(100, 'a')), {}};
  const Config config = configure("other.txt", {"model.vocab_size=256", "data.split=1,1"});
  EXPECT_EQ(idsOf(openDataset(selectFiles({&text, 1}), config, Tokenizer::bytes())), Ids(100, 'a'));
  EXPECT_REFUSED(openDataset(selectFiles({&text, 1}), config, {}), "has no tokenizer");
}

TEST_F(DataTest, DataMustHoldASequenceAndItsLastTarget) {
  write("four.bin", bare(Ids(4)));
  write("five.bin", bare(Ids(5)));
  write("short.txt", std::string(20, 'a'));
  write("empty.txt", "");
  EXPECT_REFUSED(loadIds("four.bin"), "has 4 tokens, and 'train.seq_len' 4 needs 5");
  EXPECT_FALSE(loadIds("five.bin").validation);
  EXPECT_REFUSED(load("short.txt"), "the last 10%, kept for validation, has 2 tokens");
  EXPECT_FALSE(load("short.txt", {"eval.batches=0"}).validation);
  EXPECT_REFUSED(load("empty.txt"), "empty.txt: the text is empty");
}

TEST_F(DataTest, InputsAreCheckedBeforeCompiling) {
  write("a.txt", std::string(100, 'a'));
  write("hf/config.json", R"({"model_type": "gpt2"})");
  const std::string from = assign("model.from", "hf");
  EXPECT_NO_THROW(checkInputs(configure("a.txt", {assign("model.from", "hf/config.json")})));
  EXPECT_REFUSED(checkInputs(configure("none.txt")), "none.txt: no such file");
  EXPECT_REFUSED(checkInputs(configure("hf")), "found a folder");
  EXPECT_REFUSED(checkInputs(configure("a.txt", {"train.steps=null"})),
                 "'train.steps' is required");
  EXPECT_REFUSED(checkInputs(configure("a.txt", {from})), "has no model.safetensors");
  write("hf/model.safetensors", "junk");
  EXPECT_REFUSED(checkInputs(configure("a.txt", {from})), "'optimizer.lr' is required");
  EXPECT_REFUSED(checkInputs(configure("a.txt", {from, "optimizer.lr=1"})),
                 "has weights but no tokenizer");
  EXPECT_REFUSED(checkInputs(configure("a.txt", {from, "optimizer.lr=1", "data.tokenizer=char"})),
                 "not a safetensors file");
}

} // namespace
} // namespace gptc
