// Follows the behaviour that transformers 4.57 and 5 share. Where a class of transformers 5 would
// replace the file's pre-tokenizer with its own, the file wins, as it does in 4.57, because the
// model was trained with the file's.
#include "support/text/bpe/Companions.h"

#include "support/contract/RunFiles.h"
#include "support/system/Files.h"
#include "support/text/Export.h"
#include "support/text/TokenizerFiles.h"

#include <algorithm>
#include <set>

namespace gptc::bpe {

namespace fs = std::filesystem;
using Json = nlohmann::json;

namespace {

/// The special tokens' roles, in the order in which transformers gives ids to tokens that the
/// vocabulary lacks.
constexpr const char *roles[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                 "pad_token", "cls_token", "mask_token"};
constexpr const char *listKey = "added_tokens_decoder", *mapFile = "special_tokens_map.json";

Json defaultsOf(const std::string &className) {
  constexpr const char *end = "<|endoftext|>";
  if (className == "GPT2Tokenizer")
    return {{"bos_token", end}, {"eos_token", end}, {"unk_token", end}};
  if (className == "Qwen2Tokenizer" || className == "Qwen3_5Tokenizer")
    return {{"eos_token", end}, {"unk_token", end}, {"pad_token", end}};
  if (className == "GPTNeoXTokenizer")
    return {
        {"bos_token", end}, {"eos_token", end}, {"unk_token", end}, {"pad_token", "<|padding|>"}};
  if (className == "LlamaTokenizer")
    return {{"bos_token", "<s>"},
            {"eos_token", "</s>"},
            {"unk_token", "<unk>"},
            {"padding_side", "left"}};
  if (className == "GemmaTokenizer")
    return {{"bos_token", "<bos>"},
            {"eos_token", "<eos>"},
            {"unk_token", "<unk>"},
            {"pad_token", "<pad>"},
            {"padding_side", "left"}};
  return Json::object();
}

/// Whether transformers 4 frames a text by `add_bos_token` and `add_eos_token` for this class.
bool heedsFramingFlags(const std::string &className) {
  return className == "LlamaTokenizer" || className == "GemmaTokenizer" ||
         className == "GPTNeoXTokenizer";
}

/// The `added_tokens` of a tokenizer.json, to which more can be added as the tokenizers library
/// adds them.
class TokenList {
public:
  explicit TokenList(const Node &document)
      : vocabulary(document["model"]["vocab"].json), size(std::ssize(vocabulary)) {
    for (const Node &token : document["added_tokens"].items()) {
      places.try_emplace(token["content"].text(), tokens.size());
      size += vocabulary.contains(token["content"].text()) ? 0 : 1;
      token["id"].id();
      tokens.push_back(token.json);
    }
  }

  bool has(const std::string &content) const { return places.contains(content); }
  bool isNew(const std::string &content) const {
    return !has(content) && !vocabulary.contains(content);
  }

  /// Adds a token and returns its id. `flags` is a JSON object of flags, or null. An existing token
  /// keeps its id and takes the new flags.
  int64_t add(const std::string &content, const Node &flags, bool special) {
    special = flags["special"].flag() || special;
    Json token{{"content", content},
               {"special", special},
               {"normalized", flags["normalized"].flag(!special)},
               {"single_word", flags["single_word"].flag()},
               {"lstrip", flags["lstrip"].flag()},
               {"rstrip", flags["rstrip"].flag()}};
    token["id"] = has(content)     ? tokens[places[content]]["id"]
                  : isNew(content) ? Json(size++)
                                   : vocabulary[content];
    const int32_t id = Node(token["id"], flags.origin, "the id of " + excerpt(content)).id();
    const size_t place = places.try_emplace(content, tokens.size()).first->second;
    tokens.resize(std::max(tokens.size(), place + 1));
    changed |= tokens[place] != token;
    tokens[place] = std::move(token);
    return id;
  }

  void makeSpecial(const std::string &content) {
    Json &token = tokens[places.at(content)];
    changed |= token["special"] != true;
    token["special"] = true;
  }

  std::vector<Json> tokens;
  bool changed = false;

private:
  const Json &vocabulary;
  int64_t size;
  std::map<std::string, size_t> places;
};

} // namespace

const std::string &contentOf(const Node &token) {
  return (token.json.is_object() ? token["content"] : token).text();
}

Companions::Companions(const fs::path &file) : folder(file.parent_path()) {
  // A file with a nonstandard name may share its folder with other tokenizers, so it gets no
  // companions.
  if (file.filename() != "tokenizer.json" && file.filename() != "vocab.json")
    return;
  for (const char *name : companionFiles)
    if (isPresent(folder / name))
      files[name] = readBounded(folder / name);
  runsCopy = folder.filename() == runFiles::tokenizerFolder &&
             isPresent(folder.parent_path() / runFiles::config);
  if (runsCopy)
    return;
  for (const char *key : {"fast_tokenizer_files", "fix_mistral_regex", "from_slow"})
    if (!config()[key].isNull() && config()[key].json != false)
      config()[key].unsupported("tokenizer.json as it stands, so remove the key");

  const Node named = config()["tokenizer_class"];
  if (!named.isNull()) {
    tokenizerClass = named.text();
  } else if (isPresent(folder / "config.json")) {
    const Json model = Json::parse(fromPythonJson(readBounded(folder / "config.json")), nullptr,
                                   /*allow_exceptions=*/false, /*ignore_comments=*/true);
    const auto text = [&](const char *key) {
      return model.contains(key) && model[key].is_string() ? model[key].get<std::string>() : "";
    };
    const std::string type = text("model_type");
    tokenizerClass = !text("tokenizer_class").empty()     ? text("tokenizer_class")
                     : type == "gpt2"                     ? "GPT2Tokenizer"
                     : type == "qwen2" || type == "qwen3" ? "Qwen2Tokenizer"
                                                          : "";
  }
  if (tokenizerClass.ends_with("Fast"))
    tokenizerClass.resize(tokenizerClass.size() - std::string_view("Fast").size());

  // Make the class's defaults explicit: a run's copy has no config.json to name the class, and an
  // export names a different class.
  Json defaults = defaultsOf(tokenizerClass), settled = Json::object();
  if (!defaults.empty() && named.isNull())
    settled["tokenizer_class"] = tokenizerClass;
  for (const char *key : roles)
    if (const Node token = role(key); !token.isNull() && config()[listKey].isNull() &&
                                      (defaults.contains(key) || !config()[key].isNull()))
      settled[key] = token.json;
  writeOut(defaults, settled);
}

void Companions::writeOut(const Json &missing, const Json &settled) {
  const Json stated = config().json;
  Json full = stated;
  for (const auto &item : missing.items())
    if (!full.contains(item.key()))
      full[item.key()] = item.value();
  for (const auto &item : settled.items())
    full[item.key()] = item.value();
  if (full == stated)
    return;
  files[configFile] = printJson(full, 2) + '\n';
  parsed[folder / configFile] = full;
}

Node Companions::operator[](const std::string &name) {
  const auto [entry, isNew] = parsed.try_emplace(folder / name);
  auto &[origin, json] = *entry;
  if (isNew && files.contains(name))
    json = parsePythonObject(files[name], origin);
  return {json, origin};
}

Node Companions::role(const char *key) {
  // special_tokens_map.json wins, unless tokenizer_config.json is new enough to list the added
  // tokens.
  const Node configured = config()[key], mapped = (*this)[mapFile][key];
  const bool olderWins = (config()[listKey].isNull() && !runsCopy) || configured.isNull();
  return olderWins && !mapped.isNull() ? mapped : configured;
}

std::vector<Node> Companions::specialTokens() {
  const bool older = config()[listKey].isNull();
  std::vector<Node> tokens;
  for (const char *key : roles)
    if (const Node token = older ? role(key) : config()[key]; !token.isNull())
      tokens.push_back(token);
  for (const Node &file : {config(), (*this)[older ? mapFile : ""]})
    for (const char *key : {"additional_special_tokens", "extra_special_tokens"})
      if (!file[key].json.is_object())
        std::ranges::copy(file[key].items(), std::back_inserter(tokens));
  return tokens;
}

void Companions::addTokens(Json &document, const std::string &origin) {
  TokenList list(Node(document, origin));
  const Node plain = (*this)[""], listed = config()[listKey];
  const std::vector<Node> special = specialTokens();
  std::set<std::string> specialNames;
  for (const Node &token : special)
    specialNames.insert(contentOf(token));

  // The added tokens, ordered by the ids that their files give them.
  std::multimap<int32_t, std::pair<std::string, Node>> numbered;
  listed.expect(listed.isNull() || listed.json.is_object(), "an object");
  for (const auto &item : listed.json.items()) {
    const Node token(item.value(), listed.origin, strFormat("{}.{}", listKey, item.key()));
    const Json id = Json::parse(item.key(), nullptr, false);
    token.expect(Node::isId(id) && token.json.is_object(), "an object, listed under its id");
    numbered.emplace(id.get<int32_t>(), std::pair(contentOf(token), token));
  }
  const Node extra = (*this)[listed.isNull() ? "added_tokens.json" : ""];
  for (const auto &item : extra.json.items())
    if (const Node id(item.value(), extra.origin, excerpt(item.key())); !list.has(item.key()))
      numbered.emplace(id.id(), std::pair(item.key(), id));
  for (const auto &[id, entry] : numbered) {
    const auto &[content, token] = entry;
    const Node &flags = token.json.is_object() ? token : plain;
    if (const int64_t given = list.add(content, flags, specialNames.contains(content)); given != id)
      token.fail(
          strFormat("has the id {}, but {} is token {} by the vocabulary and the tokens before it",
                    id, excerpt(content), given));
  }

  for (const Node &token : special) {
    const std::string &content = contentOf(token);
    if (!list.has(content) && !content.empty())
      list.add(content, token.json.is_object() ? token : plain, true);
    else if (list.has(content) && listed.isNull())
      list.makeSpecial(content);
  }

  // A model may also define custom roles, whose new tokens transformers 4 and 5 would number
  // differently.
  const Node own = config()["extra_special_tokens"];
  for (const Node &holder : {config(), own.json.is_object() ? own : plain}) {
    for (const auto &item : holder.json.items()) {
      const bool namesToken = item.key().ends_with("_token") || &holder.json == &own.json;
      if (!item.value().is_string() || !namesToken || std::ranges::count(roles, item.key()) != 0 ||
          list.has(item.value()))
        continue;
      if (list.isNew(item.value()))
        holder[item.key().c_str()].fail(strFormat("is {}, which has no id; list it under '{}'",
                                                  excerpt(item.value()), listKey));
      list.add(item.value(), plain, true);
    }
  }

  if (!list.changed)
    return;
  std::ranges::sort(list.tokens, {}, [](const Json &token) { return token["id"].get<int64_t>(); });
  document["added_tokens"] = list.tokens;
}

void Companions::applyPrefixSpace(Json &document) {
  const Node stated = config()["add_prefix_space"];
  Json &whole = document["pre_tokenizer"];
  const bool alone = whole.is_object() && whole.value("type", Json()) == "ByteLevel";
  if (alone && (tokenizerClass == "GPT2Tokenizer" || tokenizerClass == "GPTNeoXTokenizer")) {
    whole["add_prefix_space"] = stated.flag();
    return;
  }
  const bool listed = whole.contains("pretokenizers") && whole["pretokenizers"].is_array() &&
                      !whole["pretokenizers"].empty();
  const Json &last = listed ? whole["pretokenizers"].back() : whole;
  // Within a Sequence pre-tokenizer, only these two classes of transformers 5 honour the setting.
  const bool heeded =
      alone || tokenizerClass == "GPT2Tokenizer" || tokenizerClass == "Qwen2Tokenizer";
  if (heeded && !stated.isNull() && last.contains("add_prefix_space") &&
      last["add_prefix_space"] != stated.flag())
    stated.fail(strFormat("is {}, but tokenizer.json says otherwise, and transformers 4 and 5 "
                          "differ on which wins; make the two agree",
                          excerpt(stated.json)));
}

// Without `add_prefix_space`, transformers 4 follows the file whatever `legacy` says. With it, both
// versions rebuild the pipeline, and differ only on a text that starts with a space.
void Companions::applyMetaspace(Json &document, const SentencePiece &form) {
  const Node stated = config()["add_prefix_space"];
  if (tokenizerClass != "LlamaTokenizer" || stated.isNull() ||
      (stated.flag() && config()["legacy"].flag(true) && form.prepends))
    return;
  const char *scheme = !stated.flag() ? "never" : config()["legacy"].flag() ? "always" : "first";
  document["normalizer"] = nullptr;
  document["pre_tokenizer"] = {{"type", "Metaspace"},
                               {"replacement", spaceMark},
                               {"prepend_scheme", scheme},
                               {"split", false}};
  document["decoder"] = sentencePieceDecoder(stated.flag());
}

// Some published files leave the first token to this flag alone, which transformers 5 drops.
void Companions::applyBosFlag(Json &document, const std::string &origin) {
  const Node root(document, origin), first = role("bos_token");
  if (!heedsFramingFlags(tokenizerClass) || !config()["add_bos_token"].flag() || first.isNull())
    return;
  for (const Node &step : root["post_processor"].steps("processors"))
    if (step["type"].text() != "ByteLevel")
      return;
  for (const Node &token : root["added_tokens"].items()) {
    if (const std::string &name = contentOf(first); token["content"].text() == name) {
      const Json mark{{"SpecialToken", {{"id", name}, {"type_id", 0}}}};
      const auto text = [](const char *id) {
        return Json{{"Sequence", {{"id", id}, {"type_id", 0}}}};
      };
      const Json ids{{"id", name}, {"ids", {token["id"].id()}}, {"tokens", {name}}};
      document["post_processor"] = {{"type", "TemplateProcessing"},
                                    {"single", {mark, text("A")}},
                                    {"pair", {mark, text("A"), mark, text("B")}},
                                    {"special_tokens", {{name, ids}}}};
      return;
    }
  }
}

bool Companions::applyTo(Json &document, const std::string &origin) {
  const auto affected = [&] {
    Json parts = Json::array({document["added_tokens"], document["pre_tokenizer"]});
    for (const char *key : {"normalizer", "post_processor", "decoder"})
      parts.push_back(document.value(key, Json()));
    return parts;
  };
  const Json before = affected();
  if (Node(document, origin)["model"]["vocab"].json.is_object())
    addTokens(document, origin);
  if (const std::optional<SentencePiece> form = SentencePiece::read(Node(document, origin)))
    applyMetaspace(document, *form);
  else
    applyPrefixSpace(document);
  applyBosFlag(document, origin);
  return affected() != before;
}

void Companions::requireSameFraming(const Codec &codec) {
  // For these classes, transformers 4 adds BOS and EOS as the configuration's flags say, and
  // transformers 5 as tokenizer.json says.
  if (!heedsFramingFlags(tokenizerClass))
    return;
  for (const auto &[key, usual, framed] :
       {std::tuple("add_bos_token", tokenizerClass != "GPTNeoXTokenizer", !codec.prefix.empty()),
        {"add_eos_token", false, !codec.suffix.empty()}})
    if (config()[key].flag(usual) != framed)
      config()[key].fail(
          strFormat("is {}, but the post_processor of tokenizer.json says otherwise, and "
                    "transformers 4 and 5 differ on which wins; make the two agree",
                    framed ? "false" : "true"));
}

} // namespace gptc::bpe
