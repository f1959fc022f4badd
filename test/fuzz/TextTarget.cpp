// Plain text and JSON Lines.
#include "support/base/Json.h"
#include "test/fuzz/Fuzz.h"
#include "test/unit/support/text/Toy.h"

#include <nlohmann/json.hpp>
#include <sstream>

namespace gptc {

namespace fs = std::filesystem;

static std::vector<std::string> textSeeds(const fs::path &) {
  return {"\xEF\xBB\xBFIt's 11 o'clock.\r\n\r\n  abc aaa, café 漢字。😀<|endoftext|>a \n\n b\t."};
}

static void readText(std::string_view bytes, const fs::path &folder) {
  static const Tokenizer bpe = Tokenizer::load(writeInput(folder / "toy.json", Toy().json()));
  const fs::path file = writeInput(folder / "input.txt", bytes);
  bytes.remove_prefix(bytes.starts_with(byteOrderMark) ? byteOrderMark.size() : 0);
  const auto check = [&](const Tokenizer &tokenizer) {
    const std::vector<int32_t> ids = tokenizeFile({file, {}}, tokenizer, 1, 7);
    require(decodeAll(tokenizer, ids) == bytes, "decoding undoes encoding");
    require(ids == tokenizer.encode(bytes, "text"), "chunks change no id");
  };
  check(Tokenizer::bytes());
  check(bpe);
  check(charactersOf({&file, 1}, {}));
}

static std::vector<std::string> lineSeeds(const fs::path &) {
  return {"{\"text\": \"a\\n\\u00e9 \\ud83d\\ude00 and so on, 1234\", \"id\": 12}\r\n\n"
          "{\"meta\": {\"text\": [1.5, null, NaN, \"\\ud800\"]}, \"text\": \"漢字 \\\"b\\\"\"}\n"};
}

static void readLines(std::string_view bytes, const fs::path &folder) {
  const std::vector<int32_t> ids =
      tokenizeFile({writeInput(folder / "input.jsonl", bytes), {}}, Tokenizer::bytes(), 1, 7);
  bytes.remove_prefix(bytes.starts_with(byteOrderMark) ? byteOrderMark.size() : 0);
  std::istringstream lines{std::string(bytes)};
  std::string expected;
  for (std::string line; std::getline(lines, line);)
    if (line.find_first_not_of(" \t\r") != std::string::npos)
      expected +=
          nlohmann::json::parse(fromPythonJson(line, "text")).at("text").get<std::string>() + '\n';
  require(decodeAll(Tokenizer::bytes(), ids) == expected, "the documents are the lines' fields");
}

static const bool textRegistered = registerFuzzTarget({"text", textSeeds, readText, false}) &&
                                   registerFuzzTarget({"jsonlines", lineSeeds, readLines, false});

} // namespace gptc
