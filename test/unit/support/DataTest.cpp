// Tokenizers, token files, and the checks on a run's inputs.
#include "support/Format.h"
#include "support/Inputs.h"
#include "support/Machine.h"
#include "support/RunFolder.h"
#include "support/data/Corpus.h"
#include "support/data/Vocabulary.h"
#include "test/unit/support/Testing.h"

#include <fstream>

namespace gptc {
namespace {

using Ids = std::vector<uint16_t>;

Tokenizer alphabetOf(std::string_view text) {
  std::set<char32_t> alphabet;
  collectCharacters(text, "text", alphabet);
  return Tokenizer::characters(alphabet);
}

TEST(Tokenizer, NumbersCodePointsInOrder) {
  const Tokenizer tokenizer = alphabetOf("\xEF\xBB\xBF😀€éa");
  EXPECT_EQ(tokenizer.size(), 4);
  EXPECT_EQ(tokenizer.encode("😀a€é", "text"), (std::vector{3, 0, 2, 1}));
  EXPECT_EQ(tokenizer.decode(0) + tokenizer.decode(1) + tokenizer.decode(2) + tokenizer.decode(3),
            "aé€😀");
  EXPECT_REFUSED(tokenizer.encode("éb", "text"), "'b' (U+0062) at byte 2");
}

TEST(Tokenizer, BytesAreUnsigned) {
  EXPECT_EQ(Tokenizer::bytes().encode("a\xFF", ""), (std::vector{97, 255}));
}

TEST(Tokenizer, RefusesWhatIsNotUtf8) {
  // A stray continuation, a cut sequence, Latin-1, an overlong form, a surrogate, past U+10FFFF.
  for (const char *text :
       {"a\x80", "a\xE2\x82", "a\xE9 b", "a\xC0\xAF", "a\xED\xA0\x80", "a\xF4\x90\x80\x80"})
    EXPECT_REFUSED(alphabetOf(text), "invalid UTF-8 at byte 1");
  EXPECT_REFUSED(alphabetOf({"a\0", 2}), "byte 1 is zero");
  EXPECT_REFUSED(alphabetOf("\xFF\xFE"), "UTF-16");
}

class DataTest : public FolderTest {
protected:
  Config configure(const std::string &train, std::vector<std::string> assignments = {}) {
    assignments.push_back(concat("data.train=", folder / train));
    return Config::load(write("config.json", R"({"model": {"model_type": "gpt2"},
                              "train": {"seq_len": 4, "global_batch": 1, "steps": 1}})"),
                        assignments);
  }
  Corpus load(const std::string &train, std::vector<std::string> assignments = {}) {
    Config config = configure(train, std::move(assignments));
    resolveVocabulary(config);
    return Corpus::load(config);
  }
  std::string assign(const char *key, const char *name) { return concat(key, "=", folder / name); }
};

TEST_F(DataTest, TheLastTenthOfATextValidates) {
  write("a.txt", std::string(90, 'a') + "bcdefghijkl");
  const Corpus corpus = load("a.txt");
  EXPECT_EQ(corpus.train.size(), 90); // 101 · 0.9, rounded down
  std::vector<int32_t> ids(3);
  corpus.validation->read(0, ids);
  EXPECT_EQ(ids, (std::vector<int32_t>{1, 2, 3}));
}

TEST_F(DataTest, TheAlphabetCoversBothTexts) {
  write("a.txt", "ababab");
  write("b.txt", "cdcdcd");
  const Corpus corpus = load("a.txt", {assign("data.validation", "b.txt")});
  EXPECT_EQ(corpus.tokenizer->size(), 4);
  EXPECT_EQ(corpus.train.size(), 6);
  EXPECT_REFUSED(load("a.txt", {"model.vocab_size=1"}), "has 2 tokens, but");
}

TEST_F(DataTest, ARunLendsItsAlphabet) {
  write("a.txt", std::string(100, 'z'));
  write("run/run.json", configure("a.txt", {"model.vocab_size=4"}).toJson());
  saveRunTokenizer(folder / "run", alphabetOf("\n\"zé"));
  std::vector<int32_t> ids(1);
  load("a.txt", {assign("model.from", "run")}).train.read(0, ids);
  EXPECT_EQ(ids[0], 2);
  EXPECT_STREQ(
      chooseTokenizer(configure("a.txt", {assign("model.from", "run"), "data.tokenizer=byte"}))
          ->kind(),
      "byte");
}

TEST_F(DataTest, TextIsNotSilentlyGivenToAModelWithItsOwnTokenizer) {
  write("a.txt", std::string(100, 'z'));
  write("hf/config.json", R"({"model_type": "gpt2"})");
  write("hf/tokenizer.json", "{}");
  EXPECT_REFUSED(load("a.txt", {assign("model.from", "hf")}), "tokenizer is not supported yet");
}

TEST_F(DataTest, DataMustHoldASequenceAndItsLastTarget) {
  write("four.bin", bytesOf(Ids(4)));
  write("five.bin", bytesOf(Ids(5)));
  write("short.txt", std::string(20, 'a'));
  write("empty.txt", "");
  EXPECT_REFUSED(load("four.bin", {"model.vocab_size=2"}),
                 "has 4 tokens, and 'train.seq_len' 4 needs 5");
  EXPECT_FALSE(load("five.bin", {"model.vocab_size=2"}).validation);
  EXPECT_REFUSED(load("short.txt"), "the last 10%, kept for validation, has 2 tokens");
  EXPECT_FALSE(load("short.txt", {"eval.batches=0"}).validation);
  EXPECT_REFUSED(load("empty.txt"), "empty.txt: the text is empty");
}

TEST_F(DataTest, TokenFilesAreChecked) {
  const auto path = write("a.bin", bytesOf(Ids{1, 2, 65535, 4, 5}));
  std::vector<int32_t> ids(2);
  Tokens::fromFile(path, 65536).read(1, ids);
  EXPECT_EQ(ids, (std::vector<int32_t>{2, 65535}));
  EXPECT_REFUSED(Tokens::fromFile(path, 65535), "a.bin: token 65535 at index 2 (byte offset 4)");
  EXPECT_REFUSED(load("a.bin"), "set 'model.vocab_size'");
  EXPECT_REFUSED(Tokens::fromFile(write("odd.bin", "abc"), 65536), "odd number of bytes");
  EXPECT_REFUSED(Tokens::fromFile(write("c.bin", bytesOf(std::vector{20240520, 1})), 65536),
                 "llm.c");
}

TEST_F(DataTest, WiderIdsAreNotReadAsPairs) {
  std::vector<uint32_t> ids(600, 41);
  EXPECT_REFUSED(Tokens::fromFile(write("small.bin", bytesOf(ids)), 65), "32-bit or 64-bit");
  ids[7] = 128000;
  EXPECT_REFUSED(Tokens::fromFile(write("large.bin", bytesOf(ids)), 128256), "32-bit or 64-bit");
  EXPECT_NO_THROW(Tokens::fromFile(write("narrow.bin", bytesOf(Ids(1200, 41))), 65));
}

TEST_F(DataTest, ALargeTokenFileStaysOutOfMemoryAndIsCheckedAheadOrAsItIsRead) {
  const auto endingInNine = [&](int64_t size) {
    const auto path = write("large.bin", "");
    std::filesystem::resize_file(path, 2 * size - 2);
    std::ofstream(path, std::ios::app).write("\x09", 2);
    return path;
  };
  constexpr int64_t checked = 1 << 27, size = checked + (1 << 20);
  EXPECT_REFUSED(Tokens::fromFile(endingInNine(checked), 9), concat("at index ", checked - 1));
  const int64_t before = residentBytes();
  const Tokens tokens = Tokens::fromFile(endingInNine(size), 9);
  std::vector<int32_t> ids(4);
  for (int64_t first = 0; first < size; first += 1 << 18)
    tokens.read(first, ids);
  EXPECT_LT(residentBytes() - before, 4 << 20);
  EXPECT_REFUSED(tokens.read(size - 4, ids), concat("token 9 at index ", size - 1));
}

TEST_F(DataTest, OtherFormatsAreRefusedByName) {
  write("m.idx", "");
  EXPECT_REFUSED(dataFormat(folder / "m"), "Megatron");
  EXPECT_REFUSED(dataFormat(folder / "m.bin"), "Megatron");
  EXPECT_REFUSED(dataFormat(folder / "a.jsonl"), "JSON Lines");
  EXPECT_REFUSED(dataFormat(folder / "*.bin"), "globs");
  EXPECT_REFUSED(dataFormat(folder / "a.txt.gz"), ".gz files");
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
                 "not a safetensors file");
}

} // namespace
} // namespace gptc
