// Checksums, tensors in pieces, and the index of a checkpoint.
#include "support/base/Crc32c.h"
#include "support/base/Json.h"
#include "support/weights/CheckpointStore.h"
#include "test/unit/support/Testing.h"

#include <nlohmann/json.hpp>
#include <numeric>

namespace gptc {
namespace {

TEST(Crc32c, MatchesTheCheckValueAndJoinsAcrossParts) {
  EXPECT_EQ(crc32c("123456789"), 0xE3069283);
  std::string bytes(1001, 0);
  std::iota(bytes.begin(), bytes.end(), 0);
  for (const size_t part : {1, 7, 63}) {
    uint32_t joined = 0;
    for (size_t first = 0; first < bytes.size(); first += part)
      joined = crc32c(bytes.substr(first, part), joined);
    EXPECT_EQ(joined, crc32c(bytes));
  }
}

class Pieces : public FolderTest {
protected:
  /// Parts of a 3 x 4 matrix that counts up from 0, each in a file of its own.
  TensorFiles cut(const std::vector<Rectangle> &parts) {
    std::vector<std::filesystem::path> files;
    for (const Rectangle &part : parts) {
      const SafetensorsWriter::Tensor tensor{pieceName("m", part), {part.rows, part.columns}};
      SafetensorsWriter writer(files.emplace_back(folder / tensor.name), {&tensor, 1}, {});
      for (int64_t row = part.row; row < part.row + part.rows; ++row) {
        std::vector<float> values(part.columns);
        std::iota(values.begin(), values.end(), static_cast<float>(4 * row + part.column));
        writer.append(values);
      }
      writer.commit();
      EXPECT_EQ(Checkpoint::File::of(files.back()),
                (Checkpoint::File{writer.size(), writer.checksum()}));
    }
    return TensorFiles::pieces(folder, files, {{"m", {3, 4}}});
  }
};

TEST_F(Pieces, GiveAnyRectangle) {
  std::vector<float> values(4);
  cut({{0, 1, 0, 4}, {1, 2, 0, 2}, {1, 2, 2, 2}}).read("m", {0, 2, 1, 2}, values);
  EXPECT_EQ(values, (std::vector<float>{1, 2, 5, 6}));
}

TEST_F(Pieces, MustTileTheTensor) {
  EXPECT_REFUSED(cut({{0, 2, 0, 4}}), "do not make it whole");
  // The areas add up, but row 1 is there twice.
  EXPECT_REFUSED(cut({{0, 2, 0, 4}, {1, 1, 0, 4}}), "do not make it whole");
  EXPECT_REFUSED(cut({{1, 3, 0, 4}}), "not a piece of any tensor");
}

class Index : public FolderTest {
protected:
  /// Writes step 5 with a change to its index, and a checksum that agrees with that.
  void writeSealed(const nlohmann::json &change) {
    nlohmann::json json = nlohmann::json::parse(Checkpoint().index());
    json.merge_patch(change);
    json.erase("crc32c");
    json["crc32c"] = crc32c(printJson(json));
    write("checkpoints/step-00000005/checkpoint.json", printJson(json));
  }
  void open() const {
    const CheckpointStore store(folder);
    store.newestIntact(store.steps(CheckpointStore::Kind::Step), false, [](const Checkpoint &) {});
  }
};

TEST_F(Index, OfALaterVersionIsNotTakenForDamage) {
  write("checkpoints/step-00000001/checkpoint.json", Checkpoint().index());
  writeSealed({{"version", 3}});
  EXPECT_REFUSED(open(), "has format version 3");
}

TEST_F(Index, CannotNameAFileOutsideItsFolder) {
  for (const char *name : {"../run.json", "/etc/hostname", "a/../../b"}) {
    writeSealed({{"files", {{name, {{"bytes", 0}, {"crc32c", 0}}}}}});
    EXPECT_REFUSED(open(), "is not a file of this folder");
  }
}

} // namespace
} // namespace gptc
