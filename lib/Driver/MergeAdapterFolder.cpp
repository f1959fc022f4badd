#include "MergeAdapterFolder.h"

#include "gptc/Frontend/Frontend.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/config/AdapterFolder.h"
#include "support/config/FamilyFiles.h"
#include "support/config/ModelFolder.h"
#include "support/contract/Adapters.h"
#include "support/tensors/MergeAdapter.h"

namespace gptc {

/// What `files` calls the tensor, which may lack its first component. Empty if it is not there.
static std::string spellingIn(const TensorFiles &files, const std::string &tensor) {
  for (const std::string &name : {tensor, tensor.substr(tensor.find('.') + 1)})
    if (files.shapes().contains(name))
      return name;
  return "";
}

TensorFiles mergeAdapterFolder(const SavedModel &model, const Config &config) {
  const AdapterFolder adapter(model.adapter);
  const TensorFiles base = model.tensors();
  TensorFiles own = adapter.tensors();
  const TensorShapes expected = externalShapes(config);
  adoptAdapterNames(own, familyKeys(config[keys::model::modelType]),
                    [&](const std::string &name) { return expected.contains(name); });
  std::map<std::string, std::string> fromBase;
  for (const auto &[name, shape] : expected) {
    if (own.shapes().contains(name))
      continue;
    // Tied embeddings that the adapter unties have one tensor in the base.
    fromBase[name] = name == ModelFolder::headName && !base.shapes().contains(name)
                         ? findEmbedding(base).value_or("")
                         : spellingIn(base, name);
    if (fromBase[name].empty())
      throw InputError(strFormat("{} lacks the tensor '{}'", base.origin(), name));
  }
  if (const std::optional<std::string> embedding = findEmbedding(base.select(fromBase));
      embedding && !expected.contains(ModelFolder::headName) &&
      own.shapes().contains(ModelFolder::headName)) {
    own.add(own.select({{*embedding, ModelFolder::headName}}));
    fromBase.erase(*embedding);
  }
  if (!expected.contains(ModelFolder::headName))
    own.hide(ModelFolder::headName);
  own.add(base.select(fromBase));

  const auto parts = std::make_shared<const TensorFiles>(own);
  for (const auto &[name, shape] : expected)
    if (parts->shapes().at(name) == shape &&
        parts->shapes().contains(moduleOfTensor(name) + adapterASuffix))
      mergeAdapter(own, parts, name, familyKeys(config[keys::model::modelType]).files.transposed,
                   adapter.scale());
  for (const auto &[name, shape] : own.shapes())
    if (!expected.contains(name) || expected.at(name) != shape)
      throw InputError(strFormat("{}: the model in {} has no place for '{}', of shape {}; name the "
                                 "adapter's own base with --base",
                                 model.adapter, model.folder, name, formatShape(shape)));
  return own;
}

} // namespace gptc
