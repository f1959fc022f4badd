// Stacked, MXFP4 and FP8 tensors. test/e2e compares whole models with transformers'.
#include "support/base/Json.h"
#include "support/config/ModelFolder.h"
#include "support/tensors/StackedExperts.h"
#include "test/unit/support/Testing.h"

#include <gmock/gmock.h>
#include <numeric>

namespace gptc {
namespace {

using testing::ElementsAre;

class ExpertFilesTest : public FolderTest {
protected:
  template <typename T>
  void add(const std::string &name, const char *type, const std::vector<int64_t> &shape,
           const std::vector<T> &values) {
    const size_t start = data.size();
    data += bytesOf(values);
    header[name] = {{"dtype", type}, {"shape", shape}, {"data_offsets", {start, data.size()}}};
  }

  /// The elements are 0, 1, 2 and so on.
  void addCounting(const std::string &name, const std::vector<int64_t> &shape) {
    std::vector<float> values(Rectangle::whole(shape).size());
    std::iota(values.begin(), values.end(), 0);
    add(name, "F32", shape, values);
  }

  TensorFiles open(const std::string &config) const {
    const std::string text = printJson(header);
    write("model.safetensors", bytesOf(std::vector<uint64_t>{text.size()}) + text + data);
    write("config.json", config);
    return ModelFolder(folder).tensors();
  }

  static std::vector<float> partOf(const TensorFiles &files, const std::string &name,
                                   const Rectangle &part) {
    std::vector<float> values(part.size());
    files.read(name, part, values);
    return values;
  }

  static constexpr const char *interleaved = R"({"model_type": "gpt_oss"})";
  static std::string inFp8(const char *block) {
    return R"({"model_type": "qwen3_moe",
               "quantization_config": {"quant_method": "fp8", "weight_block_size": )" +
           std::string(block) + "}}";
  }

private:
  nlohmann::json header;
  std::string data;
};

TEST_F(ExpertFilesTest, InterleavedStacksComeApartAndBack) {
  addCounting("0.mlp.experts.gate_up_proj", {2, 4, 6});
  addCounting("0.mlp.experts.gate_up_proj_bias", {2, 6});
  addCounting("0.mlp.experts.down_proj", {2, 3, 4});
  TensorFiles files = open(interleaved);
  EXPECT_EQ(files.shapes().size(), 10);
  EXPECT_THAT(files.shapes().at("0.mlp.experts.1.up_proj.weight"), ElementsAre(3, 4));
  // Output o of input i is at 24 + 6 i + 2 o + 1.
  EXPECT_THAT(partOf(files, "0.mlp.experts.1.up_proj.weight", {1, 2, 2, 2}),
              ElementsAre(39, 45, 41, 47));
  EXPECT_THAT(partOf(files, "0.mlp.experts.1.gate_proj.bias", {0, 3, 0, 1}), ElementsAre(6, 8, 10));
  EXPECT_THAT(partOf(files, "0.mlp.experts.0.down_proj.weight", {3, 1, 0, 3}),
              ElementsAre(3, 7, 11));

  stackExperts(files, {.transposed = true, .interleaved = true});
  const TensorFiles saved = TensorFiles::single(folder / "model.safetensors");
  EXPECT_EQ(files.shapes(), saved.shapes());
  EXPECT_EQ(files.wholeFingerprint(), saved.wholeFingerprint());
}

TEST_F(ExpertFilesTest, AnExpertMayNotBeHeldTwice) {
  addCounting("mlp.experts.down_proj", {2, 3, 4});
  addCounting("mlp.experts.1.down_proj.weight", {4, 3});
  EXPECT_REFUSED(open(interleaved), "holds 'mlp.experts.1.down_proj.weight' twice");
}

TEST_F(ExpertFilesTest, Mxfp4IsReadFromTheMiddleOfAByte) {
  // Two experts of two outputs, each of two blocks. The last output ends and begins its blocks so.
  std::vector<uint8_t> codes(128);
  codes[111] = 0x71;
  codes[112] = 0x3A;
  add("mlp.experts.gate_up_proj_blocks", "U8", {2, 2, 2, 16}, codes);
  EXPECT_REFUSED(open(interleaved), "_scales', of type U8 and shape [2, 2]");
  add<uint8_t>("mlp.experts.gate_up_proj_scales", "U8", {2, 2, 2}, {0, 0, 0, 0, 0, 0, 126, 130});
  const TensorFiles files = open(interleaved);
  EXPECT_EQ(files.shapes().size(), 4);
  EXPECT_THAT(partOf(files, "mlp.experts.1.up_proj.weight", {0, 1, 31, 3}),
              ElementsAre(6 * 0.5, -1 * 8, 1.5 * 8));
}

TEST_F(ExpertFilesTest, Fp8EndsInSmallerBlocks) {
  constexpr uint8_t two = 0x40;
  add("w", "F8_E4M3", {3, 5}, std::vector(15, two));
  EXPECT_REFUSED(open(inFp8("[2, 3]")), "so it needs 'w_scale_inv', of shape [2, 2]");
  add<float>("w_scale_inv", "F32", {2, 2}, {1, 2, 3, 4});
  EXPECT_THAT(partOf(open(inFp8("[2, 3]")), "w", {1, 2, 2, 3}), ElementsAre(2, 4, 4, 6, 8, 8));
  EXPECT_REFUSED(open(inFp8("[2, 2]")), "of shape [2, 3]");
  EXPECT_REFUSED(open(inFp8("[2, 0]")), "expected two positive whole numbers");
}

TEST_F(ExpertFilesTest, StackedFp8GivesEachPartItsScales) {
  constexpr uint8_t one = 0x38;
  add("mlp.experts.gate_up_proj", "F8_E4M3", {2, 4, 4}, std::vector(32, one));
  addCounting("mlp.experts.gate_up_proj_scale_inv", {2, 2, 2});
  const TensorFiles files = open(inFp8("[2, 2]"));
  EXPECT_EQ(files.shapes().size(), 4);
  EXPECT_THAT(partOf(files, "mlp.experts.1.up_proj.weight", {1, 1, 0, 4}), ElementsAre(6, 6, 7, 7));
}

} // namespace
} // namespace gptc
