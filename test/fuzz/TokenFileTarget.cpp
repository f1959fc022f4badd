// A .bin file alone, which is llm.c's, nanoGPT's or refused.
#include "support/data/DataFiles.h"
#include "support/data/TokenFile.h"
#include "test/fuzz/Fuzz.h"
#include "test/unit/support/data/Headers.h"

namespace gptc {

namespace fs = std::filesystem;

static constexpr int32_t vocabulary = 60'000;

static std::string someIds(int32_t count, size_t width) {
  std::string bytes(count * width, '\0');
  for (int32_t i = 0; i < count; ++i)
    bytes = withNumber(bytes, i * width, static_cast<uint16_t>(i * 7919 % vocabulary));
  return bytes;
}

static std::vector<std::string> llmcSeeds(const fs::path &) {
  return {llmcHeader(20240520, 1, 9) + someIds(9, 2), llmcHeader(20240801, 7, 9) + someIds(9, 4),
          withNumber(llmcHeader(20240520, 1, 0), 16, int64_t{9}) + someIds(9, 2)};
}

static std::vector<std::string> bareSeeds(const fs::path &) {
  return {someIds(5, 2), someIds(300, 2)};
}

static void readTokenFile(std::string_view bytes, const fs::path &folder) {
  const DataFiles files = DataFiles::find(writeInput(folder / "input.bin", bytes));
  const TokenFile file(files.paths[0], {vocabulary, ""});
  const int32_t magic = bytes.size() < 4 ? 0 : numberAt<int32_t>(bytes, 0);
  const bool hasHeader = magic == 20240520 || magic == 20240801;
  const size_t start = hasHeader ? 1024 : 0, width = magic == 20240801 ? 4 : 2;
  require(files.format == (hasHeader ? DataFormat::Llmc : DataFormat::NanoGpt),
          "the magic number decides the format");
  require(start + file.size() * width == bytes.size(), "every byte is the header's or a token's");
  require(!hasHeader || file.size() == numberAt<int32_t>(bytes, 8) ||
              file.size() == numberAt<int64_t>(bytes, 16),
          "the header counts the tokens");

  std::vector<int32_t> ids(file.size());
  file.read(0, ids);
  for (size_t i = 0; i < ids.size(); ++i) {
    uint32_t stored = 0;
    std::memcpy(&stored, bytes.data() + start + i * width, width);
    require(stored < vocabulary && ids[i] == static_cast<int32_t>(stored),
            "an id is the stored one, and within the vocabulary");
  }
}

// A header cut within its magic number leaves a valid file of bare ids, so neither target refuses
// every truncation. That the tokens fill the file covers all the other cuts.
static const bool tokenFileRegistered =
    registerFuzzTarget({"llmc", llmcSeeds, readTokenFile, false}) &&
    registerFuzzTarget({"nanogpt", bareSeeds, readTokenFile, false});

} // namespace gptc
