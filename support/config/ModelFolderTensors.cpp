// Finds a model folder's weights, and gives them the names and forms that gptc's families use.
#include "support/config/ModelFolder.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/config/ExpertFiles.h"
#include "support/config/FamilyFiles.h"
#include "support/contract/RunFiles.h"
#include "support/tensors/Nf4Files.h"
#include "support/tensors/ScaledBlocks.h"

#include <algorithm>
#include <charconv>
#include <ranges>

namespace gptc {

namespace fs = std::filesystem;
using Json = nlohmann::json;

namespace {

/// The rows and columns of each block of FP8 weights, or nothing if the weights are not FP8.
std::optional<std::pair<int64_t, int64_t>> findFp8Block(const Json &config, const fs::path &file) {
  const Json saved = config.value("quantization_config", Json());
  if (!saved.is_object() || saved.value("quant_method", Json()) != "fp8")
    return std::nullopt;
  const Json block = saved.value("weight_block_size", Json());
  if (block.is_null())
    return std::pair(128, 128);
  const auto isSize = [](const Json &size) {
    return size.is_number_unsigned() && size > 0 && size <= INT32_MAX;
  };
  if (!block.is_array() || block.size() != 2 || !isSize(block[0]) || !isSize(block[1]))
    throw InputError(strFormat("{}: 'quantization_config.weight_block_size' is {}, expected two "
                               "positive whole numbers",
                               file, printJson(block)));
  return block.get<std::pair<int64_t, int64_t>>();
}

} // namespace

fs::path ModelFolder::weights() const {
  if (const Json named = config.value("transformers_weights", Json()); !named.is_null()) {
    if (!named.is_string() || !staysInFolder(named))
      throw InputError(
          strFormat("{}: 'transformers_weights' is {}, which is not a file of this folder", file,
                    printJson(named)));
    return folder / named.get<std::string>();
  }
  for (const char *name : {runFiles::weights, runFiles::weightsIndex})
    if (isPresent(folder / name))
      return folder / name;
  const bool pickled =
      isPresent(folder / "pytorch_model.bin") || isPresent(folder / "pytorch_model.bin.index.json");
  throw InputError(strFormat("the weights are missing: {} has no {}; {}", folder, runFiles::weights,
                             pickled ? "convert pytorch_model.bin to safetensors"
                                     : "for random weights, set 'model.from' to its config.json"));
}

TensorFiles ModelFolder::allTensors() const {
  const fs::path path = weights();
  TensorFiles files =
      path.extension() == ".json" ? TensorFiles::indexed(path) : TensorFiles::single(path);
  const FamilyKeys *own = familyIfKnown();
  findSavedNf4(files, own && own->files.transposed);
  readExpertFiles(files, own ? own->name : "");
  if (const auto block = findFp8Block(config, file))
    expandFp8(files, block->first, block->second);
  // With tied weights, a file may store only the head instead of the embedding.
  if (isTied() && files.shapes().contains(headName) && !findEmbedding(files))
    files.divide(headName, {(own ? own->files : FileLayout()).embedding},
                 files.shapes().at(headName));
  if (own)
    adoptOwnNames(files, *own);
  return files;
}

bool ModelFolder::isOtherTensor(const std::string &name) const {
  const FamilyKeys *own = familyIfKnown();
  if (!own)
    return false;
  if (own->files.predictionLayers) {
    const Json layers =
        config.value("num_hidden_layers",
                     Json(std::get<int64_t>(own->defaults.at(keys::model::numHiddenLayers))));
    const Json more = config.value("num_nextn_predict_layers", Json(1));
    constexpr std::string_view start = "model.layers.";
    if (int64_t layer = -1;
        name.starts_with(start) && layers.is_number() && more.is_number() &&
        std::from_chars(name.data() + start.size(), name.data() + name.size(), layer).ec ==
            std::errc())
      return layer >= layers &&
             static_cast<double>(layer) < layers.get<double>() + more.get<double>();
  }
  return std::ranges::any_of(own->files.others,
                             [&](const std::string &start) { return name.starts_with(start); });
}

TensorFiles ModelFolder::tensors() const {
  TensorFiles files = allTensors();
  for (const auto &[name, shape] : TensorShapes(files.shapes()))
    if (isOtherTensor(name))
      files.hide(name);
  return files;
}

TensorFiles ModelFolder::otherTensors() const {
  TensorFiles files = allTensors();
  for (const auto &[name, shape] : TensorShapes(files.shapes()))
    if (!isOtherTensor(name))
      files.hide(name);
  return files;
}

std::optional<TensorFiles> ModelFolder::tensorsIfAny() const {
  try {
    return folder.empty() ? std::nullopt : std::optional(tensors());
  } catch (const InputError &) {
    return std::nullopt;
  }
}

bool ModelFolder::hidesHead() const { return isTied() && hasOwnHead(tensors()); }

bool isEmbeddingName(std::string_view tensor) {
  return std::ranges::any_of(allFamilies(), [&](const FamilyKeys &family) {
    // Files may leave the family's prefix out.
    const std::string &name = family.files.embedding;
    return tensor == name || tensor == name.substr(name.rfind('.', name.rfind('.') - 1) + 1);
  });
}

std::optional<std::string> findEmbedding(const TensorFiles &files) {
  for (const std::string &name : files.shapes() | std::views::keys)
    if (isEmbeddingName(name))
      return name;
  return std::nullopt;
}

bool hasOwnHead(const TensorFiles &files) {
  const std::optional<std::string> embedding = findEmbedding(files);
  const auto head = files.shapes().find(ModelFolder::headName);
  if (!embedding || head == files.shapes().end())
    return false;
  if (head->second != files.shapes().at(*embedding))
    return true;
  const Rectangle whole = Rectangle::whole(head->second);
  std::vector<float> ofHead, ofEmbedding;
  for (int64_t row = 0; whole.size() > 0 && row < whole.rows && ofHead == ofEmbedding;
       row += whole.bandRows()) {
    const Rectangle band{row, std::min(whole.bandRows(), whole.rows - row), 0, whole.columns};
    ofHead.resize(band.size());
    ofEmbedding.resize(band.size());
    files.read(head->first, band, ofHead);
    files.read(*embedding, band, ofEmbedding);
  }
  return ofHead != ofEmbedding;
}

} // namespace gptc
