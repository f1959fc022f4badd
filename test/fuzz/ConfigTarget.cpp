// A configuration, and the config.json that one names.
#include "support/base/Error.h"
#include "support/config/Config.h"
#include "support/config/ModelExport.h"
#include "test/fuzz/Fuzz.h"

namespace gptc {

namespace fs = std::filesystem;

static void requireRoundTrip(const Config &config) {
  const std::string json = config.toJson();
  try {
    const Config again = Config::fromJson(json);
    require(again.toJson() == json && again.differences(config).empty(),
            "a saved configuration loads unchanged");
  } catch (const InputError &error) {
    require(false, error.what());
  }
}

static std::vector<std::string> configurations(const fs::path & /*folder*/) {
  return {R"({"model": {"model_type": "gpt2", "n_embd": 48, "n_head": 4, "bias": false}, // small
"data": {"train": [{"path": "a", "weight": 3}, {"path": "é b", "weight": 1}], "split": "98,2"},
"train": {"seq_len": 1e2, "global_batch": 12, "micro_batch": 3, "epochs": 1.5},
"optimizer": {"lr": 1e-3, "betas": [0.9, 0.99]}, "memory": {"budget": "24GiB"}})",
          R"({"model": {"model_type": "mistral", "sliding_window": null, "eos_token_id": [1, 2]},
"data.train": "../a.txt", "train": {"seq_len": 8192, "global_batch": 8, "steps": 10}})"};
}

static void readConfiguration(std::string_view bytes, const fs::path &folder) {
  // Without the assignment, the input could name any file of this machine to be read.
  const std::string noSource[] = {"model.from=null"};
  requireRoundTrip(Config::load(writeInput(folder / "input.json", bytes), noSource));
}

static std::vector<std::string> models(const fs::path & /*folder*/) {
  return {R"({"model_type": "gpt2", "n_embd": 48, "n_head": 4, "n_inner": null, "pad_token_id": 7,
"task_specific_params": {"text-generation": {"do_sample": true}}})",
          R"({"model_type": "llama", "eos_token_id": [11, 12], "pad_token_id": 3, "head_dim": 64,
"rope_theta": 5e5, "rope_scaling": {"type": "llama3", "factor": 8.0, "low_freq_factor": 1.0,
"high_freq_factor": 4.0, "original_max_position_embeddings": 512}})",
          R"({"model_type": "qwen3", "num_hidden_layers": 2, "num_key_value_heads": null,
"use_sliding_window": true, "sliding_window": 16, "max_window_layers": 1, "dtype": "bfloat16",
"layer_types": ["full_attention", "sliding_attention"], "rope_parameters": {"rope_theta": 1000}})"};
}

static void readModel(std::string_view bytes, const fs::path &folder) {
  const fs::path file = writeInput(
      folder / "train.json",
      R"({"model": {"from": "config.json"}, "train": {"seq_len": 16, "global_batch": 1}})");
  const auto loadFrom = [&](std::string_view model) {
    writeInput(folder / "config.json", model);
    return Config::load(file, {});
  };
  const Config config = loadFrom(bytes);
  requireRoundTrip(config);
  for (const Config::Difference &each : config.differences(loadFrom(R"({"model_type": "gpt2"})")))
    require(each.key.starts_with("model.") && each.key != "model.from",
            "a config.json sets only the model's keys");
  const std::string exported = huggingFaceConfig(config, {});
  try {
    require(huggingFaceConfig(loadFrom(exported), {}) == exported, "an export loads unchanged");
  } catch (const InputError &error) {
    require(false, error.what());
  }
}

static const bool configRegistered =
    registerFuzzTarget({"configuration", configurations, readConfiguration, true}) &&
    registerFuzzTarget({"model", models, readModel, true});

} // namespace gptc
