// The index as JSON, and the checks of the files against it.
#include "support/weights/Checkpoint.h"

#include "support/base/Crc32c.h"
#include "support/base/Format.h"
#include "support/system/JsonFile.h"

#include <nlohmann/json.hpp>

namespace gptc {

namespace fs = std::filesystem;
using Json = nlohmann::json;

namespace {

bool isShardOf(const std::string &name, const std::string &set) {
  return name.starts_with(set + "-") && name.ends_with(".safetensors");
}

int64_t readCount(const Json &json, const fs::path &index) {
  if (!json.is_number_unsigned() || json.get<uint64_t>() > uint64_t{1} << 62)
    throw InputError(strFormat("{}: expected a count, found {}", index, printJson(json)));
  return json.get<int64_t>();
}

void readContents(const Json &json, const fs::path &index, Checkpoint &checkpoint) {
  const auto count = [&](const char *name) {
    return readCount(json.at("position").at(name), index);
  };
  checkpoint.position = {count("steps"), count("updates"), count("samples"), count("tokens")};
  json.at("loss_scale").get_to(checkpoint.lossScale);
  if (json.contains("val_loss"))
    checkpoint.validationLoss = json.at("val_loss").get<double>();
  json.at("fingerprints").get_to(checkpoint.fingerprints);
  if (json.at("version") != Checkpoint::wholeVersion)
    checkpoint.base = Base::fromJson(json.at("base"), index);
  for (const auto &set : json.at("shapes").items()) {
    TensorShapes &shapes = checkpoint.shapes[set.key()];
    for (const auto &tensor : set.value().items()) {
      std::vector<int64_t> &shape = shapes[tensor.key()];
      for (const Json &size : tensor.value())
        shape.push_back(readCount(size, index));
    }
  }
  for (const auto &file : json.at("files").items()) {
    if (!staysInFolder(file.key()))
      throw InputError(strFormat("{}: '{}' is not a file of this folder", index, file.key()));
    checkpoint.files[file.key()] = {
        readCount(file.value().at("bytes"), index),
        static_cast<uint32_t>(readCount(file.value().at("crc32c"), index))};
  }
}

} // namespace

std::string Checkpoint::shardName(const std::string &set, int rank) {
  return strFormat("{}-{:0>5}.safetensors", set, rank);
}

Checkpoint::File Checkpoint::File::of(const fs::path &path) {
  constexpr size_t blockBytes = 16 << 20;
  const MappedFile mapped(path);
  File file{std::ssize(mapped.bytes())};
  for (size_t first = 0; first < mapped.bytes().size(); first += blockBytes) {
    const std::string_view block = mapped.bytes().substr(first, blockBytes);
    file.crc32c = gptc::crc32c(block, file.crc32c);
    mapped.evict(block);
  }
  return file;
}

Checkpoint Checkpoint::open(const fs::path &folder) {
  const fs::path index = folder / indexName;
  Json json = readJsonFile(index);
  Checkpoint checkpoint;
  checkpoint.folder = folder;
  try {
    // All format versions checksum the index the same way. Check that first, so that a corrupt
    // version number is not mistaken for a newer format.
    const Json checksum = json.at("crc32c");
    json.erase("crc32c");
    if (checksum != crc32c(printJson(json)))
      throw InputError(strFormat("{}: its contents do not match its checksum", index));
    if (json.at("version") != wholeVersion && json.at("version") != newestVersion)
      throw NewerCheckpoint(
          strFormat("{} has format version {}, and this gptc reads up to version {}; "
                    "use the gptc that wrote it, or a later one",
                    folder, printJson(json.at("version")), newestVersion));
    readContents(json, index, checkpoint);
  } catch (const Json::exception &error) {
    throw InputError(strFormat("{}: not a checkpoint's index: {}", index, error.what()));
  }
  return checkpoint;
}

std::string Checkpoint::index() const {
  Json json{{"version", base ? newestVersion : wholeVersion},
            {"position",
             {{"steps", position.steps},
              {"updates", position.updates},
              {"samples", position.samples},
              {"tokens", position.tokens}}},
            {"loss_scale", lossScale},
            {"fingerprints", fingerprints},
            {"shapes", shapes},
            {"files", Json::object()}};
  if (base)
    json["base"] = base->toJson();
  if (validationLoss)
    json["val_loss"] = *validationLoss;
  for (const auto &[name, file] : files)
    json["files"][name] = {{"bytes", file.bytes}, {"crc32c", file.crc32c}};
  json["crc32c"] = crc32c(printJson(json));
  return printJson(json, 1);
}

void Checkpoint::verify(Part upTo, int share, int shares) const {
  int number = 0;
  for (const auto &[name, expected] : files) {
    const Part part = isShardOf(name, weights)         ? Part::Weights
                      : name.ends_with(".safetensors") ? Part::Slots
                                                       : Part::Description;
    if (part > upTo || number++ % shares != share)
      continue;
    const File found = File::of(folder / name);
    if (found.bytes != expected.bytes)
      throw InputError(strFormat("{} has {}, and was saved with {}", folder / name,
                                 formatCount(found.bytes, "byte"), formatCount(expected.bytes)));
    if (found != expected)
      throw InputError(strFormat("{}: its contents do not match its checksum", folder / name));
  }
}

TensorFiles Checkpoint::tensors(const std::string &set) const {
  if (!shapes.contains(set))
    throw InputError(strFormat("{} holds no {}", folder, set));
  std::vector<fs::path> paths;
  for (const auto &[name, file] : files)
    if (isShardOf(name, set))
      paths.push_back(folder / name);
  return TensorFiles::pieces(folder, paths, shapes.at(set));
}

} // namespace gptc
