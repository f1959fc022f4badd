#include "support/config/AdapterFolder.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/config/ModelFolder.h"
#include "support/contract/Adapters.h"
#include "support/system/Hub.h"

#include <algorithm>
#include <set>

namespace gptc {

namespace fs = std::filesystem;
using Json = nlohmann::json;

namespace {

/// Whether gptc honours every value of the option, or no value changes an adapter that is loaded.
bool isAlwaysAccepted(const std::string &option) {
  static const std::set<std::string> accepted{
      // clang-format off
      "r", "lora_alpha", "lora_dropout", "use_rslora", "modules_to_save", "ensure_weight_tying",
      "base_model_name_or_path", "revision",
      // The tensors' names show what these chose.
      "target_modules", "exclude_modules", "layers_to_transform", "layers_pattern",
      "modules_to_tie",
      // PEFT itself overrules this one by the kind of layer.
      "fan_in_fan_out",
      "auto_mapping", "peft_version", "inference_mode", "runtime_config",
      // These matter only with another option.
      "megatron_core", "qalora_group_size", "eva_config"
      // clang-format on
  };
  return accepted.contains(option);
}

bool isSupported(const std::string &option, const Json &value) {
  if (option == "peft_type")
    return value == "LORA";
  if (isAlwaysAccepted(option) || value.is_null())
    return true;
  if (option == "task_type")
    return value == "CAUSAL_LM";
  if (option == "bias")
    return value == "none";
  if (option == "init_lora_weights") // The other methods change the base, or freeze B.
    return value.is_boolean() || value == "gaussian" || value == "eva" || value == "orthogonal" ||
           value == "nora";
  return value == false || value.empty();
}

bool endsWithModule(const std::string &module, const std::string &name) {
  return ("." + module).ends_with("." + name);
}

/// Whether a module that contains the tensor has a name with this ending.
bool isInModule(const std::string &tensor, const std::string &ending) {
  return ("." + tensor).find(ending + ".") != std::string::npos;
}

} // namespace

bool AdapterFolder::isOne(const fs::path &folder) { return isPresent(folder / configName); }

AdapterFolder::AdapterFolder(const fs::path &folder) : file(folder / configName) {
  if (!isOne(folder))
    throw InputError(strFormat(
        "'lora.from' is {}, which {}; name a PEFT adapter's folder or hub "
        "name. 'gptc export --adapter' makes one of a run",
        folder, isPresent(folder) ? strFormat("has no {}", configName) : "does not exist"));
  config = parsePythonObject(readConfiguration(file), file);
  checkOptions();
  modulesToSave = namesIn("modules_to_save");
  readTensors();
}

void AdapterFolder::refuse(const std::string &problem) const {
  throw InputError(strFormat("{}: {}", file, problem));
}

void AdapterFolder::checkOptions() const {
  if (!config.contains("peft_type"))
    refuse("'peft_type' is missing; gptc reads adapters whose type is \"LORA\"");
  const auto require = [&](const std::string &option, const Json &value) {
    if (!isSupported(option, value))
      refuse(strFormat("'{}' is {}, which gptc does not support; merge the adapter with PEFT's "
                       "merge_and_unload(), and set 'model.from' to the result",
                       option, printJson(value).substr(0, 200)));
  };
  require("peft_type", config["peft_type"]); // Another type's options would only distract.
  for (const auto &item : config.items())
    require(item.key(), item.value());
  for (const char *option : {"r", "lora_alpha"})
    if (config.contains(option) && !(config[option].is_number() && config[option] > 0))
      refuse(strFormat("'{}' must be a number above 0, not {}", option, printJson(config[option])));
  for (const char *option : {"use_rslora", "ensure_weight_tying"})
    if (const Json value = config.value(option, Json()); !value.is_null() && !value.is_boolean())
      refuse(strFormat("'{}' must be true or false, not {}", option, printJson(value)));
}

std::vector<std::string> AdapterFolder::namesIn(const char *option) const {
  const Json list = config.value(option, Json());
  if (list.is_null())
    return {};
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), std::mem_fn(&Json::is_string)))
    refuse(strFormat("'{}' must be a list of names, not {}", option, printJson(list)));
  return list;
}

void AdapterFolder::readTensors() {
  const fs::path folder = file.parent_path(), path = folder / weightsName;
  if (!isPresent(path))
    throw InputError(strFormat(
        "the adapter's weights are missing: {} has no {}{}", folder, weightsName,
        isPresent(folder / "adapter_model.bin") ? "; convert adapter_model.bin to safetensors"
                                                : ""));
  files = TensorFiles::single(path);
  std::map<std::string, std::string> sources;
  std::set<std::string> modules;
  for (const auto &[stored, shape] : files.shapes()) {
    if (!stored.starts_with(prefix))
      throw InputError(strFormat("{}: tensor '{}' does not start with '{}', as PEFT's do; save "
                                 "the adapter with save_pretrained()",
                                 path, stored, prefix));
    const std::string name = stored.substr(prefix.size());
    sources[name] = stored;
    if (name.find(".lora_embedding_") != std::string::npos || name.starts_with("lm_head.lora_"))
      refuse(strFormat("'target_modules' gives '{}' an adapter, and in gptc an embedding or a head "
                       "takes none; merge the adapter with PEFT's merge_and_unload(), and set "
                       "'model.from' to the result",
                       name.substr(0, name.rfind(".lora_"))));
    if (isAdapterTensor(name))
      modules.insert(name.substr(0, name.rfind(".lora_")));
    else
      wholeTensors.push_back(name);
  }
  if (modules.empty())
    throw InputError(strFormat("{} holds no tensor of LoRA; save the adapter again", path));
  adaptedModules.assign(modules.begin(), modules.end());
  files = files.select(sources);
}

std::vector<std::string> AdapterFolder::targets() const {
  const auto isSet = [&](const char *option) { return !config.value(option, Json()).empty(); };
  if (!config.value("target_modules", Json()).is_array() || isSet("layers_to_transform") ||
      isSet("exclude_modules"))
    return adaptedModules;
  // PEFT passes over a name that the model lacks.
  std::vector<std::string> names = namesIn("target_modules");
  std::erase_if(names, [&](const std::string &name) {
    return std::ranges::none_of(
        adaptedModules, [&](const std::string &module) { return endsWithModule(module, name); });
  });
  if (names.empty())
    refuse(strFormat("'target_modules' names none of the modules in {}, such as '{}'", weightsName,
                     adaptedModules.front()));
  return names;
}

bool AdapterFolder::saves(const std::string &tensor) const {
  // A file may hold "input_layernorm" for the name "norm", though PEFT 0.22 takes only whole words.
  const char *boundary = files.shapes().contains(tensor) ? "" : ".";
  return std::ranges::any_of(
      modulesToSave, [&](const std::string &name) { return isInModule(tensor, boundary + name); });
}

bool AdapterFolder::untiesHead() const {
  return config.value("ensure_weight_tying", Json()) != true &&
         (saves(ModelFolder::headName) || saves(findEmbedding(files).value_or("")));
}

Layer AdapterFolder::keys() const {
  std::set<std::string> saved;
  for (const std::string &name : modulesToSave)
    for (const std::string &tensor : wholeTensors)
      if (isInModule(tensor, name))
        saved.insert(isInModule(tensor, "." + name) ? name : "*" + name);
  Json keys{{keys::lora::rank, config.value("r", Json(8))},
            {keys::lora::alpha, config.value("lora_alpha", Json(8))},
            {keys::lora::dropout, config.value("lora_dropout", Json(0))},
            {keys::lora::useRslora, config.value("use_rslora", Json()) == true},
            {keys::lora::targets, targets()},
            {keys::lora::modulesToSave, saved}};
  if (untiesHead())
    keys[std::string(keys::model::tieWordEmbeddings)] = false;
  if (const auto rows = files.shapes().find(findEmbedding(files).value_or(ModelFolder::headName));
      rows != files.shapes().end() && rows->second.size() == 2)
    keys[std::string(keys::model::vocabSize)] = rows->second.front();
  return {parseSettings(printJson(keys), file), {file, {}}};
}

double AdapterFolder::scale() const {
  return loraScale(config.value("lora_alpha", 8.0), config.value("r", 8.0),
                   config.value("use_rslora", Json()) == true);
}

std::string AdapterFolder::base(std::string_view option) const {
  const Json name = config.value("base_model_name_or_path", Json());
  const Json revision = config.value("revision", Json());
  if (name.is_string() && isHubName(name))
    return name.get<std::string>() +
           (revision.is_string() ? "@" + revision.get<std::string>() : "");
  if (!name.is_string() || !isPresent(name.get<std::string>()))
    refuse(strFormat("'base_model_name_or_path' is {}, which is neither a folder nor a hub name "
                     "such as org/name; name the base model with {}",
                     printJson(name), option));
  return name;
}

} // namespace gptc
