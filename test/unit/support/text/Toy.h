// A small BPE tokenizer, for the unit tests and the fuzz targets.
#pragma once

#include "support/base/Format.h"
#include "support/config/Settings.h"
#include "support/text/ByteLevel.h"
#include "support/text/Stream.h"

namespace gptc {

inline std::string inQuotes(const std::string &text) { return printValue(text); }

/// The parts of a `tokenizer.json`, each of which a test may replace.
struct Toy {
  /// Each byte's id is its value. The results of the merges follow from 256.
  std::string vocabulary() const {
    std::string text;
    int id = 0;
    for (; id < 256; ++id)
      if (bytes.empty() || bytes.find(static_cast<char>(id)) != std::string::npos)
        text += strFormat("{}:{},", inQuotes(spellByte(id)), id);
    for (std::string merge : merges)
      text += strFormat("{}:{},", inQuotes(merge.erase(merge.find(' '), 1)), id++);
    return strFormat(R"({{{}{}"<|endoftext|>":{}}})", text, moreTokens, id);
  }

  std::string json() const {
    std::vector<std::string> quoted;
    quoted.reserve(merges.size());
    for (const std::string &merge : merges)
      quoted.push_back(inQuotes(merge));
    return strFormat(
        R"({{{}"pre_tokenizer":{},"added_tokens":[{}],"model":{{{}"merges":[{}{}],"vocab":{}}}}})",
        top, splitting, added, model, moreMerges, join(quoted, ","), vocabulary());
  }

  void splitBy(const std::string &pattern, const std::string &before = "") {
    splitting = R"({"type":"Sequence","pretokenizers":[)" + before +
                R"({"type":"Split","behavior":"Isolated","pattern":{"Regex":)" + inQuotes(pattern) +
                R"(}},{"type":"ByteLevel","add_prefix_space":false,"use_regex":false}]})";
  }

  static constexpr int32_t end = 256 + 12;
  std::vector<std::string> merges{"b c", "a b", "a a", "Ġ a", "Ġ Ġ", "Ċ Ċ",
                                  "č Ċ", "1 1", ". Ċ", "' s", "Ã ©", ". a"};
  std::string bytes; ///< All if empty.
  std::string splitting = R"({"type":"ByteLevel","add_prefix_space":false})";
  std::string added = R"({"id":268,"content":"<|endoftext|>","special":true})";
  std::string top, model, moreTokens, moreMerges; ///< Each ends with a comma.
};

inline std::vector<int32_t> tokenizeFile(const TextSource &source, const Tokenizer &tokenizer,
                                         int threads = 1, size_t chunkBytes = defaultChunkBytes) {
  std::vector<int32_t> ids;
  tokenizeTexts(
      {&source, 1}, tokenizer,
      [&](std::span<const int32_t> part) { ids.insert(ids.end(), part.begin(), part.end()); },
      threads, chunkBytes);
  return ids;
}

inline std::string decodeAll(const Tokenizer &tokenizer, std::span<const int32_t> ids) {
  std::string text;
  for (const int32_t id : ids)
    text += tokenizer.decode(id);
  return text;
}

} // namespace gptc
