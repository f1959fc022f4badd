// tokenizer.json, vocab.json with merges.txt, and a run's vocabulary.json.
#include "support/text/Export.h"
#include "test/fuzz/Fuzz.h"
#include "test/unit/support/text/Toy.h"

namespace gptc {

namespace fs = std::filesystem;

/// Few bytes, so that most damage falls on the structure.
static Toy smallToy() {
  Toy toy;
  toy.bytes = "abc \n\r1.'sé";
  return toy;
}

static void exercise(const Tokenizer &tokenizer) {
  const std::string text = "abc's  aa.\r\n\n111 é<|endoftext|>b c";
  std::vector<int32_t> ids = tokenizer.encode(text, "text");
  for (const int32_t id : ids)
    require(id >= 0 && id < tokenizer.size(), "ids are below the size");
  const Codec &codec = tokenizer.codec();
  require(codec.endOfDocument < tokenizer.size(), "so is the end of a document");
  const size_t cut = codec.lastCut(text, 0);
  std::vector<int32_t> parts;
  codec.encodeWithSpecialTokens(*codec.makeEncoder(), text.substr(0, cut), {}, cut > 0, false,
                                parts);
  codec.encodeWithSpecialTokens(*codec.makeEncoder(), text.substr(cut), {}, cut == 0, true, parts);
  require(parts == ids, "a cut changes no id");
}

static std::vector<std::string> jsonSeeds(const fs::path &) {
  Toy rich = smallToy();
  rich.splitBy(R"((?i:'s)| ?\p{L}+|\d{1,3}|[^\s\p{L}]+|\s+(?!\S))", R"({"type":"Digits"},)");
  rich.model = R"("type":"BPE","ignore_merges":true,"unk_token":"a",)";
  rich.added += R"(,{"id":25,"content":"b c","lstrip":true,"rstrip":true,"single_word":true})";
  rich.top = R"("normalizer":{"type":"NFC"},"post_processor":{"type":"TemplateProcessing",
      "single":[{"SpecialToken":{"id":"s"}},{"Sequence":{"id":"A"}}],
      "special_tokens":{"s":{"ids":[268]}}},)";
  const std::string marked = R"({"added_tokens":[{"id":9,"content":"b c","normalized":true}],
      "normalizer":{"type":"Prepend","prepend":"▁"},"decoder":{"type":"Strip","content":" "},
      "pre_tokenizer":{"type":"Metaspace","replacement":"▁","prepend_scheme":"first"},
      "model":{"byte_fallback":true,"fuse_unk":true,"unk_token":"?","merges":["▁ a","a ."],
      "vocab":{"?":0,"▁":1,"a":2,"b":3,"c":4,".":5,"▁a":6,"a.":7,"<0x0A>":8}}})";
  return {smallToy().json(), rich.json(), marked};
}

static void readJson(std::string_view bytes, const fs::path &folder) {
  exercise(Tokenizer::load(writeInput(folder / "tokenizer.json", bytes)));
}

/// merges.txt, a form feed, and vocab.json.
static std::vector<std::string> pairSeeds(const fs::path &) {
  return {
      strFormat("#version: 0.2\n{}\n\f{}", join(smallToy().merges, "\n"), smallToy().vocabulary())};
}

static void readPair(std::string_view bytes, const fs::path &folder) {
  const size_t end = std::min(bytes.find('\f'), bytes.size());
  writeInput(folder / "merges.txt", bytes.substr(0, end));
  const Tokenizer tokenizer = Tokenizer::load(
      writeInput(folder / "vocab.json", bytes.substr(std::min(end + 1, bytes.size()))));
  exercise(tokenizer);
  const std::string converted = tokenizer.codec().huggingFaceFiles().at("tokenizer.json");
  require(Tokenizer::load(writeInput(folder / "converted.json", converted)).fingerprint() ==
              tokenizer.fingerprint(),
          "what a run saves is the same tokenizer");
}

/// tokenizer_config.json, special_tokens_map.json and added_tokens.json, with form feeds between.
static std::vector<std::string> companionSeeds(const fs::path &) {
  return {R"({"tokenizer_class": "GPT2TokenizerFast", "add_prefix_space": true, "pad_token": "ab",
"added_tokens_decoder": {"25": {"content": "b c", "lstrip": true, "special": false}},
"split_special_tokens": false, "model_max_length": 1e30, "extra_special_tokens": {"x_token": "a"}})",
          R"({"additional_special_tokens": ["<a>"], "eos_token": {"content": "."}})"
          "\f"
          R"({"bos_token": "<s>"})"
          "\f"
          R"({"aa.": 25})"};
}

static void readCompanions(std::string_view bytes, const fs::path &folder) {
  writeInput(folder / "tokenizer.json", smallToy().json());
  for (const char *name :
       {"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"}) {
    writeInput(folder / name, bytes.empty() ? "{}" : bytes.substr(0, bytes.find('\f')));
    bytes.remove_prefix(std::min(bytes.find('\f'), bytes.size() - 1) + 1);
  }
  const Tokenizer tokenizer = Tokenizer::load(folder);
  exercise(tokenizer);
  const fs::path copy = folder / "copy";
  fs::create_directories(copy);
  for (const auto &[name, text] : filesForTransformers(tokenizer.codec(), copy, 8))
    writeInput(copy / name, text);
  const std::string text = "ab c aa.<a> <s>b c";
  require(Tokenizer::load(copy).encode(text, "text") == tokenizer.encode(text, "text"),
          "an export gives the same ids");
}

static std::vector<std::string> alphabetSeeds(const fs::path &) {
  return {R"({"tokenizer": {"alphabet": "\n \"019az\u00e9漢😀", "kind": "char"}})",
          R"({"tokenizer": {"kind": "byte"}})"};
}

static void readAlphabet(std::string_view bytes, const fs::path &folder) {
  const Tokenizer tokenizer = Tokenizer::load(writeInput(folder / "vocabulary.json", bytes));
  if (tokenizer.kind() != std::string_view("bpe"))
    for (int32_t id = 0; id < tokenizer.size(); ++id)
      require(tokenizer.encode(tokenizer.decode(id), "text") == std::vector{id},
              "encoding undoes decoding");
}

static const bool tokenizerRegistered =
    registerFuzzTarget({"tokenizer", jsonSeeds, readJson, true}) &&
    registerFuzzTarget({"merges", pairSeeds, readPair, true}) &&
    registerFuzzTarget({"companions", companionSeeds, readCompanions, false}) &&
    registerFuzzTarget({"alphabet", alphabetSeeds, readAlphabet, true});

} // namespace gptc
