// transformers' classes for one family rebuild the pipeline from their own constants, and keep only
// the file's vocabulary and merges. So an export names the generic class.
#include "support/text/Export.h"

#include "support/Files.h"
#include "support/Format.h"
#include "support/Json.h"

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

/// Without one, transformers would decode a space as its spelling.
static void supplyDecoder(std::string &text) {
  Json document = Json::parse(text);
  if (!document["decoder"].is_null())
    return;
  document["decoder"] = Json::parse(byteLevel);
  text = printJson(document);
}

static bool holdsQwen2(const fs::path &folder) {
  const fs::path file = folder / "config.json";
  if (std::error_code error; !fs::exists(file, error))
    return false;
  Json config = parseJson(readFile(file), file, JsonComments::Refused);
  return config.is_object() && config["model_type"] == "qwen2";
}

NamedFiles filesForTransformers(const Codec &codec, const fs::path &folder) {
  NamedFiles files = codec.huggingFaceFiles();
  if (std::string_view(codec.kind) == "bpe")
    supplyDecoder(files["tokenizer.json"]);
  std::string &text = files["tokenizer_config.json"];
  Json config =
      parseJson(text.empty() ? "{}" : text, "tokenizer_config.json", JsonComments::Refused);
  config.erase("auto_map");
  config["clean_up_tokenization_spaces"] = false;
  if (std::string_view(codec.kind) == "bpe" && codec.endOfDocument && config["eos_token"].is_null())
    config["eos_token"] = codec.decode(*codec.endOfDocument);

  const Json original = std::exchange(config["tokenizer_class"], "PreTrainedTokenizerFast");
  if (holdsQwen2(folder)) {
    if (original == "Qwen2Tokenizer" || original == "Qwen2TokenizerFast") {
      config["tokenizer_class"] = original;
    } else {
      // For this family alone, AutoTokenizer overrules the class unless there is an `auto_map`. It
      // runs the module only with trust_remote_code=True, and the result is the same.
      config["auto_map"]["AutoTokenizer"] = Json::array({nullptr, "tokenization_plain.Plain"});
      files["tokenization_plain.py"] = "from transformers import PreTrainedTokenizerFast\n\n\n"
                                       "class Plain(PreTrainedTokenizerFast):\n    pass\n";
    }
  }
  text = printJson(config, 2) + '\n';
  return files;
}

} // namespace gptc
