// Reads a tokenizer.json. Any unimplemented feature that would change ids is refused by name.
#include "support/text/bpe/Definition.h"

#include "support/text/ByteLevel.h"
#include "support/text/bpe/Node.h"
#include "support/text/bpe/Splitter.h"

#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace gptc::bpe {

using Json = nlohmann::json;

namespace {

constexpr size_t longestAddedToken = 1024, maxFramingTokens = 16;

void requireBpe(const Node &model) {
  constexpr const char *supported = "only byte-level BPE and SentencePiece's BPE";
  model.expect(model.json.is_object(), "an object");
  if (!model["type"].isNull() && model["type"].text() != "BPE")
    model["type"].unsupported(supported);
  // Old files do not state the type.
  if (model["merges"].isNull())
    model.fail<UnsupportedTokenizer>(strFormat(
        "has no merges, so it is {}, which is not supported; gptc reads {}",
        model["vocab"].json.is_array() ? "Unigram" : "WordPiece or WordLevel", supported));
  if (const Node dropout = model["dropout"]; !dropout.isNull() && dropout.json != 0)
    dropout.unsupported("BPE without dropout");
  for (const char *key : {"continuing_subword_prefix", "end_of_word_suffix"})
    if (!model[key].isNull() && !model[key].text().empty())
      model[key].unsupported(supported);
}

std::string escapeLiteral(std::string_view text) {
  std::string pattern;
  for (const char byte : text) {
    if (std::string_view(R"(\^$.|?*+()[]{})").find(byte) != std::string_view::npos)
      pattern += '\\';
    pattern += byte;
  }
  return pattern;
}

Split readSplit(const Node &step) {
  const Node pattern = step["pattern"], behavior = step["behavior"];
  Split split{pattern["String"].isNull() ? pattern["Regex"].text()
                                         : escapeLiteral(pattern["String"].text())};
  pattern.expect(!split.pattern.empty(), "a pattern that is not empty");
  if (behavior.text() == "Removed")
    (step["invert"].flag() ? split.keepsGaps : split.keepsMatches) = false;
  else if (behavior.text() != "Isolated")
    behavior.unsupported("Isolated and Removed");
  return split;
}

std::vector<Split> readSplits(const Node &node) {
  std::vector<Split> splits;
  bool byteLevel = false;
  for (const Node &step : node.steps("pretokenizers")) {
    const std::string &type = step["type"].text();
    if (byteLevel)
      step["type"].unsupported("no step after ByteLevel");
    byteLevel = type == "ByteLevel";
    if (byteLevel)
      splits.push_back({.pattern = step["use_regex"].flag(true) ? gpt2Pattern : "",
                        .prefixesSpace = step["add_prefix_space"].flag(true)});
    else if (type == "Digits")
      splits.push_back({step["individual_digits"].flag() ? digitPattern : digitsPattern});
    else if (type == "Split")
      splits.push_back(readSplit(step));
    else
      step["type"].unsupported("Split, Digits and ByteLevel");
  }
  if (!byteLevel)
    node.fail<UnsupportedTokenizer>(
        "has no ByteLevel step, and nothing marks spaces, so this is neither byte-level BPE nor "
        "SentencePiece's BPE, the only kinds supported");
  return splits;
}

bool readNfc(const Node &normalizer) {
  const std::vector<Node> steps = normalizer.steps("normalizers");
  for (const Node &step : steps)
    if (step["type"].text() != "NFC")
      step["type"].unsupported("only NFC in byte-level BPE");
  return !steps.empty();
}

class Reader {
public:
  explicit Reader(Definition &result) : result(result) {}

  void readVocabulary(const Node &model) {
    const Node vocab = model["vocab"];
    vocab.expect(vocab.json.is_object() && !vocab.json.empty(), "an object of tokens and ids");
    const bool ignoresMerges = model["ignore_merges"].flag();
    ids.reserve(vocab.json.size());
    for (const auto &[token, value] : vocab.json.get_ref<const Json::object_t &>()) {
      if (!Node::isId(value))
        Node(value, vocab.origin, vocab.key + "." + excerpt(token)).id();
      const auto id = value.get<int32_t>();
      const std::optional<std::string> bytes =
          result.sentencePiece ? withSpaces(token) : bytesSpelledBy(token);
      assign(vocab, token, id, bytes.value_or(token));
      if (bytes && ignoresMerges)
        result.wholeWords.push_back(id);
    }
    if (result.sentencePiece)
      readCharacters(model, *result.sentencePiece);
    else
      readBytes(model);
    if (const Node unknown = model["unk_token"];
        !unknown.isNull() && std::ranges::count(result.idOfByte, -1) > 0) {
      result.unknown = find(unknown.text());
      unknown.expect(result.unknown >= 0, "a token of the vocabulary");
      result.fusesUnknown = model["fuse_unk"].flag();
    }
  }

  void readMerges(const Node &merges) {
    merges.expect(merges.json.is_array(), "an array");
    std::unordered_set<uint64_t> seen(merges.json.size());
    for (const Json &entry : merges.json) {
      const auto fail = [&](const std::string &reason) {
        merges.fail(
            strFormat("has {} as merge {}{}", excerpt(entry), result.merges.size() + 1, reason));
      };
      std::string_view left, right;
      if (const auto *line = entry.get_ptr<const std::string *>()) {
        if (std::ranges::count(*line, ' ') == 1) {
          left = std::string_view(*line).substr(0, line->find(' '));
          right = std::string_view(*line).substr(left.size() + 1);
        }
      } else if (entry.is_array() && entry.size() == 2 && entry[0].is_string() &&
                 entry[1].is_string()) {
        left = entry[0].get_ref<const std::string &>();
        right = entry[1].get_ref<const std::string &>();
      }
      if (left.empty() || right.empty())
        fail(", which is not a pair of tokens");
      const Merge merge{find(left), find(right), find(std::string(left).append(right))};
      if (merge.left < 0 || merge.right < 0 || merge.result < 0)
        fail(strFormat(", but the vocabulary lacks {}",
                       merge.left < 0 || merge.right < 0 ? "one of its parts" : "its result"));
      if (!seen.insert(static_cast<uint64_t>(merge.left) << 32 | merge.right).second)
        fail(", which is given twice; keep one");
      result.merges.push_back(merge);
    }
  }

  void readAddedTokens(const Node &list) {
    std::unordered_set<std::string_view> seen;
    for (const Node &item : list.items()) {
      const std::string &content = item["content"].text();
      item["content"].expect(!content.empty() && content.size() <= longestAddedToken,
                             "from 1 to 1,024 bytes long");
      if (!seen.insert(content).second)
        list.fail(strFormat("has {} twice; keep one", excerpt(content)));
      // The tokenizers library numbers new tokens itself, whatever the file says.
      const int32_t id = item["id"].id(), known = find(content);
      if (const int64_t expected = known >= 0 ? known : std::ssize(ids); id != expected)
        item["id"].fail(
            strFormat("is {}, but {} is token {} by the vocabulary and the order of this list", id,
                      excerpt(content), expected));
      if (known < 0)
        assign(list, content, id, result.sentencePiece ? withSpaces(content) : content);
      result.added.push_back(
          {content, id, item["single_word"].flag(), item["lstrip"].flag(), item["rstrip"].flag(),
           item["normalized"].flag(!item["special"].flag()), item["special"].flag()});
    }
  }

  void readPostProcessor(const Node &node) {
    bool framed = false;
    for (const Node &step : node.steps("processors")) {
      const std::string &type = step["type"].text();
      if (type == "ByteLevel") // It changes only offsets.
        continue;
      if (std::exchange(framed, true))
        step["type"].unsupported("one step that adds tokens");
      if (type == "TemplateProcessing") {
        readTemplate(step);
      } else if (type == "RobertaProcessing") {
        for (const auto &[key, side] :
             {std::pair{"cls", &result.prefix}, {"sep", &result.suffix}}) {
          const std::vector<Node> pair = step[key].items();
          step[key].expect(pair.size() == 2, "a token and its id");
          frame(pair[1], *side);
        }
      } else {
        step["type"].unsupported("ByteLevel, TemplateProcessing and RobertaProcessing");
      }
    }
  }

  int32_t find(std::string_view token) const {
    const auto found = ids.find(token);
    return found == ids.end() ? -1 : found->second;
  }

private:
  void readBytes(const Node &model) {
    if (model["byte_fallback"].flag())
      model["byte_fallback"].unsupported("that only in SentencePiece's BPE");
    for (int byte = 0; byte < 256; ++byte)
      result.idOfByte[byte] = find(spellByte(byte));
  }

  void readCharacters(const Node &model, SentencePiece &form) {
    if (model["ignore_merges"].flag())
      model["ignore_merges"].unsupported("that only in byte-level BPE");
    if (find(spaceMark) < 0)
      model["vocab"].fail<UnsupportedTokenizer>("has no token for U+2581, which marks a space");
    for (const auto &[token, id] : ids) {
      std::string_view rest = token;
      const char32_t point = takeCodePoint(rest);
      if (!rest.empty())
        continue;
      form.idOfCharacter.resize(std::max<size_t>(form.idOfCharacter.size(), point + 1), -1);
      form.idOfCharacter[point] = id;
    }
    form.idOfCharacter[' '] = find(spaceMark);
    const bool fallsBack = model["byte_fallback"].flag();
    for (int byte = 0; byte < 256; ++byte) {
      const int32_t id = fallsBack ? find(strFormat("<0x{:02X}>", byte)) : -1;
      result.idOfByte[byte] = id;
      if (id >= 0)
        result.bytesOf[id].assign(1, static_cast<char>(byte));
    }
  }

  /// `token` must point into the JSON document, since `ids` keeps a view of it.
  void assign(const Node &list, const std::string &token, int32_t id, std::string bytes) {
    if (token.empty())
      list.fail("has an empty token; remove it");
    if (id >= std::ssize(result.bytesOf))
      result.bytesOf.resize(id + 1);
    if (!result.bytesOf[id].empty())
      list.fail(strFormat("gives id {} to {}, but another token has it", id, excerpt(token)));
    result.bytesOf[id] = std::move(bytes);
    ids.emplace(token, id);
  }

  void readTemplate(const Node &step) {
    int texts = 0;
    for (const Node &item : step["single"].items()) {
      if (!item["Sequence"].isNull()) {
        item["Sequence"]["id"].expect(item["Sequence"]["id"].text() == "A", "\"A\"");
        ++texts;
        continue;
      }
      const Node tokens = step["special_tokens"][item["SpecialToken"]["id"].text().c_str()]["ids"];
      tokens.expect(!tokens.isNull(), "an array");
      for (const Node &id : tokens.items())
        frame(id, texts ? result.suffix : result.prefix);
    }
    step["single"].expect(texts == 1, "a template with the text once");
  }

  void frame(const Node &id, std::vector<int32_t> &side) const {
    id.expect(id.id() < std::ssize(result.bytesOf), "in the vocabulary");
    if (side.size() == maxFramingTokens)
      id.fail(
          strFormat("is one token too many beside the text; the limit is {}", maxFramingTokens));
    side.push_back(id.id());
  }

  Definition &result;
  std::unordered_map<std::string_view, int32_t> ids;
};

} // namespace

Definition define(const Json &document, const std::string &origin,
                  const std::vector<std::string> &endNames) {
  const Node root(document, origin), model = root["model"];
  requireBpe(model);
  Definition result;
  result.origin = origin;
  result.sentencePiece = SentencePiece::read(root);
  if (!result.sentencePiece) {
    result.splits = readSplits(root["pre_tokenizer"]);
    result.nfc = readNfc(root["normalizer"]);
  }
  Reader reader(result);
  reader.readVocabulary(model);
  reader.readMerges(model["merges"]);
  reader.readAddedTokens(root["added_tokens"]);
  reader.readPostProcessor(root["post_processor"]);
  for (const std::string &name : endNames)
    if (const int32_t id = reader.find(name); id >= 0 && !result.endOfDocument) {
      result.endOfDocument = id;
      result.endName = result.sentencePiece ? name : result.bytesOf[id];
    }
  return result;
}

} // namespace gptc::bpe
