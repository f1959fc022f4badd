#include "runtime/train/StartingWeights.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/config/AdapterFolder.h"
#include "support/config/FamilyFiles.h"
#include "support/config/ModelFolder.h"
#include "support/contract/Adapters.h"
#include "support/weights/RunFolder.h"
#include "support/weights/SavedModel.h"

#include <algorithm>
#include <set>

namespace gptc {

static LoadOptions loadOptionsOf(const Config &config) {
  LoadOptions loadOptions;
  if (config.has(keys::model::newParameters))
    loadOptions.newParameters = config[keys::model::newParameters];
  if (config.has(keys::lora::rank))
    for (const char *suffix : {adapterASuffix, adapterBSuffix})
      loadOptions.newParameters.push_back(strFormat("*{}", suffix));
  // For a built-in model family, the overridden keys show whether the user has enlarged the
  // vocabulary, or tied the embeddings of an untied model.
  const bool graph = config.has(keys::model::graph);
  const std::vector<Config::Difference> overridden = config.differencesFromSource();
  if (graph || std::ranges::count(overridden, keys::model::vocabSize, &Config::Difference::key))
    loadOptions.grownVocabulary = config[keys::model::vocabSize];
  const std::filesystem::path from = config[keys::model::from];
  loadOptions.keepsHead =
      graph ||
      (std::ranges::count(overridden, keys::model::tieWordEmbeddings, &Config::Difference::key) &&
       !isPresent(from / runFiles::config) && ModelFolder(from).hidesHead());
  return loadOptions;
}

StartingWeights StartingWeights::of(const Manifest &manifest, const Config &config) {
  StartingWeights weights{initialWeights(config)};
  if (weights.files)
    weights.options = loadOptionsOf(config);
  if (config.has(keys::lora::from))
    weights.addAdapter(manifest, familyKeys(config[keys::model::modelType]),
                       config[keys::lora::from]);
  return weights;
}

/// The adapter's tensors for a program whose head is its embedding, called `embedding`.
static TensorFiles withTiedHead(const AdapterFolder &adapter, TensorFiles tensors,
                                const std::string &embedding) {
  const bool both = tensors.shapes().contains(ModelFolder::headName) && findEmbedding(tensors);
  if (both ? hasOwnHead(tensors) : adapter.untiesHead())
    throw InputError(strFormat("{}: the adapter's head is not its embedding, and this model has "
                               "one matrix for both; set 'model.tie_word_embeddings' to false",
                               tensors.origin()));
  if (!both && tensors.shapes().contains(ModelFolder::headName))
    tensors.add(tensors.select({{embedding, ModelFolder::headName}}));
  tensors.hide(ModelFolder::headName);
  return tensors;
}

void StartingWeights::addAdapter(const Manifest &manifest, const FamilyKeys &family,
                                 const std::filesystem::path &folder) {
  const AdapterFolder adapter(folder);
  const std::vector<FileTensor> all = weightTensors(manifest);
  const auto embedding = std::ranges::find_if(
      all, [](const FileTensor &tensor) { return isEmbeddingName(tensor.external.name); });
  const bool tied = embedding != all.end() && std::ranges::none_of(all, [](const FileTensor &each) {
                      return each.external.name == ModelFolder::headName;
                    });
  TensorFiles tensors = adapter.tensors();
  adoptAdapterNames(tensors, family, [&](const std::string &name) {
    return std::ranges::any_of(all, [&](const auto &each) { return each.external.name == name; });
  });
  if (tied)
    tensors = withTiedHead(adapter, std::move(tensors), embedding->external.name);

  if (const std::optional<std::string> shared = findEmbedding(*files);
      !tied && shared && adapter.untiesHead() && !files->shapes().contains(ModelFolder::headName)) {
    files->add(files->select({{ModelFolder::headName, *shared}}));
    replaced[ModelFolder::headName] = *shared;
  }

  // PEFT also saves the embedding and the head if the vocabulary was resized.
  std::vector<FileTensor> wanted;
  for (const FileTensor &tensor : all)
    if (const std::string &name = tensor.external.name;
        isAdapterTensor(name) || adapter.saves(name) ||
        (tensors.shapes().contains(name) &&
         (isEmbeddingName(name) || name == ModelFolder::headName)))
      wanted.push_back(tensor);
  LoadOptions exactly;
  exactly.grownVocabulary = options.grownVocabulary;
  exactly.advice = "use the adapter with its own base model, and leave 'lora.rank' and "
                   "'lora.targets' to it";
  const std::map<std::string, std::string> names = matchTensors(manifest, wanted, tensors, exactly);
  for (const auto &[name, stored] : names) {
    tensors.readBands(
        stored, [&](std::span<const float> values) { requireFinite(values, tensors, stored); });
    files->hide(withoutPrefix(name, manifest));
    replaced[name].clear();
  }
  files->add(tensors.select(names));
}

std::string StartingWeights::findFrozenGrown(const Manifest &manifest) const {
  for (const FileTensor &tensor : weightTensors(manifest))
    for (const std::string &name :
         {tensor.external.name, withoutPrefix(tensor.external.name, manifest)})
      if (files && tensor.state.frozen && files->shapes().contains(name) &&
          files->shapes().at(name) != tensor.shape())
        return tensor.external.name;
  return "";
}

Base StartingWeights::describeBase(const Manifest &manifest, const Config &config) const {
  const std::vector<FileTensor> all = weightTensors(manifest);
  const std::map<std::string, std::string> names =
      files ? matchTensors(manifest, all, *files, options) : std::map<std::string, std::string>();
  std::set<std::string> adapters;
  Base base;
  if (config.has(keys::lora::rank)) {
    base.loraScale = config.loraScale();
    for (const FileTensor &tensor : trainedTensors(manifest))
      adapters.insert(tensor.external.name);
  }
  for (const FileTensor &tensor : all) {
    if (!tensor.state.frozen)
      continue;
    const std::string &name = tensor.external.name;
    std::string source;
    if (names.contains(name) && files->shapes().at(names.at(name)) == tensor.shape())
      source = replaced.contains(name) ? replaced.at(name) : names.at(name);
    if (source.empty() && tensor.state.quantization != Quantization::None)
      throw InputError(strFormat("'{}' is quantized, so only the base model can give it; train it, "
                                 "or add it to 'model.quantize_skip'",
                                 name));
    base.frozen[name] = {source, tensor.external.transposed,
                         adapters.contains(moduleOfTensor(name) + adapterASuffix),
                         tensor.state.quantization};
  }
  return base;
}

} // namespace gptc
