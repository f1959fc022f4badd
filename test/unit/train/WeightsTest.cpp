// Loading and saving weights by the manifest, and sampling from them.
#include "runtime/app/TokenChooser.h"
#include "test/unit/train/RunFixture.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace gptc {
namespace {

class Weights : public RunFixture {
protected:
  /// Starts a run of no steps from a file in which each tensor counts up from `first`.
  std::string load(const std::vector<SafetensorsWriter::Tensor> &tensors, float first = 0) {
    write("hf/config.json", R"({"model_type": "gpt2", "n_head": 6})");
    SafetensorsWriter writer(folder / "hf/model.safetensors", tensors, {});
    for (const SafetensorsWriter::Tensor &tensor : tensors) {
      std::vector<float> values(tensor.shape[0] * tensor.shape[1]);
      std::iota(values.begin(), values.end(), first);
      writer.append(values);
    }
    writer.commit();
    return train("run", {assign("model.from", "hf"), "data.tokenizer=char", "train.steps=0"});
  }
};

TEST_F(Weights, ComeBackUnderTheirFullNames) {
  EXPECT_CONTAINS(load({{"head", {2, 5}}, {"net.tail", {5, 3}}, {"mask.bias", {1, 1}}}),
                  "saved with model.num_attention_heads 6; this run uses 12");
  EXPECT_EQ(tensor("run/model.safetensors", "net.head"), tensor("hf/model.safetensors", "head"));
  EXPECT_EQ(tensor("run/model.safetensors", "net.tail"),
            tensor("hf/model.safetensors", "net.tail"));
}

TEST_F(Weights, AreTransposedOnTheWayIn) {
  write("hf/config.json", R"({"model_type": "gpt2"})");
  const std::vector<SafetensorsWriter::Tensor> tensors{{"head", {2, 5}}, {"tail", {5, 3}}};
  std::vector<float> values(25);
  values[10 + 1 * 3 + 2] = 1; // tail[1][2], so id 1 follows the table's row 2 + 2.
  SafetensorsWriter writer(folder / "hf/model.safetensors", tensors, {});
  writer.append(values);
  writer.commit();
  train("run", {assign("model.from", "hf"), "data.tokenizer=char", "train.steps=0"});
  EXPECT_EQ(command({"sample", folder / "run", "--prompt=é", "--tokens=1", "--temperature=0"}),
            "éb\n");
}

TEST_F(Weights, ThatDoNotFitAreNamed) {
  EXPECT_REFUSED(load({{"head", {2, 5}}}), "missing 'net.tail'");
  EXPECT_REFUSED(load({{"head", {2, 5}}, {"tail", {3, 5}}}),
                 "misshapen 'tail' (expected shape [5, 3], found [3, 5])");
  for (const char *extra : {"net.head", "a.b.bias", "mask.c_bias", "mask.bias.x"})
    EXPECT_REFUSED(load({{"head", {2, 5}}, {"tail", {5, 3}}, {extra, {1, 1}}}),
                   strFormat("unexpected '{}'", extra));
  EXPECT_REFUSED(load({{"head", {2, 5}}, {"tail", {5, 3}}}, INFINITY),
                 "tensor 'head' has a value that is not finite");
  EXPECT_FALSE(exists("run"));
}

TEST_F(Weights, OfARunStartTheNext) {
  train("first");
  train("second", {assign("model.from", "first")});
  EXPECT_EQ(metric("second", "val_loss").front(), metric("first", "val_loss").back());
}

using Sample = RunFixture;

TEST_F(Sample, SlidesPastTheSequenceLength) {
  train("run");
  EXPECT_EQ(command({"sample", folder / "run", "--prompt", "aaaaac", "--tokens", "7",
                     "--temperature", "0"}),
            "aaaaacdéabcdé\n");
}

TEST_F(Sample, NeverDrawsAnIdThatTheTokenizerLacks) {
  write("text.txt", std::string(50, 'a') + std::string(50, 'b'));
  train("run");
  const std::string text = command({"sample", folder / "run", "--prompt=a", "--temperature=100"});
  EXPECT_EQ(text.find_first_not_of("ab"), 1U + 256);
  EXPECT_NEAR(std::ranges::count(text, 'b'), 128, 32); // Four standard deviations.
}

TEST_F(Sample, SpeaksInIdsWithoutATokenizer) {
  train("run", {tokenFile("data.train", {3, 1, 3, 1, 3})});
  EXPECT_EQ(command({"sample", folder / "run", "--prompt=0 3", "--tokens=2", "--temperature=0"}),
            "0 3 1 3\n");
  EXPECT_REFUSED(command({"sample", folder / "run", "--prompt=5"}), "token ids below 5");
}

TEST_F(Sample, RefusesBadRequests) {
  train("run");
  EXPECT_REFUSED(command({"sample", folder / "run", "--prompt=az"}), "'z' (U+007A) at byte 1");
  EXPECT_REFUSED(command({"sample", folder / "run", "--prompt="}), "--prompt is empty");
  EXPECT_REFUSED(command({"sample", folder / "run/checkpoints", "--prompt=a"}),
                 "not a run's folder");
  compile(4, {"model.n_head=6"});
  EXPECT_REFUSED(command({"sample", folder / "run", "--prompt=a"}), "this executable has 6");
  std::filesystem::remove(folder / "run/model.safetensors");
  std::filesystem::remove_all(folder / "run/checkpoints");
  EXPECT_REFUSED(command({"sample", folder / "run", "--prompt=a"}), "has not finished");
}

int32_t choose(std::vector<float> logits, const Decoding &decoding, double draw,
               const std::vector<int32_t> &context = {}) {
  return chooseToken(logits, context, decoding, draw);
}

TEST(ChooseToken, FollowsTheTemperedDistribution) {
  const std::vector<float> logits{1000, 1000 + std::log(9.0F)}; // 1 : 9, or 1 : 3 at temperature 2
  EXPECT_EQ(choose(logits, {1, 1}, 0.09), 0);
  EXPECT_EQ(choose(logits, {1, 1}, 0.11), 1);
  EXPECT_EQ(choose(logits, {1, 2}, 0.24), 0);
  EXPECT_EQ(choose(logits, {1, 2}, 0.26), 1);
  EXPECT_EQ(choose(logits, {1, 0}, 0), 1);
}

TEST(ChooseToken, DrawsOnlyFromTheLikeliest) {
  const auto drawn = [](const Decoding &decoding) {
    std::vector<float> logits{1, 3, 2, 12, 2}; // Of 20 in all.
    for (float &logit : logits)
      logit = std::log(logit);
    std::set<int32_t> tokens;
    for (int draw = 0; draw < 100; ++draw)
      tokens.insert(choose(logits, decoding, draw / 100.0));
    return tokens;
  };
  EXPECT_EQ(drawn({1, 1, 3}), (std::set{1, 2, 3})); // A tie goes to the lower id.
  EXPECT_EQ(drawn({1, 1, 0, 0}), std::set{3});
  EXPECT_EQ(drawn({1, 1, 0, 0.7}), (std::set{1, 3}));
  EXPECT_EQ(drawn({1, 1, 3, 0.7}), std::set{3}); // 12 of the 17 that top-k leaves.
  EXPECT_EQ(drawn({1, 1, 0, 1, 0.1}), (std::set{1, 2, 3, 4}));
}

TEST(ChooseToken, PenalizesEachTokenOfTheContextOnce) {
  const Decoding halving{1, 0, 0, 1, 0, 2};
  EXPECT_EQ(choose({4, 3}, halving, 0, {0}), 1);
  EXPECT_EQ(choose({4, 1.5}, halving, 0, {0, 0}), 0);
  EXPECT_EQ(choose({-1, -1.5}, halving, 0, {0}), 1);
}

} // namespace
} // namespace gptc
