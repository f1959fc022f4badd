#include "ExportAdapter.h"

#include "ExportWeights.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/config/AdapterFolder.h"
#include "support/config/Arguments.h"
#include "support/config/ExpertFiles.h"
#include "support/config/ModelFolder.h"
#include "support/contract/Adapters.h"
#include "support/contract/RunFiles.h"

#include <set>

namespace gptc {

static std::string parentOf(const std::string &name) { return name.substr(0, name.rfind('.')); }

static std::string inPeft(const std::string &tensor) {
  return strFormat("{}{}", AdapterFolder::prefix, tensor);
}

static Base baseOfAdapters(const SavedModel &model) {
  const std::optional<Base> base = model.base();
  if (!base || !base->hasAdapters())
    throw InputError(strFormat("--adapter needs a run with 'lora.rank', and {} has no adapters; "
                               "leave it out",
                               model.folder));
  if (base->path.empty())
    throw InputError("--adapter needs a base model, and this run started from random weights; "
                     "leave it out, to export the whole model");
  return *base;
}

AdapterExport::AdapterExport(const SavedModel &model, const Config &config)
    : model(model), config(config), base(baseOfAdapters(model)), weights(model.storedTensors()),
      settings{{"peft_type", "LORA"},
               {"task_type", "CAUSAL_LM"},
               {"r", config[keys::lora::rank]},
               {"lora_dropout", config[keys::lora::dropout]},
               {"bias", "none"},
               {"inference_mode", true}} {
  stateScale();
  chooseTargets();
  chooseWholeTensors();
  nameBase();
}

void AdapterExport::stateScale() {
  // For transformers 5, PEFT joins an expert's w1 and w3, and doubles the rank and alpha. That
  // keeps the scale only if it is their plain ratio.
  const bool restated = config[keys::lora::useRslora] && config.has(keys::model::numLocalExperts);
  const double alpha = restated ? config.loraScale() * static_cast<double>(config[keys::lora::rank])
                                : config[keys::lora::alpha];
  settings["use_rslora"] = config[keys::lora::useRslora] && !restated;
  // PEFT declares it an integer, and some readers take nothing else.
  settings["lora_alpha"] = alpha == std::floor(alpha) && alpha <= INT32_MAX
                               ? nlohmann::json(static_cast<int32_t>(alpha))
                               : nlohmann::json(alpha);
}

void AdapterExport::chooseTargets() {
  const auto lastWord = [](const std::string &name) { return name.substr(name.rfind('.') + 1); };
  // A short name would also give an adapter to a module that had none.
  std::set<std::string> ambiguous, targets;
  const bool hasOthers = !familyKeys(config[keys::model::modelType]).files.others.empty();
  for (const auto &[name, tensor] : base.frozen)
    if (!tensor.adapted && name.ends_with(".weight"))
      ambiguous.insert(lastWord(parentOf(name)));
  for (const auto &[name, shape] : weights.shapes())
    if (!base.frozen.contains(name))
      ambiguous.insert(lastWord(parentOf(name)));
  for (const auto &[name, tensor] : base.frozen) {
    if (!tensor.adapted)
      continue;
    const std::string module = moduleOfTensor(name);
    targets.insert(hasOthers || ambiguous.contains(lastWord(module)) ? module : lastWord(module));
    settings["fan_in_fan_out"] = tensor.transposed;
  }
  settings["target_modules"] = targets;
}

void AdapterExport::chooseWholeTensors() {
  std::set<std::string> saved;
  for (const auto &[name, shape] : weights.shapes()) {
    sources[inPeft(name)] = name;
    if (name.find(".experts.") != std::string::npos &&
        needsStackedExperts(config[keys::model::modelType]))
      throw InputError(strFormat("PEFT's folder cannot hold '{}', since transformers has no module "
                                 "for one of this family's experts; leave out --adapter, to export "
                                 "the whole model",
                                 name));
    if (isAdapterTensor(name))
      continue;
    const std::string module = parentOf(name);
    const bool frozen = base.frozen.contains(name);
    // PEFT's folder has whole modules that were trained, and an embedding or a head of a new size.
    if (frozen ? !isEmbeddingName(name) && name != ModelFolder::headName
               : base.frozen.contains(module + ".weight") || base.frozen.contains(module + ".bias"))
      throw InputError(strFormat("PEFT's folder cannot hold '{}', which {}; leave out --adapter, "
                                 "to export the whole model",
                                 name,
                                 frozen ? "is neither trained nor the base model's"
                                        : "was trained without the rest of its module"));
    if (!frozen)
      saved.insert(module);
    // PEFT has a module for each end of a tied embedding.
    if (isEmbeddingName(name) && config[keys::model::tieWordEmbeddings]) {
      sources[inPeft(ModelFolder::headName)] = name;
      if (!frozen) {
        saved.insert(parentOf(ModelFolder::headName));
        settings["ensure_weight_tying"] = true;
      }
    }
  }
  settings["modules_to_save"] = saved.empty() ? nlohmann::json() : nlohmann::json(saved);
}

void AdapterExport::nameBase() {
  nlohmann::json &name = settings["base_model_name_or_path"];
  if (const size_t at = base.hubName.find('@'); at != std::string::npos) {
    name = base.hubName.substr(0, at);
    settings["revision"] = base.hubName.substr(at + 1);
  } else if (!base.isCopy()) { // PEFT cannot load a run, which may also have trained on since.
    name = model.findBase().path.native();
  }
}

void AdapterExport::write(const std::filesystem::path &folder, ElementType type) const {
  writeFileAtomically(folder / AdapterFolder::configName, printJson(settings, 2) + '\n');
  exportFile(weights.select(sources), type, folder / AdapterFolder::weightsName);
}

std::vector<std::string> AdapterExport::notes() const {
  std::vector<std::string> notes;
  if (base.isCopy())
    notes.emplace_back("the base was a run, so the adapter does not name it; export the weights "
                       "that this run started from, and load the adapter onto those");
  if (config.has(keys::model::quantize))
    notes.push_back(strFormat("the base was trained on in NF4, {} double quantization; load it so "
                              "to get the run's results",
                              config[keys::model::doubleQuantize] ? "with" : "without"));
  if (printJson(settings).find(".block_sparse_moe.") != std::string::npos)
    notes.emplace_back("under transformers 5, PEFT misses a trained router, and the adapters of "
                       "only some layers' experts; use transformers 4.57, or leave out --adapter");
  const std::filesystem::path source = model.folder / runFiles::source / ModelFolder::configName;
  if (base.isCopy() || !isPresent(source))
    return notes;
  const std::string from = setTo(keys::model::from, printValue(absolute(source).native()));
  for (const Config::Difference &each : config.withAssignments({&from, 1}).differencesFromSource())
    if (each.key != keys::model::tieWordEmbeddings)
      notes.push_back(strFormat("the base has '{}' {} and the run {}, which an adapter does not "
                                "record; change the base likewise after loading it",
                                each.key, each.there, each.here));
  return notes;
}

} // namespace gptc
