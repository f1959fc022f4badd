// transformers' family-specific tokenizer classes rebuild the pipeline from their own constants,
// and keep only the file's vocabulary and merges. So an export names the generic class.
#include "support/text/Export.h"

#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/system/Files.h"
#include "support/text/TokenizerFiles.h"

#include <nlohmann/json.hpp>
#include <utility>

namespace gptc {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr const char *byteLevel =
    R"({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false})";

std::string describeAlphabet(const std::vector<std::string> &symbols, Spelling spelling) {
  Json document = Json::parse(R"({"version": "1.0", "added_tokens": [], "decoder": {"type": "Fuse"},
                                  "model": {"type": "BPE", "vocab": {}, "merges": []}})");
  for (size_t id = 0; id < symbols.size(); ++id)
    document["model"]["vocab"][symbols[id]] = id;
  if (spelling == Spelling::ByteLevel)
    document["pre_tokenizer"] = document["decoder"] = Json::parse(byteLevel);
  return printJson(document, 2) + '\n';
}

Json sentencePieceDecoder(bool stripsFirstSpace) {
  Json steps = Json::parse(R"([{"type": "Replace", "pattern": {"String": "\u2581"}, "content": " "},
                               {"type": "ByteFallback"}, {"type": "Fuse"}])");
  if (stripsFirstSpace)
    steps.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  return {{"type", "Sequence"}, {"decoders", steps}};
}

/// Makes tokenizer_config.json agree with tokenizer.json, since transformers 4 would let it
/// override that file.
static void reconcile(const Codec &codec, NamedFiles &files, Json &config) {
  std::string &text = files["tokenizer.json"];
  Json document = Json::parse(text);
  // Any effect that these keys had on the run is already in tokenizer.json.
  for (const char *key :
       {"add_prefix_space", "fix_mistral_regex", "fast_tokenizer_files", "from_slow"})
    config.erase(key);
  Json byId = Json::object(), byContent = Json::object();
  for (Json token : document["added_tokens"]) {
    const Json id = token["id"];
    token.erase("id");
    if (!document["model"]["vocab"].contains(token["content"].get<std::string>()))
      byContent[token["content"].get<std::string>()] = id;
    byId[printJson(id)] = std::move(token);
  }
  if (config.contains("added_tokens_decoder"))
    config["added_tokens_decoder"] = byId;
  if (files.contains("added_tokens.json"))
    files["added_tokens.json"] = printJson(byContent, 2) + '\n';
  if (const Json &splitter = document["pre_tokenizer"];
      splitter.is_object() && splitter.value("type", "") == "ByteLevel")
    config["add_prefix_space"] = splitter.value("add_prefix_space", Json(true));
  // Without a decoder, a space would decode to its spelling, "Ġ" or "▁".
  if (!document["decoder"].is_null())
    return;
  document["decoder"] =
      codec.marksSpaces ? sentencePieceDecoder(codec.stripsFirstSpace) : Json::parse(byteLevel);
  text = printJson(document);
}

static Json modelIn(const fs::path &folder) {
  const fs::path file = folder / "config.json";
  return isPresent(file) ? parsePythonObject(readFile(file), file, JsonComments::Allowed)
                         : Json::object();
}

NamedFiles filesForTransformers(const Codec &codec, const fs::path &folder, int64_t sequence) {
  NamedFiles files = codec.huggingFaceFiles();
  std::string &text = files["tokenizer_config.json"];
  Json config = parsePythonObject(text.empty() ? "{}" : text, "tokenizer_config.json");
  Json model = modelIn(folder);
  const bool bpe = std::string_view(codec.kind) == "bpe";
  if (bpe)
    reconcile(codec, files, config);
  if (bpe && codec.endOfDocument && config["eos_token"].is_null())
    config["eos_token"] = codec.endName;
  config.erase("auto_map");
  config.emplace("clean_up_tokenization_spaces", false);
  // In transformers 4 the generic class also gives token_type_ids, which GPT-2 would embed and add.
  config["model_input_names"] = {"input_ids", "attention_mask"};
  // Only transformers 5 takes a list under this name.
  if (const char *extra = "extra_special_tokens"; config.value(extra, Json()).is_array()) {
    config["additional_special_tokens"] = config[extra];
    config.erase(extra);
  }
  if (const char *longest = "model_max_length"; config.value(longest, Json(sequence)) < sequence)
    config[longest] = sequence;

  const Json original = std::exchange(config["tokenizer_class"], "PreTrainedTokenizerFast");
  if (model["model_type"] == "qwen2") {
    if (codec.isQwen2 && (original == "Qwen2Tokenizer" || original == "Qwen2TokenizerFast")) {
      config["tokenizer_class"] = original;
    } else {
      // For qwen2 only, AutoTokenizer ignores `tokenizer_class` unless there is an `auto_map`. It
      // runs the module only with trust_remote_code=True, and gives the same result either way.
      config["auto_map"]["AutoTokenizer"] = Json::array({nullptr, "tokenization_plain.Plain"});
      files[plainTokenizerModule] = "from transformers import PreTrainedTokenizerFast\n\n\n"
                                    "class Plain(PreTrainedTokenizerFast):\n    pass\n";
    }
  }
  text = printJson(config, 2) + '\n';
  return files;
}

} // namespace gptc
