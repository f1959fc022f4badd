// Gathers a tokenizer's files. A vocab.json and its merges.txt become a tokenizer.json.
#include "support/text/TokenizerFiles.h"
#include "support/text/bpe/Companions.h"
#include "support/text/bpe/Definition.h"
#include "support/text/bpe/Splitter.h"

namespace gptc::bpe {

namespace fs = std::filesystem;
using Json = nlohmann::json;

namespace {

Json readMerges(const fs::path &file, const Json &vocabulary) {
  const std::string bytes = readBounded(file);
  std::string_view rest = skipByteOrderMark(bytes, file);
  requireUtf8(rest, {file.native(), rest.data() - bytes.data()});
  Json merges = Json::array();
  for (int64_t number = 1; !rest.empty(); ++number) {
    std::string line(rest.substr(0, rest.find('\n')));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    line.erase(line.find_last_not_of(" \t\r") + 1);
    if (line.empty() || line.starts_with("#version"))
      continue;
    const size_t space = line.find(' ');
    if (std::ranges::count(line, ' ') != 1 || !vocabulary.contains(line.substr(0, space)) ||
        !vocabulary.contains(line.substr(space + 1)) ||
        !vocabulary.contains(std::string(line).erase(space, 1)))
      throw InputError(
          strFormat("{}:{}: expected two tokens of vocab.json that make a third, found {}", file,
                    number, excerpt(line)));
    merges.push_back(std::move(line));
  }
  if (merges.empty())
    throw InputError(strFormat("{} has no merges; it may be truncated", file));
  return merges;
}

/// Converts a vocab.json and its merges.txt to a tokenizer.json. They do not specify the
/// pre-tokenizer, so it follows from the tokenizer class that the configuration names.
Json convert(const fs::path &file, Json vocabulary, Companions &companions) {
  const fs::path merges = file.parent_path() / "merges.txt";
  if (std::error_code error; !fs::exists(merges, error))
    throw InputError(strFormat("{} is not a tokenizer.json, since it has no 'model' object, and to "
                               "be a vocab.json it needs a merges.txt beside it",
                               file));
  const Node config = companions.config();
  const std::string &family = companions.className();
  const bool qwen = family == "Qwen2Tokenizer";
  if (!qwen && family != "GPT2Tokenizer" && !family.empty())
    config["tokenizer_class"].unsupported(
        "GPT2Tokenizer and Qwen2Tokenizer from a vocab.json; give a tokenizer.json");
  for (const char *key : {"add_bos_token", "add_eos_token"})
    if (config[key].flag())
      config[key].unsupported("that only from a tokenizer.json");

  const Json byteLevel{{"type", "ByteLevel"},
                       {"add_prefix_space", config["add_prefix_space"].flag()},
                       {"trim_offsets", true},
                       {"use_regex", !qwen}};
  Json document{{"version", "1.0"}, {"pre_tokenizer", byteLevel}, {"decoder", byteLevel}};
  if (qwen) {
    const Json split{{"type", "Split"},
                     {"pattern", {{"Regex", qwen2Pattern}}},
                     {"behavior", "Isolated"},
                     {"invert", false}};
    document["pre_tokenizer"] = {{"type", "Sequence"}, {"pretokenizers", {split, byteLevel}}};
    document["normalizer"]["type"] = "NFC";
  }
  document["added_tokens"] = Json::array();
  document["model"]["type"] = "BPE";
  document["model"]["merges"] = readMerges(merges, vocabulary);
  document["model"]["vocab"] = std::move(vocabulary);
  return document;
}

constexpr const char *usualEnd = "<|endoftext|>";

/// Adds <|endoftext|> as a special token: a vocab.json without a class is assumed to be GPT-2's.
void addUsualEnd(Json &document) {
  const Json id = document["model"]["vocab"].value(usualEnd, Json());
  Json &tokens = document["added_tokens"];
  const auto place = std::find_if(tokens.begin(), tokens.end(),
                                  [&](const Json &token) { return token["id"] >= id; });
  if (!Node::isId(id) || (place != tokens.end() && (*place)["id"] == id))
    return;
  Json token{{"id", id}, {"content", usualEnd}, {"special", true}};
  for (const char *flag : {"normalized", "single_word", "lstrip", "rstrip"})
    token[flag] = false;
  tokens.insert(place, token);
}

} // namespace

std::shared_ptr<const Codec> load(const fs::path &file, const std::string &bytes, Json document) {
  Companions companions(file);
  const auto model = document.find("model");
  const bool converted = model == document.end() || model->is_number();
  if (converted)
    document = convert(file, std::move(document), companions);
  const bool changed = !companions.isRunsCopy() && companions.applyTo(document, file);
  if (converted && companions.className().empty())
    addUsualEnd(document);
  companions.files["tokenizer.json"] =
      converted || changed ? printJson(document) : std::string(skipByteOrderMark(bytes, file));

  const Node end = companions.role("eos_token");
  std::vector<std::string> usualEnds{usualEnd, "<|end_of_text|>", "</s>"};
  if (SentencePiece::read(Node(document, file.native())))
    usualEnds.insert(usualEnds.begin(), "<eos>");
  Definition definition =
      define(document, file, end.isNull() ? usualEnds : std::vector{contentOf(end)});
  if (companions.config()["split_special_tokens"].flag())
    std::erase_if(definition.added, std::mem_fn(&AddedToken::special));
  std::shared_ptr<const Codec> codec = makeCodec(std::move(definition), companions.files);
  companions.requireSameFraming(*codec);
  return codec;
}

} // namespace gptc::bpe
