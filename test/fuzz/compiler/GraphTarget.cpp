// A forward graph that a user wrote.
#include "gptc/Frontend/Frontend.h"
#include "support/base/Format.h"
#include "support/config/Config.h"
#include "support/config/Settings.h"
#include "test/fuzz/Fuzz.h"

namespace gptc {

namespace fs = std::filesystem;

static Config configure(std::vector<std::string> keys) {
  keys.insert(keys.end(), {"train.seq_len=4", "train.global_batch=2"});
  return Config::fromAssignments(keys, "the test");
}

static std::vector<std::string> graphSeeds(const fs::path &) {
  std::vector<std::string> seeds;
  for (const char *family : {R"("model_type": "gpt2", "resid_pdrop": 0.5)",
                             R"("model_type": "qwen3", "num_local_experts": 3, "pad_token_id": 1,
                                "num_key_value_heads": 1, "head_dim": 4)"})
    seeds.push_back(printForwardGraph(
        configure({strFormat(R"(model={{"vocab_size": 7, "hidden_size": 8, "intermediate_size": )"
                             R"(6,"num_hidden_layers": 2, "num_attention_heads": 2, {}}})",
                             family)})));
  return seeds;
}

static void readGraph(std::string_view bytes, const fs::path &folder) {
  const fs::path file = writeInput(folder / "input.mlir", bytes);
  const Config config = configure({"model.graph=" + printValue(file.string())});
  require(measureGraph(config).vocabulary > 0, "a graph gives its vocabulary");
}

static const bool graphRegistered = registerFuzzTarget({"graph", graphSeeds, readGraph, false});

} // namespace gptc
