#include "support/tensors/Safetensors.h"
#include "test/fuzz/Fuzz.h"

#include <numeric>

namespace gptc {

namespace fs = std::filesystem;

static std::vector<std::string> safetensorsSeeds(const fs::path &folder) {
  const SafetensorsWriter::Tensor tensors[] = {{"a", {2, 3}}, {"empty", {0}}, {"scalar", {}}};
  SafetensorsWriter writer(folder / "seed", tensors, {{"format", "pt"}});
  writer.append(std::vector<float>(7, 1));
  writer.commit();
  return {readFile(folder / "seed")};
}

static void readSafetensors(std::string_view bytes, const fs::path &folder) {
  const SafetensorsReader reader(writeInput(folder / "input", bytes));
  for (const auto &[name, tensor] : reader.tensors()) {
    const uint64_t elements = std::accumulate(tensor.shape.begin(), tensor.shape.end(), uint64_t{1},
                                              std::multiplies<uint64_t>());
    require(elements <= bytes.size(), "a tensor is no larger than its file");
    std::vector<float> values(elements);
    reader.read(name, values);
  }
}

static const bool safetensorsRegistered =
    registerFuzzTarget({"safetensors", safetensorsSeeds, readSafetensors, true});

} // namespace gptc
