// The readers above safetensors: an index of shards, a checkpoint's index, and its pieces.
#include "support/base/Crc32c.h"
#include "support/base/Json.h"
#include "support/weights/Checkpoint.h"
#include "test/fuzz/Fuzz.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace gptc {

namespace fs = std::filesystem;

namespace {

const TensorShapes shapes{{"a", {2, 3}}, {"b", {4}}};
const std::string shard = Checkpoint::shardName(Checkpoint::weights, 0);

/// Every element is 1.
void writeShard(const fs::path &folder) {
  const SafetensorsWriter::Tensor pieces[] = {
      {"a@0,0", {2, 1}}, {"a@0,1", {2, 2}}, {"b@0,0", {4, 1}}};
  SafetensorsWriter writer(folder / shard, pieces, {});
  writer.append(std::vector<float>(10, 1));
  writer.commit();
}

/// Returns the number of elements that were read as 1.
int64_t readAll(const TensorFiles &files) {
  int64_t ones = 0;
  for (const auto &[name, shape] : files.shapes()) {
    const Rectangle whole = Rectangle::whole(shape);
    std::vector<float> values(whole.size());
    files.read(name, whole, values);
    ones += std::ranges::count(values, 1.0F);
  }
  return ones;
}

std::vector<std::string> shardIndexSeeds(const fs::path &folder) {
  writeShard(folder);
  return {printJson({{"weight_map", {{"a@0,0", shard}, {"a@0,1", shard}, {"b@0,0", shard}}}})};
}

void readShardIndex(std::string_view bytes, const fs::path &folder) {
  const int64_t ones = readAll(TensorFiles::indexed(writeInput(folder / "index.json", bytes)));
  require(ones == 0 || ones == 10, "a shard is taken whole or not at all");
}

std::vector<std::string> indexSeeds(const fs::path &folder) {
  writeShard(folder);
  Checkpoint checkpoint;
  checkpoint.lossScale = {{"loss_scale", 1024}};
  checkpoint.validationLoss = 0.1;
  checkpoint.fingerprints = {{"data.train", "ab"}};
  checkpoint.shapes = {{Checkpoint::weights, shapes}};
  checkpoint.files = {{shard, Checkpoint::File::of(folder / shard)}};
  return {printJson(nlohmann::json::parse(checkpoint.index()))};
}

void readIndex(std::string_view bytes, const fs::path &folder) {
  // The checksum is made right, or no damage would get past it.
  nlohmann::json json = parseJson(bytes, "the input", JsonComments::Refused);
  if (json.is_object()) {
    json.erase("crc32c");
    json["crc32c"] = crc32c(printJson(json));
  }
  writeInput(folder / Checkpoint::indexName, printJson(json));
  const Checkpoint checkpoint = Checkpoint::open(folder);
  checkpoint.verify(Checkpoint::Part::Slots);
  const int64_t ones = readAll(checkpoint.tensors(Checkpoint::weights));
  require(ones == 0 || ones == 10, "every stored element is read once");
}

std::vector<std::string> pieceSeeds(const fs::path &folder) {
  writeShard(folder);
  return {readFile(folder / shard)};
}

void readPieces(std::string_view bytes, const fs::path &folder) {
  const fs::path file = writeInput(folder / "input", bytes);
  readAll(TensorFiles::pieces(folder, {&file, 1}, shapes));
}

const bool weightsRegistered =
    registerFuzzTarget({"shardIndex", shardIndexSeeds, readShardIndex, true}) &&
    registerFuzzTarget({"checkpointIndex", indexSeeds, readIndex, true}) &&
    registerFuzzTarget({"checkpointPieces", pieceSeeds, readPieces, true});

} // namespace
} // namespace gptc
