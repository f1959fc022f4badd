// Reading and writing safetensors, damaged files included.
#include "support/tensors/Safetensors.h"

#include "support/base/Format.h"
#include "test/unit/support/Testing.h"

#include <cmath>
#include <random>

namespace gptc {
namespace {

class SafetensorsTest : public FolderTest {
protected:
  static std::string contents(const std::string &header, const std::string &data) {
    return bytesOf(std::vector<uint64_t>{header.size()}) + header + data;
  }
  void open(const std::string &bytes) { const SafetensorsReader reader(write("a", bytes)); }
  void open(const std::string &header, size_t dataBytes) {
    open(contents(header, std::string(dataBytes, '\0')));
  }
  static std::string entry(const char *type, const std::string &shape, const std::string &offsets) {
    return strFormat(R"({{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", type, shape, offsets);
  }
  template <typename T>
  std::vector<float> convert(const char *type, const std::vector<T> &values) {
    const std::string data = bytesOf(values);
    const std::string header =
        strFormat(R"({{"x":{}}})",
                  entry(type, strFormat("{}", values.size()), strFormat("0,{}", data.size())));
    std::vector<float> result(values.size());
    SafetensorsReader(write("a", contents(header, data))).read("x", result);
    return result;
  }
};

TEST_F(SafetensorsTest, WritesWhatItReads) {
  const std::vector<SafetensorsWriter::Tensor> tensors{{"z", {2, 1}}, {"empty", {0}}, {"a", {}}};
  SafetensorsWriter writer(folder / "out", tensors, {{"format", "pt"}});
  writer.append(std::vector<float>{1, 2, 3});
  EXPECT_FALSE(std::filesystem::exists(folder / "out"));
  writer.commit();

  const SafetensorsReader reader(folder / "out");
  std::vector<float> values(1);
  reader.read("a", values);
  EXPECT_EQ(values[0], 3);
  EXPECT_EQ(reader.tensors().at("z").shape, (std::vector<int64_t>{2, 1}));
  EXPECT_EQ(reader.metadata().at("format"), "pt");
  EXPECT_EQ((std::filesystem::file_size(folder / "out") - 3 * sizeof(float)) % 8, 0U);
}

TEST_F(SafetensorsTest, ConvertsEachFloatType) {
  EXPECT_EQ(convert<uint16_t>("F16", {0x3C00, 0xC100, 0x0001, 0x7BFF, 0xFC00}),
            (std::vector<float>{1, -2.5, 0x1p-24, 65504, -INFINITY}));
  EXPECT_TRUE(std::isnan(convert<uint16_t>("F16", {0x7E00})[0]));
  EXPECT_EQ(convert<uint16_t>("BF16", {0x3F80, 0xC020}), (std::vector<float>{1, -2.5}));
  EXPECT_EQ(convert<double>("F64", {0.1}), std::vector<float>{0.1F});
  EXPECT_REFUSED(convert<int32_t>("I32", {1}), "tensor 'x' is I32");
}

TEST_F(SafetensorsTest, RefusesHeadersThatDisagreeWithTheFile) {
  const auto one = [](const std::string &text) { return strFormat(R"({{"x":{}}})", text); };
  const std::string word = entry("F32", "1", "0,4");
  EXPECT_REFUSED(open(one(word), 3), "truncated");
  EXPECT_REFUSED(open(one(word), 5), "byte 4 of the data belongs to no tensor");
  EXPECT_REFUSED(open(one(word + R"(,"y":)" + word), 4), "two tensors");
  EXPECT_REFUSED(open(one(word + R"(,"x":)" + word), 4), "'x' is given twice");
  EXPECT_REFUSED(open(one(entry("F32", "2", "0,4")), 4), "needs 8 bytes");
  EXPECT_REFUSED(open(one(entry("F32", "-1", "0,4")), 4), "needs 'shape'");
  EXPECT_REFUSED(open(one(entry("F32", "4611686018427387904", "0,0")), 0), "impossible shape");
  EXPECT_REFUSED(open(one(entry("Q4", "1", "0,4")), 4), "unknown dtype 'Q4'");
  EXPECT_REFUSED(open(one("7"), 0), "unknown dtype");
  EXPECT_REFUSED(open(R"({"__metadata__":{"a":1}})", 0), "strings to strings");
  EXPECT_REFUSED(open(std::string(8, '\xFF') + "{}"), "the limit is 100000000");
  EXPECT_REFUSED(open("version https://git-lfs.github.com/spec/v1\n"), "Git LFS pointer");
}

TEST_F(SafetensorsTest, DamageIsReadOrRefusedAsBadInput) {
  const std::string whole = contents(
      strFormat(R"({{"a":{},"b":{}}})", entry("F32", "2,2", "0,16"), entry("F16", "3", "16,22")),
      std::string(22, '\1'));
  for (size_t size = 0; size < whole.size(); ++size)
    EXPECT_THROW(open(whole.substr(0, size)), InputError) << size;
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): failures must repeat.
  for (int trial = 0; trial < 1000; ++trial) {
    std::string damaged = whole;
    damaged[random() % whole.size()] = "0123456789-.e\"[]{},:"[random() % 21];
    EXPECT_NO_THROW(errorOf([&] { open(damaged); })) << damaged;
  }
}

} // namespace
} // namespace gptc
