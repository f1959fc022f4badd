// PEFT's folders as configurations, merging, and the fingerprint of a base.
#include "support/base/Json.h"
#include "support/config/AdapterFolder.h"
#include "support/config/Config.h"
#include "support/tensors/MergeAdapter.h"
#include "test/unit/support/Testing.h"

#include <numeric>

namespace gptc {
namespace {

class Adapters : public FolderTest {
protected:
  using Tensors = std::vector<SafetensorsWriter::Tensor>;

  /// The values count up from `first`, through all the tensors.
  TensorFiles counting(const std::string &name, const Tensors &tensors, float first = 1,
                       ElementType type = ElementType::F32) const {
    SafetensorsWriter writer(folder / name, tensors, {}, type);
    for (const auto &tensor : tensors) {
      std::vector<float> values(Rectangle::whole(tensor.shape).size());
      std::iota(values.begin(), values.end(), first);
      first += static_cast<float>(values.size());
      writer.append(values);
    }
    writer.commit();
    return TensorFiles::single(folder / name);
  }

  Config load(const nlohmann::json &options,
              const std::string &tensor = "model.layers.1.mlp.up_proj.lora_A.weight") const {
    nlohmann::json stated{
        {"peft_type", "LORA"},
        {"target_modules", {"up_proj", "absent"}},
        {"base_model_name_or_path", write("config.json", R"({"model_type": "llama"})").native()}};
    stated.merge_patch(options);
    write(AdapterFolder::configName, printJson(stated));
    counting(AdapterFolder::weightsName, {{"base_model.model." + tensor, {2, 2}}});
    const auto file = write(
        "train.json", R"({"lora": {"from": "."}, "train": {"seq_len": 8, "global_batch": 1}})");
    return Config::load(file, {});
  }
};

TEST_F(Adapters, GiveTheirKeysWithPeftsDefaults) {
  const Config config = load(nlohmann::json::object());
  EXPECT_EQ(config[keys::lora::rank], 8);
  EXPECT_EQ(config.loraScale(), 1);
  EXPECT_EQ(config[keys::lora::targets], Strings{"up_proj"});
  EXPECT_EQ(config[keys::model::from], folder / "config.json");
  EXPECT_EQ(load({{"r", 4}, {"lora_alpha", 6}, {"use_rslora", true}}).loraScale(), 3);
}

TEST_F(Adapters, TakeTheirTargetsFromTheTensorsIfAListCannotGiveThem) {
  for (const char *options : {R"({"target_modules": ".*"})", R"({"layers_to_transform": 0})",
                              R"({"exclude_modules": ["0.mlp.up_proj"]})"})
    EXPECT_EQ(
        load(nlohmann::json::parse(options)) [keys::lora::targets],
        Strings { "model.layers.1.mlp.up_proj" });
}

TEST_F(Adapters, TrainTheWholeTensorsThatTheirFileHolds) {
  load({{"modules_to_save", {"norm", "lm_head", "score"}}});
  counting(AdapterFolder::weightsName, {{"base_model.model.up_proj.lora_A.weight", {2, 2}},
                                        {"base_model.model.input_layernorm.weight", {2}},
                                        {"base_model.model.lm_head.weight", {7, 2}}});
  const Config config = Config::load(folder / "train.json", {});
  EXPECT_EQ(config[keys::lora::modulesToSave], (Strings{"*norm", "lm_head"}));
  EXPECT_EQ(config[keys::model::vocabSize], 7);
}

TEST_F(Adapters, WithAnOptionThatGptcLacksAreRefusedByItsName) {
  const nlohmann::json options = nlohmann::json::parse(R"({
      "use_dora": true, "rank_pattern": {"a": 1}, "alpha_pattern": {"a": 1}, "bias": "all",
      "lora_bias": true, "target_parameters": ["a"], "trainable_token_indices": [0],
      "layer_replication": [[0, 1]], "init_lora_weights": "pissa_niter_4", "peft_type": "IA3",
      "task_type": "SEQ_CLS", "of_next_year": 1, "r": "8", "use_rslora": "true",
      "modules_to_save": "lm_head", "base_model_name_or_path": "gpt2"})");
  for (const auto &item : options.items())
    EXPECT_REFUSED(load({{item.key(), item.value()}}), "'" + item.key() + "'");
  const nlohmann::json none = nlohmann::json::object();
  EXPECT_NO_THROW(load({{"use_dora", false}, {"rank_pattern", none}, {"of_next_year", false}}));
  EXPECT_REFUSED(load(none, "lm_head.lora_A.weight"), "gives 'lm_head' an adapter");
  EXPECT_REFUSED(load(none, "model.embed_tokens.lora_embedding_A"), "'model.embed_tokens'");
}

TEST_F(Adapters, MergeIntoAnyRectangleOfEitherLayout) {
  // W is [[1, 2], [3, 4]], A is [[5, 6]] and B is [[7], [8]], so B A is [[35, 42], [40, 48]].
  const auto parts = std::make_shared<const TensorFiles>(counting(
      "parts", {{"m.weight", {2, 2}}, {"m.lora_A.weight", {1, 2}}, {"m.lora_B.weight", {2, 1}}}));
  for (const bool transposed : {false, true}) {
    TensorFiles merged = *parts;
    mergeAdapter(merged, parts, "m.weight", transposed, 0.5);
    EXPECT_EQ(merged.shapes().size(), 1);
    std::vector<float> column(2);
    merged.read("m.weight", {0, 2, 1, 1}, column);
    EXPECT_EQ(column, (std::vector<float>{transposed ? 22.0F : 23.0F, 28}));
  }
}

TEST_F(Adapters, KnowTheirBaseByItsValuesAndNotByItsFiles) {
  const std::string fingerprint = counting("a", {{"m", {2, 3}}}).wholeFingerprint();
  EXPECT_EQ(counting("b", {{"m", {2, 3}}}, 1, ElementType::BF16).wholeFingerprint(), fingerprint);
  EXPECT_NE(counting("c", {{"m", {2, 3}}}, 2).wholeFingerprint(), fingerprint);
  EXPECT_NE(counting("d", {{"m", {3, 2}}}).wholeFingerprint(), fingerprint);
}

} // namespace
} // namespace gptc
