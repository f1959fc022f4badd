// BPE's files, its merging, and the cuts in long texts.
#include "support/text/Codec.h"
#include "support/text/Detokenizer.h"
#include "support/text/bpe/Splitter.h"
#include "test/unit/support/Testing.h"
#include "test/unit/support/text/Toy.h"

#include <random>

namespace gptc {
namespace {

namespace fs = std::filesystem;
using Ids = std::vector<int32_t>;

/// SentencePiece's kind, with a merge across a space. The fallback lacks most bytes.
std::string sentencePiece(const std::string &steps, const std::string &added = "") {
  return "{" + steps + R"(,"added_tokens":[{"id":1,"content":"<s>","special":true},
  {"id":2,"content":"</s>","special":true})" +
         added +
         R"(],"model":{"byte_fallback":true,"fuse_unk":true,"unk_token":"<unk>",
  "vocab":{"<unk>":0,"<s>":1,"</s>":2,"▁":3,"a":4,"b":5,"c":6,".":7,"▁a":8,"▁▁":9,"b▁":10,"a.":11,
           "<0xC3>":12,"<0xA9>":13,"<0x0A>":14},
  "merges":["▁ a","▁ ▁","b ▁","a ."]}})";
}
constexpr const char *prepending = R"("normalizer":{"type":"Sequence","normalizers":[
    {"type":"Prepend","prepend":"▁"},{"type":"Replace","pattern":{"String":" "},"content":"▁"}]})";
std::string metaspace(const std::string &scheme) {
  return R"("pre_tokenizer":{"type":"Metaspace","replacement":"▁","split":false,"prepend_scheme":)" +
         inQuotes(scheme) + "}";
}

class BpeTest : public FolderTest {
protected:
  Tokenizer load(const Toy &toy) { return loadJson(toy.json()); }
  Tokenizer loadJson(const std::string &json) {
    return Tokenizer::load(write("t/tokenizer.json", json));
  }
  Ids encode(const Toy &toy, std::string_view text) { return load(toy).encode(text, "text"); }
  static Toy with(std::string Toy::*part, const std::string &text) {
    Toy toy;
    toy.*part = text;
    return toy;
  }
  static Toy splitBy(const std::string &pattern) {
    Toy toy;
    toy.splitBy(pattern);
    return toy;
  }
};

TEST_F(BpeTest, TheLowestRankMergesFirstAndThenTheLeftmost) {
  EXPECT_EQ(encode({}, "abc"), (Ids{'a', 256}));
  EXPECT_EQ(encode({}, "aaa"), (Ids{258, 'a'}));
  EXPECT_EQ(encode({}, ".a<|endoftext|>"), (Ids{'.', 'a', Toy::end})); // ".a" spans two pieces.
  EXPECT_REFUSED(encode({}, "ab\xFF"), "text: invalid UTF-8 at byte 2");
}

TEST_F(BpeTest, AMissingByteIsDroppedOrUnknown) {
  Toy toy = with(&Toy::bytes, "abc \n\r1.'sé");
  EXPECT_EQ(encode(toy, "axyb"), Ids{257});
  toy.model = R"("unk_token":"1",)";
  EXPECT_EQ(encode(toy, "axbyc"), (Ids{'a', '1', 'b', '1', 'c'}));
  toy.model += R"("fuse_unk":true,)";
  EXPECT_EQ(encode(toy, "axyzb"), (Ids{'a', '1', 'b'}));
}

TEST_F(BpeTest, AMegabyteOfOneCharacterIsEncoded) {
  const Toy toy = splitBy(bpe::llama3Pattern);
  EXPECT_EQ(encode(toy, std::string(1 << 20, 'a')), Ids(1 << 19, 258));
  EXPECT_EQ(encode(toy, std::string(1 << 20, ' ')), Ids(1 << 19, 260));
}

TEST_F(BpeTest, EveryCutKeepsTheIds) {
  std::vector<Toy> toys{Toy(), splitBy(bpe::llama3Pattern), splitBy(bpe::qwen2Pattern), Toy(),
                        with(&Toy::splitting, R"({"type":"ByteLevel","add_prefix_space":true})")};
  toys[2].top = R"("normalizer":{"type":"NFC"},)";
  toys[2].added += R"(,{"id":269,"content":"é;"},{"id":270,"content":"K."})";
  toys[3].splitBy(bpe::gpt2Pattern, R"({"type":"Digits"},)");
  toys[3].added += R"(,{"id":269,"content":"b.","rstrip":true},{"id":270,"content":"c c"},
      {"id":44,"content":",","single_word":true},{"id":271,"content":"1a","lstrip":true})";
  std::vector<std::string> files;
  for (const char *pattern :
       {bpe::markedWordsPattern, bpe::o200kPattern, bpe::punctuatedWordsPattern})
    toys.push_back(splitBy(pattern));
  std::ranges::transform(toys, std::back_inserter(files), &Toy::json);
  for (const std::string &steps :
       {std::string(prepending), metaspace("always"), metaspace("first")})
    for (const char *added :
         {"", R"(,{"id":15,"content":"c c"},{"id":16,"content":"1","lstrip":true},
        {"id":17,"content":",","rstrip":true,"normalized":false})"})
      files.push_back(sentencePiece(steps, added));
  const std::vector<std::string> parts{
      "a",       "▁",      "<s>",    "b",      "c",  " ",       "  ",
      "\n",      "\r\n",   "1",      ".",      ",",  "'s",      "é",
      "e\u0301", "\u037E", "\u212A", "\u0958", "。", "=\u0338", "<|endoftext|>"};
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): failures must repeat.
  for (const std::string &file : files) {
    const Tokenizer tokenizer = loadJson(file);
    int cuts = 0;
    for (int round = 0; round < 3000; ++round) {
      std::string text;
      for (int i = 0; i < 8; ++i)
        text += parts[random() % parts.size()];
      const size_t cut = tokenizer.codec().lastCut(text.substr(0, 1 + random() % text.size()), 0);
      cuts += cut > 0;
      Ids ids = tokenizer.encode(text.substr(0, cut), "left");
      tokenizer.codec().makeEncoder()->encode(text.substr(cut), {}, /*opens=*/cut == 0, ids);
      ASSERT_EQ(ids, tokenizer.encode(text, "whole")) << text << " at " << cut;
    }
    EXPECT_GT(cuts, 300);
  }
}

TEST_F(BpeTest, TheFormsOfSentencePieceDifferInTheSpacesThatTheyAdd) {
  const std::pair<std::string, Ids> forms[] = {{prepending, {3, 8, 1, 8}},
                                               {metaspace("always"), {8, 1, 8}},
                                               {metaspace("first"), {8, 1, 4}}};
  std::set<uint64_t> fingerprints;
  for (const auto &[steps, ids] : forms) {
    const Tokenizer tokenizer = loadJson(sentencePiece(steps));
    EXPECT_EQ(tokenizer.encode(" a<s>a", ""), ids);
    EXPECT_TRUE(fingerprints.insert(tokenizer.fingerprint()).second);
    tokenizer.exportTo(folder / "export");
    EXPECT_EQ(Tokenizer::load(folder / "export").fingerprint(), tokenizer.fingerprint());
    EXPECT_CONTAINS(readFile(folder / "export/tokenizer.json"), "\"Strip\"");
  }
}

TEST_F(BpeTest, OnlyAnOpeningLosesItsSpaceAndBytesWaitForTheirRun) {
  const Tokenizer tokenizer = loadJson(sentencePiece(prepending));
  EXPECT_EQ(Detokenizer(tokenizer, /*opens=*/false).push(8), " a");
  Detokenizer text(tokenizer, /*opens=*/true);
  std::vector<std::string> pieces;
  for (const int32_t id : {8, 12, 13, 8, 14, 12})
    pieces.push_back(text.push(id));
  EXPECT_EQ(join(pieces, "|"), "a|||é a||");
  EXPECT_EQ(text.finish(), "\uFFFD\uFFFD");
}

TEST_F(BpeTest, TheFileWinsOverLegacyUnlessAPrefixSpaceIsStated) {
  const auto encodeWith = [&](const char *keys) {
    write("t/tokenizer_config.json",
          strFormat(R"({{"tokenizer_class": "LlamaTokenizer", {}}})", keys));
    return loadJson(sentencePiece(prepending)).encode("a<s>a", "");
  };
  EXPECT_EQ(encodeWith(R"("add_bos_token": false, "legacy": false)"), (Ids{8, 1, 8}));
  EXPECT_EQ(encodeWith(R"("add_bos_token": true, "legacy": false, "add_prefix_space": true)"),
            (Ids{1, 8, 1, 4}));
  EXPECT_EQ(encodeWith(R"("add_bos_token": false, "add_prefix_space": false)"), (Ids{4, 1, 4}));
  EXPECT_REFUSED(encodeWith(R"("add_bos_token": true, "add_eos_token": true)"), "add_eos_token");
}

TEST_F(BpeTest, TextWithoutSpacesOrLineFeedsHasCuts) {
  EXPECT_EQ(load({}).codec().lastCut("漢字。漢字", 0), 6);
  EXPECT_EQ(load({}).codec().lastCut("ab\r\ncd\r\n", 0), 6);
  EXPECT_EQ(load(splitBy(R"(\S+ \S+)")).codec().lastCut("a b c d", 0), 0);
}

TEST_F(BpeTest, TwoFilesMakeTheSameTokenizerHoweverTheyAreSaved) {
  const Toy toy;
  write("v/vocab.json", toy.vocabulary());
  EXPECT_REFUSED(Tokenizer::load(folder / "v"), "needs a merges.txt");
  write("v/merges.txt", "\xEF\xBB\xBF#version: 0.2\r\n" + join(toy.merges, "\r\n") + "\r\n\r\n");
  EXPECT_EQ(Tokenizer::load(folder / "v").fingerprint(), load(toy).fingerprint());
  write("v/added_tokens.json", R"({"<x>": 269})");
  EXPECT_EQ(Tokenizer::load(folder / "v").encode("<x>", ""), Ids{269});
  write("v/tokenizer_config.json", R"({"tokenizer_class": "Qwen2Tokenizer"})");
  EXPECT_EQ(Tokenizer::load(folder / "v").encode("11e\u0301", ""), (Ids{'1', '1', 266}));
  write("v/merges.txt", "a b\na z\n");
  EXPECT_REFUSED(Tokenizer::load(folder / "v"), "merges.txt:2: expected two tokens");
}

TEST_F(BpeTest, TheFingerprintFollowsTheIdsAndNeverChanges) {
  // Checkpoints hold these.
  EXPECT_EQ(load({}).fingerprint(), 5996949750740126795U);
  EXPECT_EQ(Tokenizer::bytes().fingerprint(), 5428517996149113823U);
  EXPECT_EQ(Tokenizer::characters({'a', 'b'}).fingerprint(), 8553815195138760039U);
  std::set<uint64_t> seen;
  for (const Toy &toy :
       {Toy(), with(&Toy::model, R"("ignore_merges":true,)"), with(&Toy::added, ""),
        with(&Toy::top, R"("normalizer":{"type":"NFC"},)"), splitBy("a")})
    EXPECT_TRUE(seen.insert(load(toy).fingerprint()).second);
}

TEST_F(BpeTest, ARunKeepsItsTokenizerWithoutTheOriginals) {
  write("t/tokenizer_config.json", R"({"eos_token": {"content": "ab"}})");
  write("t/chat_template.jinja", "template");
  const Tokenizer original = load({});
  EXPECT_EQ(original.endOfDocument(), 257);
  const fs::path run = write("run/run.json", "").parent_path();
  EXPECT_FALSE(Tokenizer::findIn(run));
  Tokenizer::bytes().save(run);
  original.save(run);
  fs::remove_all(folder / "t");
  Tokenizer::load(run).save(run);
  EXPECT_EQ(Tokenizer::load(run).fingerprint(), original.fingerprint());
  Tokenizer::load(run).exportTo(folder / "export");
  EXPECT_EQ(Tokenizer::load(folder / "export").fingerprint(), original.fingerprint());
  EXPECT_EQ(readFile(folder / "export/chat_template.jinja"), "template");
  EXPECT_CONTAINS(readFile(folder / "export/tokenizer.json"), "\"decoder\"");

  load({}).save(run);
  EXPECT_EQ(Tokenizer::load(run).endOfDocument(), Toy::end);
  Tokenizer::characters({'a', 0xFEFF}).save(run);
  EXPECT_EQ(Tokenizer::load(run).decode(1), "\uFEFF");
}

TEST_F(BpeTest, OtherKindsAreRefusedByName) {
  auto find = [&, count = 0](const char *name, const char *contents) mutable {
    Tokenizer::findIn(write(strFormat("{}/{}", count++, name), contents).parent_path());
  };
  EXPECT_REFUSED(find("tokenizer.model", "\n"), "save_pretrained");
  EXPECT_REFUSED(find("spiece.model", "\n"), "SentencePiece");
  EXPECT_REFUSED(find("tokenizer.model", "IQ== 0\n"), "tiktoken");
  EXPECT_REFUSED(find("vocab.txt", "[PAD]\n"), "WordPiece");
  EXPECT_REFUSED(find("tokenizer.json", R"({"model": {"type": "Unigram"}})"), "Unigram");
  EXPECT_REFUSED(find("tokenizer.json", R"({"model": {"vocab": {}}})"), "WordPiece");
  EXPECT_REFUSED(find("tokenizer.json", "version https://git-lfs.github.com"), "git lfs pull");
}

TEST_F(BpeTest, WhatWouldChangeIdsIsRefusedByName) {
  const std::tuple<std::string Toy::*, const char *, const char *> cases[] = {
      {&Toy::model, R"("byte_fallback":true,)", "'model.byte_fallback' is true"},
      {&Toy::model, R"("dropout":0.1,)", "'model.dropout'"},
      {&Toy::model, R"("end_of_word_suffix":"</w>",)", "'model.end_of_word_suffix'"},
      {&Toy::top, R"("normalizer":{"type":"Lowercase"},)", "\"Lowercase\""},
      {&Toy::top, R"("post_processor":{"type":"BertProcessing"},)", "\"BertProcessing\""},
      {&Toy::splitting, R"({"type":"Whitespace"})", "\"Whitespace\""},
      {&Toy::splitting, R"({"type":"Metaspace","replacement":"_"})", "only U+2581"},
      {&Toy::splitting, R"({"type":"Metaspace","replacement":"▁"})", "no token for U+2581"},
      {&Toy::splitting, "null", "no ByteLevel step"},
      {&Toy::moreTokens, R"("zz":4000000000,)", "an id from 0 to 2,097,151"},
      {&Toy::moreTokens, R"("zz":-1,)", "an id from 0 to 2,097,151"},
      {&Toy::moreTokens, R"("zz":5,)", "gives id 5 to"},
      {&Toy::moreTokens, R"("a":300,)", "given twice"},
      {&Toy::moreMerges, R"(["a","b"],)", "as merge 3, which is given twice"},
      {&Toy::moreMerges, R"("c c",)", "lacks its result"},
      {&Toy::added, R"({"id":300,"content":"<x>"})", "is token 269"}};
  for (const auto &each : cases)
    EXPECT_REFUSED(load(with(std::get<0>(each), std::get<1>(each))), std::get<2>(each));
  EXPECT_REFUSED(load(with(&Toy::splitting, std::string(100000, '['))), "nested more than 32");
  for (const char *pattern : {R"(\w+)", "^a", "(?m:.)", "a{1,3}+", "[a&&b]", "(*ACCEPT)", "a*"})
    EXPECT_REFUSED(load(splitBy(pattern)), "not supported");
  EXPECT_REFUSED(load(splitBy("(a")), "cannot be used");
}

TEST_F(BpeTest, APatternThatRunsAwayIsStopped) {
  EXPECT_REFUSED(encode(splitBy("(a|aa)+[bc]"), std::string(100, 'a')), "backtracks too much");
  // Each attempt is cheap here, but their sum is quadratic.
  EXPECT_REFUSED(encode(splitBy("a++[bc]|."), std::string(4 << 20, 'a')), "backtracks too much");
}

} // namespace
} // namespace gptc
