// An Axolotl recipe's base model, its quantization and its adapter.
#include "Axolotl.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/config/Config.h"
#include "support/config/ModelKeys.h"
#include "support/system/Hub.h"

#include <set>

namespace gptc::axolotl {

/// Sets `key` to the folder or the hub name that the setting `name` gives.
static void translateSaved(Source &source, const std::string &name, const std::string &key,
                           const std::string &revision = "") {
  if (!source.out.given(key).is_null())
    return source.needless(name, strFormat("--set gives '{}'", key));
  const std::string written = source.text(name);
  if (!written.empty())
    source.out.set(key,
                   isHubName(written) && !revision.empty() ? written + "@" + revision : written);
}

static void translateBase(Source &source, const nlohmann::json &overrides) {
  Translation &out = source.out;
  const std::string revision = source.text(source.either({"revision_of_model", "model_revision"}));
  if (out.isGivenModel())
    source.needless("base_model", "--set gives the model");
  else if (source.text("base_model").empty())
    out.demand("model.from", "base_model is empty");
  else
    translateSaved(source, "base_model", "model.from", revision);
  translateSaved(source, "tokenizer_config", "data.tokenizer");
  source.refuse("base_model_config", "gptc reads the config.json beside the weights",
                source.take("base_model"));
  if (!overrides.empty())
    out.set("model", overrides);

  // The class is all that shows a foreign architecture when the hub is out of reach.
  const std::string type = source.either({"model_type", "type_of_model"});
  const std::string name = source.text(type, "AutoModelForCausalLM");
  if (name != "AutoModelForCausalLM" &&
      !std::ranges::count(allFamilies(), name, &FamilyKeys::architecture))
    out.refuse(strFormat("{} is '{}', and gptc has no such family of models", type, name));
  else if (source.has(type))
    out.noteNeedless(type, because::described);
}

/// The configuration of the base model, if its files can be had and read.
static std::optional<Config> findBaseModel(Translation &out) {
  const nlohmann::json from = out.current("model.from");
  const auto folder = from.is_string() ? out.findFolder(from) : std::nullopt;
  if (!folder)
    return std::nullopt;
  const nlohmann::json probe{{"model", {{"from", folder->native()}}},
                             {"train", {{"seq_len", 1}, {"global_batch", 1}}}};
  try {
    return Config::parseToPlan(printJson(probe), from);
  } catch (const InputError &) {
    return std::nullopt; // The check of the whole result says why.
  }
}

static void translateQuantization(Source &source, const std::string &adapter) {
  Translation &out = source.out;
  if (source.take("model_quantization_config") == "Mxfp4Config")
    out.noteNeedless("model_quantization_config", "gptc expands MXFP4 weights as it reads them");
  else if (!source.text("model_quantization_config").empty())
    out.refuse("model_quantization_config would change the training: gptc quantizes only to NF4, "
               "with adapter qlora");
  const bool four = source.flag("load_in_4bit"), eight = source.flag("load_in_8bit");
  if (adapter == "qlora" ? !four || eight : adapter.empty() && (four || eight))
    out.refuse(adapter.empty() ? "load_in_4bit or load_in_8bit needs an adapter, and there is none"
                               : "adapter qlora needs load_in_4bit, without load_in_8bit");
  else if (eight && out.given("model.quantize").is_null())
    out.warn("load_in_8bit: gptc has no 8-bit weights, so the base stays unquantized, in twice the "
             "memory; for 4 bits, add --set model.quantize=nf4");
  else if (four && adapter == "lora")
    out.warn("load_in_4bit: Axolotl quantizes only if adapter is qlora, so the base stays "
             "unquantized; for 4 bits, add --set model.quantize=nf4");
  if (adapter != "qlora")
    return source.needless("bnb_config_kwargs.*", because::unused);
  const std::string options = "bnb_config_kwargs.";
  out.set("model", {{"quantize", source.choice(options + "bnb_4bit_quant_type", {"nf4"})},
                    {"double_quantize", source.flag(options + "bnb_4bit_use_double_quant", true)}});
  source.needless(strFormat("{0}bnb_4bit_compute_dtype {0}bnb_4bit_quant_storage "
                            "{0}llm_int8_threshold {0}llm_int8_has_fp16_weight",
                            options),
                  "'train.precision' gives the type that NF4 expands to");
}

/// Restricts `modules` to the layers in peft_layers_to_transform.
static std::vector<std::string> inChosenLayers(Source &source, std::vector<std::string> modules) {
  nlohmann::json layers = source.take("peft_layers_to_transform");
  if (!layers.is_null() && !layers.is_array())
    layers = nlohmann::json::array({layers});
  if (layers.empty())
    return modules;
  const std::vector<std::string> pattern = takeWords(source, "peft_layers_pattern");
  std::vector<std::string> globs;
  for (const nlohmann::json &layer : layers) {
    if (!layer.is_number_integer() || layer < 0)
      throw InputError(strFormat("peft_layers_to_transform must list layers' numbers, not {}",
                                 printJson(layer).substr(0, 200)));
    for (const std::string &module : modules)
      globs.push_back(strFormat("{}.{}.*{}", pattern.empty() ? "layers" : pattern.front(),
                                layer.get<int64_t>(),
                                module == "all-linear"                  ? "_proj*"
                                : module.find('.') == std::string::npos ? "." + module
                                                                        : module));
  }
  return globs;
}

/// Some recipes list several families' names, and PEFT passes over those that a model lacks.
static void dropForeignModules(Translation &out, std::vector<std::string> &modules) {
  std::set<std::string> foreign{"fc1", "fc2", "Wqkv"};
  const std::optional<Config> model = findBaseModel(out);
  if (model && !model->has(keys::model::useParallelResidual))
    foreign.insert({"query_key_value", "dense", "dense_h_to_4h", "dense_4h_to_h"});
  if (model && !model->has(keys::model::linearNumKeyHeads))
    foreign.insert("out_proj");
  const auto isForeign = [&](const std::string &name) { return foreign.contains(name); };
  if (!std::ranges::all_of(modules, isForeign))
    for (const std::string &name : std::vector(modules))
      if (isForeign(name) && std::erase(modules, name))
        out.warn(strFormat("lora_target_modules has {}, which the model does not have", name));
}

static void translateTargets(Source &source) {
  Translation &out = source.out;
  if (!out.given("lora.targets").is_null())
    return source.needless("lora_target_modules lora_target_linear peft_layers_*",
                           "--set gives 'lora.targets'");
  std::vector<std::string> modules = takeWords(source, "lora_target_modules");
  const bool everyLinear = source.flag("lora_target_linear");
  if (everyLinear) {
    std::erase_if(modules, [](const std::string &name) { return name.ends_with("_proj"); });
    modules.emplace_back("all-linear");
  }
  if (modules.empty())
    out.demand("lora.targets", "neither lora_target_modules nor lora_target_linear is set");
  else if (source.take("lora_target_modules").is_string() && !everyLinear &&
           modules.front() != "all-linear")
    out.demand("lora.targets", "lora_target_modules is a regular expression, and gptc takes a list "
                               "of names or globs");
  for (const char *whole : {"embed_tokens", "lm_head", "wte", "gate"})
    if (std::ranges::count(modules, whole))
      out.refuse(strFormat("lora_target_modules has {}, but gptc gives no adapter to an embedding, "
                           "a head or a router; remove it, or move it to lora_modules_to_save",
                           whole));
  dropForeignModules(out, modules);
  out.set("lora.targets", inChosenLayers(source, modules));
}

static void checkSavedModules(Source &source) {
  const std::vector<std::string> saved = takeWords(source, "lora_modules_to_save");
  if (source.flag("peft_ensure_weight_tying") ||
      !(std::ranges::count(saved, "embed_tokens") || std::ranges::count(saved, "lm_head")))
    return;
  constexpr const char *difference = "gptc trains them as one matrix, where PEFT would untie them";
  if (const std::optional<Config> model = findBaseModel(source.out); !model)
    source.out.warn(strFormat(
        "lora_modules_to_save: if the model ties its head to its embedding, {}", difference));
  else if ((*model)[keys::model::tieWordEmbeddings])
    source.out.refuse(strFormat("lora_modules_to_save: the model ties its head to its embedding, "
                                "and {}; to accept that, add peft_ensure_weight_tying: true",
                                difference));
}

static void translateAdapter(Source &source) {
  Translation &out = source.out;
  translateSaved(source, "lora_model_dir", "lora.from");
  if (!out.current("lora.from").is_null())
    return source.needless("lora_r lora_alpha lora_dropout lora_target_modules lora_target_linear "
                           "lora_modules_to_save peft_use_rslora peft_layers_*",
                           "the saved adapter has its own");
  for (const auto &[name, key] : {std::pair{"lora_r", "lora.rank"}, {"lora_alpha", "lora.alpha"}})
    if (!source.has(name))
      out.demand(key, strFormat("{} is missing, and has no default", name));
  out.set("lora", {{"rank", source.count("lora_r", 1)},
                   {"alpha", source.number("lora_alpha", 1)},
                   {"dropout", source.number("lora_dropout", 0)},
                   {"use_rslora", source.flag("peft_use_rslora")},
                   {"modules_to_save", takeWords(source, "lora_modules_to_save")}});
  checkSavedModules(source);
  translateTargets(source);
}

void translateModel(Source &source, const nlohmann::json &overrides) {
  translateBase(source, overrides);
  const std::string adapter =
      source.text("adapter").empty() ? "" : source.choice("adapter", {"lora", "qlora"});
  translateQuantization(source, adapter);
  if (adapter.empty())
    source.needless("lora_* peft_* peft.* loraplus_*", "the recipe has no adapter");
  else
    translateAdapter(source);
}

} // namespace gptc::axolotl
