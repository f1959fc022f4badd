// An input is one byte for the size of the .bin file, and then the .idx file.
#include "support/base/Error.h"
#include "support/data/MegatronIndex.h"
#include "support/data/TokenFile.h"
#include "test/fuzz/Fuzz.h"
#include "test/unit/support/data/Recorded.h"

namespace gptc {

namespace fs = std::filesystem;

static std::vector<std::string> megatronSeeds(const fs::path &) {
  std::vector<std::string> inputs;
  for (const recorded::Indexed &dataset : recorded::datasets)
    inputs.push_back(static_cast<char>(dataset.tokens.size()) + std::string(dataset.index));
  return inputs;
}

static void readMegatron(std::string_view input, const fs::path &folder) {
  if (input.empty())
    throw InputError("no input");
  const int64_t binBytes = static_cast<uint8_t>(input[0]);
  const std::string_view bytes = input.substr(1);
  writeInput(folder / "input.idx", bytes);
  const fs::path binFile = writeInput(folder / "input.bin", std::string(binBytes, '\0'));
  const MegatronIndex index(binFile, 1 << 20);

  const int64_t count = index.sequences(), width = widthOf(index.layout().type);
  require(count == numberAt<int64_t>(bytes, 18), "the header counts the sequences");
  int64_t tokens = 0;
  for (int64_t i = 0; i < count; ++i) {
    const auto length = numberAt<int32_t>(bytes, 34 + 4 * i);
    require(length >= 0 && index.tokensBefore(i) == tokens &&
                numberAt<int64_t>(bytes, 34 + 4 * count + 8 * i) == tokens * width,
            "a sequence starts where the lengths and the offsets both say");
    tokens += length;
  }
  require(tokens * width == binBytes && index.tokensBefore(count) == tokens,
          "the sequences fill the .bin file");
  std::vector<int32_t> ids(tokens);
  TokenFile(binFile, {1, ""}, index.layout()).read(0, ids);
}

static const bool megatronRegistered =
    registerFuzzTarget({"megatron", megatronSeeds, readMegatron, true});

} // namespace gptc
