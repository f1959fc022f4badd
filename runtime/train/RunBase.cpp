#include "runtime/train/RunBase.h"

#include "support/base/Format.h"
#include "support/contract/RunFiles.h"
#include "support/weights/FindBase.h"
#include "support/weights/SavedModel.h"

namespace gptc {

namespace fs = std::filesystem;

RunBase::RunBase(const Manifest &manifest, const Config &config, const StartingWeights &weights,
                 const fs::path &run) {
  if (!config.has(keys::lora::rank) && !config.has(keys::model::quantize))
    return;
  base = weights.describeBase(manifest, config);
  if (!weights.files)
    return;
  std::map<std::string, std::string> loaded = base->sources();
  for (auto &[name, source] : loaded)
    if (weights.replaced.contains(name))
      source = name;
  given = weights.files->select(loaded);
  base->fingerprint = given.wholeFingerprint();

  // A run that trains on removes its old weights, so it cannot be relied on to keep the base.
  if (const SavedModel model = SavedModel::toStartFrom(config[keys::model::from]);
      model.isFromRun() || model.base()) {
    base->setPath(run / runFiles::base, run);
    for (const auto &[name, source] : base->sources())
      base->frozen[name].source = name;
    return;
  }
  base->setPath(config[keys::model::from], run);
  if (config.has(keys::model::hubName) && config.has(keys::model::hubCommit)) {
    const std::string name = config[keys::model::hubName];
    base->hubName =
        strFormat("{}@{}", name.substr(0, name.find('@')), config[keys::model::hubCommit]);
  }
}

RunBase::RunBase(const Base &saved, const Config &before, const Config &config, const fs::path &run)
    : base(saved) {
  if (config.has(keys::lora::rank))
    base->loraScale = config.loraScale();
  if (saved.path.empty())
    return;
  const bool renamed = !saved.isCopy() && config.has(keys::model::from) &&
                       !before.is(keys::model::from, config[keys::model::from]);
  FoundBase found = findBase(saved, run, renamed ? config[keys::model::from] : "");
  given = std::move(found.given);
  base->setPath(found.path, run);
}

TensorFiles RunBase::weightsOf(const Checkpoint &checkpoint) const {
  const TensorFiles saved = checkpoint.tensors(Checkpoint::weights);
  return base ? base->complete(saved, given) : saved;
}

void RunBase::writeCopy() const {
  std::vector<SafetensorsWriter::Tensor> header;
  for (const auto &[name, shape] : given.shapes())
    header.push_back({name, shape});
  SafetensorsWriter writer(base->path, header, {});
  for (const SafetensorsWriter::Tensor &tensor : header)
    given.readBands(tensor.name, [&](std::span<const float> values) { writer.append(values); });
  writer.commit();
}

std::vector<FileTensor> savedTensors(const Manifest &manifest, const std::optional<Base> &base) {
  std::vector<FileTensor> tensors;
  for (const FileTensor &tensor : weightTensors(manifest))
    if (!base || !base->gives(tensor.external.name))
      tensors.push_back(tensor);
  return tensors;
}

} // namespace gptc
