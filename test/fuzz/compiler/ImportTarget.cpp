// Other trainers' settings: nanoGPT's recipes, Megatron's flags, DeepSpeed's JSON, torchtitan's
// TOML and Axolotl's YAML.
#include "lib/Import/Importers.h"
#include "support/base/Error.h"
#include "support/config/Config.h"
#include "test/fuzz/Fuzz.h"

#include <iterator>
#include <sstream>

namespace gptc {

namespace fs = std::filesystem;

namespace {

void translate(const std::vector<std::string> &assignments,
               const std::function<void(Translation &)> &import) {
  Translation out(assignments, 4);
  import(out);
  std::ostringstream report;
  const Config config = Config::parseToPlan(out.finish(report), "the result");
  require(config[keys::train::globalBatch] > 0, "what is printed is a configuration");
}

/// Keeps an input from naming other files of this machine to be read.
void refusePaths(std::string_view bytes) {
  if (bytes.find_first_of("/~") != std::string_view::npos &&
      (bytes.find("dataset") != std::string_view::npos ||
       bytes.find("path") != std::string_view::npos || bytes.find("--") != std::string_view::npos))
    throw InputError("a path");
}

std::vector<std::string> recipeSeeds(const fs::path &) {
  return {"import time\n# A comment.\nwandb_run_name = f'run-{time.time()}'\nwidth: int = 32\n"
          "n_embd = max(2 * width, \\\n 16); n_head = 2\n\"\"\"Words.\"\"\"\nlearning_rate = 1e-3\n"
          "min_lr = learning_rate / 10\nmax_iters = int(2 ** 7 // 3)\nmax_iters += -(-1_0 % 3)\n"
          "dtype = 'float' + \"16\"\nbias = True\nprint(n_embd)\n"};
}

void readRecipe(std::string_view bytes, const fs::path &folder) {
  refusePaths(bytes);
  translate({},
            [&](Translation &out) { importNanoGpt(writeInput(folder / "in.py", bytes), {}, out); });
}

std::vector<std::string> flagSeeds(const fs::path &) {
  const std::string common =
      "--num-layers 2 --hidden-size=64 --num-attention-heads 4 --seq-length 16 "
      "--max-position-embeddings 16 --vocab-size 99 --lr 1e-3 ";
  return {common + "--micro-batch-size 2 --global-batch-size 16 --train-samples 1000 --fp16 "
                   "--lr-decay-style WSD --lr-wsd-decay-samples 100 --lr-warmup-fraction 0.1 "
                   "--data-path 30 a 70 b --split 9,1 --tensor-model-parallel-size 2",
          common + "--micro-batch-size 1 --train-iters 9 --swiglu --normalization RMSNorm --bf16 "
                   "--position-embedding-type rope --disable-bias-linear --num-experts 4 "
                   "--hidden-dropout 0 "
                   "--moe-aux-loss-coeff 0.01 --group-query-attention --num-query-groups 2"};
}

void readFlags(std::string_view bytes, const fs::path &) {
  refusePaths(bytes);
  std::istringstream text{std::string(bytes.substr(0, bytes.find('\0')))};
  const std::vector<std::string> words(std::istream_iterator<std::string>(text), {});
  translate({}, [&](Translation &out) { importMegatron(words, out); });
}

std::vector<std::string> deepSpeedSeeds(const fs::path &) {
  return {
      R"({"train_batch_size": 16, "train_micro_batch_size_per_gpu": 2, "gradient_clipping": "auto",
"optimizer": {"type": "AdamW", "params": {"lr": 1e-3, "betas": [0.9, 0.99], "weight_decay": "auto"}},
"scheduler": {"type": "WarmupCosineLR", "params": {"warmup_num_steps": 5, "total_num_steps": 50}},
"fp16": {"enabled": true, "initial_scale_power": 12}, "_comment": "a", "steps_per_print": 3,
"zero_optimization": {"stage": 3, "offload_optimizer": {"device": "cpu"}, "overlap_comm": true}})"};
}

void readDeepSpeed(std::string_view bytes, const fs::path &folder) {
  translate(
      {"model.model_type=gpt2", "train.seq_len=8", "optimizer.clip=1", "optimizer.weight_decay=0"},
      [&](Translation &out) { importDeepSpeed(writeInput(folder / "in.json", bytes), out); });
}

std::vector<std::string> tomlSeeds(const fs::path &) {
  return {R"([model]
name = "llama3" # A comment.
flavor = 'debugmodel'
converters = []
[optimizer]
lr = 8e-4
[lr_scheduler]
warmup_steps = 2
decay_ratio = 0.8
[training]
local_batch_size = 8
steps = 1_0
[parallelism]
tensor_parallel_degree = 2
data_parallel_shard_degree = -1
[validation]
enable = true
steps = 3
dataloader = {num_workers = 2}
)"};
}

void readToml(std::string_view bytes, const fs::path &folder) {
  refusePaths(bytes);
  translate({}, [&](Translation &out) {
    importTorchTitan(writeInput(folder / "in.toml", bytes), {}, out);
  });
}

std::vector<std::string> yamlSeeds(const fs::path &) {
  return {R"(# A comment.
_shared: &shared {lora_r: 8, lora_alpha: 1_6}
<<: *shared
adapter: qlora
load_in_4bit: yes
lora_target_modules: [q_proj, "v_proj"]
peft_layers_to_transform:
  - 0
learning_rate: 2e-4
max_steps: 20
warmup_ratio: .1
_note: >
  Two
  lines.
fsdp_config:
  offload_params: false
special_tokens:
  pad_token: '<|pad|>'
)"};
}

void readYaml(std::string_view bytes, const fs::path &folder) {
  // Many settings name a file, or a model on the hub.
  if (bytes.find_first_of("/~") != std::string_view::npos)
    throw InputError("a path");
  translate({"model.model_type=llama"},
            [&](Translation &out) { importAxolotl(writeInput(folder / "in.yml", bytes), out); });
}

const bool importRegistered =
    registerFuzzTarget({"recipe", recipeSeeds, readRecipe, false}) &&
    registerFuzzTarget({"megatronFlags", flagSeeds, readFlags, false}) &&
    registerFuzzTarget({"deepspeed", deepSpeedSeeds, readDeepSpeed, true}) &&
    registerFuzzTarget({"axolotl", yamlSeeds, readYaml, false}) &&
    registerFuzzTarget({"torchtitan", tomlSeeds, readToml, false});

} // namespace
} // namespace gptc
