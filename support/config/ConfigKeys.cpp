// Every configuration key, for the parser, the JSON Schema and the manual's tables.
#include "support/config/ConfigKeys.h"

#include "support/contract/Devices.h"
#include "support/contract/ExpertShapes.h"

#include <algorithm>
#include <limits>

namespace gptc {

using namespace std::string_literals;

static KeyType integer(double least, double most, std::vector<std::string> words = {}) {
  return {KeyType::Integer, least, most, false, std::move(words)};
}

static KeyType oneOf(std::vector<std::string> words) {
  return {KeyType::Word, 0, 0, false, std::move(words)};
}

static KeyType gpuName() {
  std::vector<std::string> names;
  for (const GpuInfo &gpu : knownGpus())
    names.emplace_back(gpu.name);
  names.emplace_back(customGpu);
  return oneOf(std::move(names));
}

static std::vector<Key> makeKeys() {
  using enum Phase;
  // The bounds on sizes are far above any real model's, and keep token ids exact in a float.
  constexpr double mostRows = 1 << 24, mostSteps = std::numeric_limits<int32_t>::max();
  const KeyType rows = integer(1, mostRows), width = integer(1, 1 << 20);
  const KeyType few = integer(1, 4096), token = integer(0, mostRows - 1);
  const KeyType steps = integer(0, mostSteps), ranks = integer(1, 1 << 16);
  // Numbers reach the kernels as floats.
  const KeyType nonNegative{KeyType::Number, 0, std::numeric_limits<float>::max()};
  const KeyType positive{KeyType::Number, 1e-37, std::numeric_limits<float>::max()};
  const KeyType probability{KeyType::Number, 0, 1, true};
  const KeyType flag{KeyType::Flag}, path{KeyType::Path}, sources{KeyType::Sources};
  // Some published models have -1 for a special token.
  const KeyType special = integer(-1, mostRows - 1), specials{KeyType::Ids, -1, mostRows - 1};
  const KeyType layerTypes{KeyType::Words, 0, 0, false, {"full_attention", "sliding_attention"}};
  const KeyType atLeastOne{KeyType::Number, 1, std::numeric_limits<float>::max()};
  const KeyType size{KeyType::Size, 1, 0x1p62}, rate{KeyType::Number, 1e-6, 1e9};
  const KeyType offloads{KeyType::Choices, 0, 0, false, {"optimizer", "parameters", "activations"}};
  const KeyType flagOrAuto{KeyType::Flag, 0, 0, false, {"auto"}};
  const KeyType moment{KeyType::Steps, 0, mostSteps};
  const SettingValue none;

  // clang-format off
  return {
    {"model.from", Run, path, none, "a Hugging Face folder, a run's folder or a config.json"},
    {"model.new_parameters", Run, {KeyType::Texts}, none,
     "globs of the parameters that 'model.from' lacks, which start as without it"},
    {"model.model_type", Compile,
     oneOf({"gpt2", "llama", "mistral", "mixtral", "olmo2", "qwen2", "qwen3", "graph"}), none,
     "the model's family"},
    {"model.graph", Run, path, none, "a forward graph in the gpt dialect, instead of a family"},
    {"model.graph_source", Compile, {KeyType::Text}, none, "the text of 'model.graph'"},
    {"model.vocab_size", Compile, rows, none, "the number of token ids"},
    {"model.hidden_size", Compile, width, none, "the model's width"},
    {"model.intermediate_size", Compile, width, none, "the MLP's width"},
    {"model.num_hidden_layers", Compile, few, none, "the number of blocks"},
    {"model.num_attention_heads", Compile, few, none, "the number of query heads"},
    {"model.max_position_embeddings", Compile, rows, none, "the longest sequence"},
    {"model.tie_word_embeddings", Compile, flag, none, "whether the head is the embedding"},
    {"model.initializer_range", Compile, nonNegative, none, "the deviation of random weights"},
    {"model.initializer", Compile, oneOf({"transformers", "megatron", "torchtitan"}), none,
     "whose rule gives each matrix its deviation"},
    {"model.bias", Compile, flag, none, "whether linear layers and norms have biases"},
    {"model.activation_function", Compile, oneOf({"gelu", "gelu_new", "gelu_pytorch_tanh"}), none,
     "the MLP's activation"},
    {"model.layer_norm_epsilon", Compile, positive, none, "added to LayerNorm's variance"},
    {"model.embd_pdrop", Compile, probability, none, "dropout on the embeddings"},
    {"model.attn_pdrop", Compile, probability, none, "dropout on attention probabilities"},
    {"model.resid_pdrop", Compile, probability, none, "dropout before each residual add"},
    {"model.scale_attn_weights", Compile, flag, none, "whether attention scores are scaled"},
    {"model.num_key_value_heads", Compile, few, none, "the number of key and value heads"},
    {"model.head_dim", Compile, width, none, "the size of a head"},
    {"model.rms_norm_eps", Compile, positive, none, "added to RMSNorm's mean square"},
    {"model.rope_theta", Compile, positive, none, "the base of the rotary frequencies"},
    {"model.rope_scaling.rope_type", Compile, oneOf({"default", "llama3"}), none,
     "how the rotary frequencies are scaled"},
    {"model.rope_scaling.factor", Compile, atLeastOne, none, "what divides the low frequencies"},
    {"model.rope_scaling.low_freq_factor", Compile, positive, none,
     "the turns in the original context below which a frequency is low"},
    {"model.rope_scaling.high_freq_factor", Compile, positive, none,
     "the turns in the original context above which a frequency stays"},
    {"model.rope_scaling.original_max_position_embeddings", Compile, rows, none,
     "the context before scaling"},
    {"model.attention_bias", Compile, flag, none, "whether attention's projections have biases"},
    {"model.mlp_bias", Compile, flag, none, "whether the MLP's projections have biases"},
    {"model.attention_dropout", Compile, probability, none, "dropout on attention probabilities"},
    {"model.num_local_experts", Compile, integer(1, mostExperts), none,
     "the MLPs in each layer, among which tokens choose"},
    {"model.num_experts_per_tok", Compile, integer(1, 64), none, "the experts that a token takes"},
    {"model.router_softmax", Compile, oneOf({"after", "before"}), none,
     "whether the router's softmax comes after its choice, or before"},
    {"model.output_router_logits", Compile, flag, none,
     "whether the load-balancing loss is trained on"},
    {"model.router_aux_loss_coef", Compile, nonNegative, none, "the load-balancing loss's weight"},
    {"model.router_aux_loss_convention", Compile, oneOf({"mixtral", "megatron"}), none,
     "whose load-balancing loss it is"},
    {"model.router_aux_loss_scope", Compile, oneOf({"micro_batch", "sequence"}), none,
     "the tokens over which the load is balanced"},
    {"model.router_z_loss_coef", Compile, nonNegative, none, "the weight of the router's z-loss"},
    {"model.pad_token_id", Compile, special, none, "the id whose lookups give no gradient"},
    {"model.bos_token_id", Export, special, none, "the id that starts a document"},
    {"model.eos_token_id", Export, specials, none, "the ids that end a document"},
    {"model.sliding_window", Compile, integer(1, mostSteps), none, "the tokens that a query sees"},
    {"model.use_sliding_window", Compile, flag, none, "whether the sliding window is on"},
    {"model.max_window_layers", Compile, steps, none, "the leading layers that do not slide"},
    {"model.layer_types", Compile, layerTypes, none, "which layers slide"},

    {"data.train", Run, sources, none, "the text or tokens to train on",
     "a text, JSON Lines, a token file, a Megatron prefix or a glob; a list of those; or a "
     "list of objects with a `path` and a `weight`", "required to train"},
    {"data.validation", Run, sources, none, "the text or tokens to evaluate during the run", "",
     "the last 10% of a text; none for token files"},
    {"data.test", Run, sources, none, "the text or tokens to evaluate at its end"},
    {"data.split", Run, {KeyType::Split, 0, 1e18}, none, "how 'data.train' is divided",
     "weights for training, validation and test: `[949, 50, 1]`, or those in a string"},
    {"data.tokenizer", Run, {KeyType::Path, 0, 0, false, {"char", "byte"}}, none,
     "how text becomes tokens", "a word, or the path of tokenizer files",
     "`model.from`'s, else `char` for text"},
    {"data.field", Run, {KeyType::Text}, "text"s, "the field of JSON Lines that holds the text"},
    {"data.append_eos", Run, flag, none, "whether a token ends each document", "",
     "true for JSON Lines, false for plain text"},
    {"data.order", Run, oneOf({"shuffled", "sequential"}), "shuffled"s, "the order of samples"},
    {"data.ignore_token", Run, token, none, "the id of targets that are not counted"},

    {"train.seq_len", Compile, rows, none, "the tokens in a sequence", "", "required"},
    {"train.global_batch", Compile, rows, none, "the sequences in an optimizer step",
     "over all devices", "required"},
    {"train.micro_batch", Compile, integer(1, mostRows, {"auto"}), "auto"s,
     "the sequences computed at a time", "a divisor of the global batch"},
    {"train.freeze", Compile, {KeyType::Texts}, none, "globs of the parameters that are not trained",
     "see [Freezing](models.md#freezing)"},
    {"train.precision", Compile, oneOf({"fp32", "bf16", "fp16"}), none, "the activations' type",
     "see [Precision](precision.md). The CPU computes in fp32, and says so",
     "`bf16` under CUDA, `fp16` below sm_80"},
    {"train.tf32", Compile, flag, false, "whether fp32 products may use tensor cores",
     "they then round their inputs to TF32"},
    {"train.deterministic", Compile, flag, true, "whether every sum has a fixed order",
     "false allows a faster [attention](attention.md#determinism) on a GPU, and runs then differ "
     "in their last bits"},
    {"train.loss_scale.initial", Run, positive, 65536.0, "the first loss scale in fp16"},
    {"train.loss_scale.window", Run, rows, int64_t{1000}, "the clean steps that double the scale"},
    {"train.loss_scale.hysteresis", Run, rows, int64_t{2}, "the overflows that start halving it"},
    {"train.loss_scale.min", Run, positive, 1.0, "the smallest loss scale"},
    {"train.steps", Run, steps, none, "the number of optimizer steps",
     "0 evaluates and saves the initial weights", "this, `epochs` or `tokens` is required to train"},
    {"train.epochs", Run, {KeyType::Number, 0, 1e9}, none, "the passes over the data",
     "rounded up to whole steps"},
    {"train.tokens", Run, integer(0, 0x1p62), none, "the tokens to train on",
     "rounded up to whole steps"},
    {"train.max_minutes", Run, {KeyType::Number, 1e-6, 1e9}, none, "when to save and stop",
     "the exit status is then 75"},
    {"train.seed", Run, integer(0, 0x1p63), int64_t{1337}, "the seed of every random choice"},

    {"optimizer.lr", Run, nonNegative, none, "the peak learning rate", "",
     "6e-4; required when weights are loaded"},
    {"optimizer.schedule", Run,
     oneOf({"cosine", "linear", "constant", "sqrt", "exponential", "inverse_sqrt"}), "cosine"s,
     "how the rate decays"},
    {"optimizer.min_lr", Run, nonNegative, none, "the rate after the decay", "", "`lr` ÷ 10"},
    {"optimizer.warmup_steps", Run, moment, int64_t{0}, "the steps before the peak rate"},
    {"optimizer.warmup_shape", Run, oneOf({"nanogpt", "torchtitan", "linear", "log"}), "nanogpt"s,
     "how the rate rises"},
    {"optimizer.warmup_from", Run, nonNegative, 0.0, "the rate from which it rises"},
    {"optimizer.delay_steps", Run, steps, int64_t{0}, "the steps at that rate, before the rest"},
    {"optimizer.decay_start", Run, moment, none, "the step at which the decay begins", "",
     "`warmup_steps`"},
    {"optimizer.decay_steps", Run, moment, none, "the step at which the decay ends",
     "it counts the warm-up", "the run's length"},
    {"optimizer.decay_toward", Run, nonNegative, none, "the rate that the decay aims at",
     "`min_lr` cuts the curve off", "`min_lr`"},
    {"optimizer.betas", Run, {KeyType::NumberPair, 0, 1, true}, std::vector{0.9, 0.95},
     "the decay of AdamW's two moments"},
    {"optimizer.eps", Run, positive, 1e-8, "added to AdamW's denominator"},
    {"optimizer.weight_decay", Run, nonNegative, 0.1, "the decay of matrices"},
    {"optimizer.decay_vectors", Compile, flag, false, "whether gains and biases decay as well"},
    {"optimizer.clip", Run, nonNegative, 1.0, "the largest gradient norm, or 0 for no clipping"},

    {"target.kind", Compile, oneOf({"cpu", "cuda", "cuda-emulated"}), none, "what runs the program",
     "", "`cuda` if `target.device` is set or a GPU and nvcc are present, else `cpu`"},
    {"target.device", Compile, gpuName(), none, "the GPU to compile for",
     "[`hardware`](#hardware) describes a `custom` one", "detected"},
    {"target.devices", Compile, ranks, int64_t{1}, "the ranks in the whole job",
     "GPUs, or CPU processes"},
    {"target.devices_per_node", Compile, ranks, none, "the ranks on each machine", "",
     "all, up to 8; for threads and the budget, what a launcher reports"},
    {"target.threads", Compile, integer(1, 4096, {"auto"}), "auto"s, "the CPU's threads",
     "for each rank; `auto` is its share of the cores that affinity and the cgroup allow"},
    {"target.link", Compile, oneOf({"nvlink", "pcie"}), none, "what joins a machine's GPUs", "",
     "the GPU's usual"},
    {"target.network_gbps", Compile, rate, none, "the gigabits a second that leave each machine",
     "over all its adapters",
     "3,200 from the H100 SXM on, 1,600 for the A100, 400 for the H100 PCIe and NVL, 10 for RTX "
     "cards, otherwise 100"},

    {"hardware.sm", Compile, integer(70, 999), none, "the GPU's compute capability, such as 90",
     "", "required"},
    {"hardware.memory", Compile, size, none, "the GPU's memory", "", "required"},
    {"hardware.fp32_tflops", Compile, rate, none, "the device's peak in fp32",
     "also for a CPU rank", "a sixteenth of the 16-bit one"},
    {"hardware.tf32_tflops", Compile, rate, none, "the GPU's peak in TF32", "",
     "half of the 16-bit one"},
    {"hardware.half_tflops", Compile, rate, none, "the GPU's peak in 16 bits", "without sparsity",
     "required"},
    {"hardware.memory_bandwidth", Compile, size, none, "the bytes a second of the device's memory",
     "also for a CPU rank", "required"},
    {"hardware.link_bandwidth", Compile, size, none,
     "the bytes a second that a rank sends within its machine", "also for a CPU rank", "32 GB"},
    {"hardware.host_link_bandwidth", Compile, size, none,
     "the bytes a second between a GPU and its host, each way", "", "32 GB"},
    {"hardware.host_memory_bandwidth", Compile, size, none,
     "the bytes a second of a machine's own memory", "", "70 GB; for GPUs with NVLink, 250 GB"},

    {"parallel.tensor", Compile, integer(1, 4096, {"auto"}), "auto"s,
     "the ranks that split each layer"},
    {"parallel.zero", Compile, integer(0, 3, {"auto"}), "auto"s, "the ZeRO stage",
     "0 to 3, over the remaining ranks"},
    {"parallel.bucket_size", Compile, size, int64_t{32} << 20,
     "the bytes of gradients that are reduced together", "", "32 MiB"},
    {"parallel.prefetch", Compile, integer(0, 4096), int64_t{1},
     "the layers that ZeRO stage 3 gathers ahead"},
    {"parallel.keep_whole", Compile, integer(0, 0x1p62, {"auto"}), "auto"s,
     "the most elements of a parameter that ZeRO does not shard", "`auto` is 10 × the width"},
    {"parallel.timeout_seconds", Run, {KeyType::Number, 1, 1e7}, 600.0,
     "how long to wait for a silent rank"},

    {"cuda.cudnn", Compile, flag, true, "whether attention may use cuDNN",
     "the plan leaves room for it"},
    {"cuda.graphs", Run, flag, true, "whether a micro-batch is launched as one CUDA graph"},
    {"cuda.tune", Run, flagOrAuto, "auto"s, "whether kernels are chosen by timing",
     "`auto` is true on a GPU if the cache can remember the times; see [the trial](trial.md)"},
    {"cuda.check", Run, flag, true, "whether a new GPU is checked before training",
     "see [the first run](profiling.md#the-first-run-on-a-gpu)"},

    {"memory.budget", Compile, size, none, "the most memory to plan for", "for each rank",
     "the GPU's memory, or the rank's share of the machine's"},
    {"memory.host_budget", Compile, size, none, "the most host memory that a GPU's rank may pin",
     "",
     "the rank's share of free memory, within the cgroup's limit; none for a named "
     "`target.device` or several machines"},
    {"memory.loss_chunk", Compile, integer(1, mostSteps, {"auto", "off"}), "auto"s,
     "the tokens whose logits exist at a time", "`off` keeps them whole"},
    {"memory.recompute", Compile, oneOf({"auto", "none", "selective", "full"}), "auto"s,
     "what the backward pass redoes instead of keeping"},
    {"memory.recompute_bytes", Compile, {KeyType::Size, 0, 0x1p62, false, {"auto"}}, "auto"s,
     "the bytes that selective recomputation frees",
     "on each rank; `auto` is what the budget needs"},
    {"memory.offload", Compile, offloads, "auto"s, "what a GPU keeps in host memory"},
    {"memory.tile_size", Compile, {KeyType::Size, 1, 0x1p62, false, {"auto", "off"}}, "auto"s,
     "the bytes beyond which an MLP's tensor or a gathered matrix is cut into tiles"},

    {"eval.every", Run, steps, none, "the steps between evaluations",
     "besides those at the start and the end; 0 for only those two",
     "a tenth of the run, from 1 to 250"},
    {"eval.batches", Run, steps, int64_t{20}, "the global batches in an evaluation",
     "0 turns evaluation off"},
    {"log.every", Run, integer(1, mostSteps), int64_t{10}, "the steps between console lines"},

    {"checkpoint.enabled", Run, flag, true, "whether any weights are saved",
     "false also leaves out the final ones, for runs that are only timed"},
    {"checkpoint.every", Run, steps, int64_t{1000}, "the steps between checkpoints", "0 is off"},
    {"checkpoint.every_minutes", Run, {KeyType::Number, 0, 1e9}, 30.0,
     "the longest time between checkpoints", "0 is off"},
    {"checkpoint.keep", Run, integer(1, mostSteps), int64_t{2}, "how many checkpoints are kept",
     "besides the best weights"},

    {"compiler.backward", Compile, flag, true, "whether the program can train",
     "without this it only samples and evaluates, in far less memory"},
    {"compiler.fuse", Compile, flag, true, "whether neighbouring ops share a kernel"},
    {"compiler.fold_accumulation", Compile, flag, true,
     "whether kernels add their results to gradients and residuals"},
    {"compiler.rematerialize", Compile, flagOrAuto, "auto"s,
     "whether the backward pass redoes norms, activations and rotations",
     "`auto` keeps their results on a GPU that has the memory"},
    {"compiler.overlap", Compile, flag, true, "whether kernels run while collectives do"},
    {"compiler.in_place", Compile, flag, true, "whether a result may overwrite a dying operand"},
    {"compiler.reuse_memory", Compile, flag, true, "whether buffers share bytes over time"},

    {"debug.sanitize", Compile, flag, false, "whether to build with sanitizers",
     "AddressSanitizer and UBSan"},
    {"debug.separate_buffers", Run, flag, false, "whether each buffer is allocated on its own",
     "a sanitizer then sees overruns"},
    {"debug.gradients", Run, path, none, "a file for the first step's gradients",
     "safetensors, unclipped, under the weights' names; none if they overflow"},
  };
  // clang-format on
}

std::span<const Key> configKeys() {
  static const std::vector<Key> keys = makeKeys();
  return keys;
}

const Key *findKey(std::string_view name) {
  const std::span<const Key> keys = configKeys();
  const auto key = std::ranges::find(keys, name, &Key::name);
  return key == keys.end() ? nullptr : &*key;
}

const Key *findKeyOfOtherTools(std::string_view name) {
  static constexpr std::pair<std::string_view, const char *> spellings[] = {
      {"block_size", "train.seq_len"},
      {"batch_size", "train.global_batch"},
      {"gradient_accumulation_steps", "train.global_batch"},
      {"max_iters", "train.steps"},
      {"max_steps", "train.steps"},
      {"dtype", "train.precision"},
      {"learning_rate", "optimizer.lr"},
      {"warmup_iters", "optimizer.warmup_steps"},
      {"lr_decay_iters", "optimizer.decay_steps"},
      {"grad_clip", "optimizer.clip"},
      {"eval_interval", "eval.every"},
      {"eval_iters", "eval.batches"},
      {"log_interval", "log.every"},
      {"init_from", "model.from"},
  };
  for (const auto &[theirs, ours] : spellings)
    if (name == theirs)
      return findKey(ours);
  return nullptr;
}

std::span<const UnsupportedKey> unsupportedKeys() {
  static const UnsupportedKey keys[] = {
      {"model.router_jitter_noise", 0.0},
      {"model.quantization_config"},
      {"model.auto_map"},
      {"model.is_causal", true},
      {"model.configuration_files"},
      {"model.per_layer_config", OtherJson{"{}"}},
      {"model.attention_chunk_size"},
      {"model.pruned_heads", OtherJson{"{}"}},
      {"model.add_cross_attention", false},
      {"model.is_encoder_decoder", false},
  };
  return keys;
}

} // namespace gptc
