// Gathers a tokenizer's files. A vocab.json and its merges.txt become a tokenizer.json.
#include "support/text/TokenizerFiles.h"
#include "support/text/bpe/Definition.h"
#include "support/text/bpe/Node.h"
#include "support/text/bpe/Splitter.h"

namespace gptc::bpe {

namespace fs = std::filesystem;
using Json = nlohmann::json;

namespace {

class Companions {
public:
  explicit Companions(const fs::path &file) : folder(file.parent_path()) {
    // Under another name, a file may share its folder with other tokenizers.
    if (file.filename() != "tokenizer.json" && file.filename() != "vocab.json")
      return;
    for (const char *name : companionFiles)
      if (std::error_code error; fs::exists(folder / name, error))
        files[name] = readBounded(folder / name);
  }

  /// Null for a file that is not there.
  Node operator[](const std::string &name) {
    const auto [entry, isNew] = parsed.try_emplace(folder / name);
    auto &[origin, json] = *entry;
    if (isNew && files.contains(name)) {
      json = parseJson(files[name], origin, JsonComments::Refused);
      if (!json.is_object())
        throw InputError(concat(origin, ": expected a JSON object, found ", json.type_name()));
    }
    return {json, origin};
  }

  /// The token with a role such as `eos_token`.
  Node role(const char *key) {
    const Node configured = (*this)["tokenizer_config.json"][key];
    return configured.isNull() ? (*this)["special_tokens_map.json"][key] : configured;
  }

  NamedFiles files;

private:
  fs::path folder;
  std::map<std::string, Json> parsed;
};

const std::string &contentOf(const Node &token) {
  return (token.json.is_object() ? token["content"] : token).text();
}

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
      throw InputError(concat(file, ":", number, ": expected two tokens of vocab.json that make a",
                              " third, found ", excerpt(line)));
    merges.push_back(std::move(line));
  }
  if (merges.empty())
    throw InputError(concat(file, " has no merges; it may be truncated"));
  return merges;
}

/// What transformers adds to a vocab.json, in the order of the ids.
Json addedTokens(const Json &vocabulary, Companions &companions) {
  std::map<int32_t, Json> byId;
  const auto add = [&](int32_t id, const std::string &content, const Node &flags, bool special) {
    special = flags["special"].flag(special);
    byId.try_emplace(id, Json{{"id", id},
                              {"content", content},
                              {"special", special},
                              {"normalized", flags["normalized"].flag(!special)},
                              {"single_word", flags["single_word"].flag()},
                              {"lstrip", flags["lstrip"].flag()},
                              {"rstrip", flags["rstrip"].flag()}});
  };
  const Node plain = companions[""];
  const Node listed = companions["tokenizer_config.json"]["added_tokens_decoder"];
  listed.expect(listed.isNull() || listed.json.is_object(), "an object");
  for (const auto &item : listed.json.items()) {
    const Node token = listed[item.key().c_str()];
    const Json id = Json::parse(item.key(), nullptr, false);
    token.expect(Node::isId(id), "listed under its id");
    add(id.get<int32_t>(), contentOf(token), token, false);
  }
  const Node extra = companions["added_tokens.json"];
  for (const auto &item : extra.json.items())
    add(extra[item.key().c_str()].id(), item.key(), plain, false);

  const Json usual = "<|endoftext|>";
  std::vector<Node> special = companions.role("additional_special_tokens").items();
  for (const char *key : {"bos_token", "eos_token", "unk_token", "pad_token"})
    special.push_back(companions.role(key));
  special.emplace_back(usual, plain.origin);
  for (const Node &token : special)
    if (const auto id = vocabulary.find(token.isNull() ? "" : contentOf(token));
        id != vocabulary.end() && Node::isId(*id))
      add(id->get<int32_t>(), id.key(), token.json.is_object() ? token : plain, true);

  Json tokens = Json::array();
  for (auto &[id, token] : byId)
    tokens.push_back(std::move(token));
  return tokens;
}

/// The two files say nothing of splitting, which comes from the class that the configuration names.
Json convert(const fs::path &file, Json vocabulary, Companions &companions) {
  const fs::path merges = file.parent_path() / "merges.txt";
  if (std::error_code error; !fs::exists(merges, error))
    throw InputError(concat(file, " is not a tokenizer.json, since it has no 'model' object, and",
                            " to be a vocab.json it needs a merges.txt beside it"));
  const Node config = companions["tokenizer_config.json"], named = config["tokenizer_class"];
  const std::string family = named.isNull() ? "GPT2Tokenizer" : named.text();
  const bool qwen = family.starts_with("Qwen2Tokenizer");
  if (!qwen && !family.starts_with("GPT2Tokenizer"))
    named.unsupported("GPT2Tokenizer and Qwen2Tokenizer from a vocab.json; give a tokenizer.json");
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
  document["added_tokens"] = addedTokens(vocabulary, companions);
  document["model"]["type"] = "BPE";
  document["model"]["merges"] = readMerges(merges, vocabulary);
  document["model"]["vocab"] = std::move(vocabulary);
  return document;
}

} // namespace

std::shared_ptr<const Codec> load(const fs::path &file, const std::string &bytes, Json document) {
  Companions companions(file);
  if (const auto model = document.find("model"); model == document.end() || model->is_number()) {
    document = convert(file, std::move(document), companions);
    companions.files["tokenizer.json"] = printJson(document);
  } else {
    companions.files["tokenizer.json"] = skipByteOrderMark(bytes, file);
  }
  const Node end = companions.role("eos_token");
  Definition definition =
      define(document, file,
             end.isNull() ? std::vector<std::string>{"<|endoftext|>", "<|end_of_text|>", "</s>"}
                          : std::vector{contentOf(end)});
  return makeCodec(std::move(definition), std::move(companions.files));
}

} // namespace gptc::bpe
