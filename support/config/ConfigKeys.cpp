// Every configuration key, for the parser, the JSON Schema and the manual's tables.
#include "support/config/ConfigKeys.h"

#include "support/config/ModelKeys.h"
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

static KeyType familyName() {
  std::vector<std::string> names;
  for (const FamilyKeys &family : allFamilies())
    names.emplace_back(family.name);
  return oneOf(std::move(names));
}

static KeyType gpuName() {
  std::vector<std::string> names;
  for (const GpuInfo &gpu : knownGpus())
    names.emplace_back(gpu.name);
  names.emplace_back(customGpu);
  return oneOf(std::move(names));
}

static std::vector<Key> makeKeys() {
  using namespace keys;
  // The bounds on sizes are far above any real model's, and keep token ids exact in a float.
  constexpr double maxRows = 1 << 24, maxSteps = std::numeric_limits<int32_t>::max();
  const KeyType rows = integer(1, maxRows), width = integer(1, 1 << 20);
  const KeyType few = integer(1, 4096), token = integer(0, maxRows - 1);
  const KeyType steps = integer(0, maxSteps), ranks = integer(1, 1 << 16);
  // Numbers reach the kernels as floats.
  const KeyType nonNegative{KeyType::Number, 0, std::numeric_limits<float>::max()};
  const KeyType positive{KeyType::Number, 1e-37, std::numeric_limits<float>::max()};
  const KeyType probability{KeyType::Number, 0, 1, true};
  const KeyType flag{KeyType::Flag}, path{KeyType::Path}, sources{KeyType::Sources};
  // Some published models have -1 for a special token.
  const KeyType special = integer(-1, maxRows - 1), specials{KeyType::Ids, -1, maxRows - 1};
  const KeyType layerTypes{
      KeyType::Words, 0, 0, false, {"full_attention", "sliding_attention", "linear_attention"}};
  const KeyType divisors{KeyType::NumberList, positive.least, positive.most};
  const KeyType atLeastOne{KeyType::Number, 1, std::numeric_limits<float>::max()};
  const KeyType size{KeyType::Size, 1, 0x1p62}, rate{KeyType::Number, 1e-6, 1e9};
  const KeyType offloads{KeyType::Choices, 0, 0, false, {"optimizer", "parameters", "activations"}};
  const KeyType flagOrAuto{KeyType::Flag, 0, 0, false, {"auto"}};
  const KeyType moment{KeyType::Steps, 0, maxSteps};
  const SettingValue none;

  // clang-format off
  return {
    {model::from, path, none, "a hub name, a Hugging Face folder, a run's folder or a config.json"},
    {model::hubName, {KeyType::Text}, none, "the hub name that 'model.from' was given as"},
    {model::hubCommit, {KeyType::Text}, none, "the hub's commit that 'model.from' holds"},
    {model::newParameters, {KeyType::Texts}, none,
     "globs of the parameters that 'model.from' lacks; they get their usual initial values"},
    {model::quantize, oneOf({"nf4"}), none, "how the frozen linear layers are stored"},
    {model::doubleQuantize, flag, none, "whether NF4's scales are quantized too"},
    {model::quantizeSkip, {KeyType::Texts}, none, "the modules that 'model.quantize' leaves as they are"},
    {model::modelType, familyName(), none, "the model's family"},
    {model::graph, path, none, "a forward graph in the gpt dialect, instead of a family"},
    {model::graphSource, {KeyType::Text}, none, "the text of 'model.graph'"},
    {model::sizes, {KeyType::Table, 1, maxRows}, none, "the values of the graph's named sizes"},
    {model::vocabSize, rows, none, "the number of token ids"},
    {model::hiddenSize, width, none, "the model's width"},
    {model::intermediateSize, width, none, "the MLP's width"},
    {model::numHiddenLayers, few, none, "the number of blocks"},
    {model::numAttentionHeads, few, none, "the number of query heads"},
    {model::maxPositionEmbeddings, rows, none, "the longest sequence"},
    {model::tieWordEmbeddings, flag, none, "whether the output projection shares the embedding's weights"},
    {model::initializerRange, nonNegative, none, "the standard deviation of the initial weights"},
    {model::initializer, oneOf({"transformers", "megatron", "torchtitan"}), none,
     "which trainer's scheme initializes the weights"},
    {model::bias, flag, none, "whether linear layers and norms have biases"},
    {model::activationFunction, oneOf({"gelu", "gelu_new", "gelu_pytorch_tanh", "gelu_fast"}), none,
     "the MLP's activation"},
    {model::layerNormEpsilon, positive, none, "added to LayerNorm's variance"},
    {model::embdPdrop, probability, none, "dropout on the embeddings"},
    {model::attnPdrop, probability, none, "dropout on attention probabilities"},
    {model::residPdrop, probability, none, "dropout before each residual add"},
    {model::scaleAttnWeights, flag, none, "whether attention scores are scaled"},
    {model::numKeyValueHeads, few, none, "the number of key and value heads"},
    {model::headDim, width, none, "the size of a head"},
    {model::rmsNormEps, positive, none, "added to RMSNorm's mean square"},
    {model::ropeTheta, positive, none, "the base of the rotary frequencies"},
    {model::ropeScalingRopeType, oneOf({"default", "llama3", "linear", "yarn", "longrope", "su"}), none,
     "how the rotary frequencies are scaled"},
    {model::ropeScalingFactor, atLeastOne, none, "the factor by which low rotary frequencies are divided"},
    {model::ropeScalingLowFreqFactor, positive, none,
     "a frequency with fewer full turns than this in the original context is scaled fully"},
    {model::ropeScalingHighFreqFactor, positive, none,
     "a frequency with more full turns than this in the original context is not scaled"},
    {model::ropeScalingOriginalMaxPositionEmbeddings, rows, none,
     "the context length that the model had before scaling"},
    {model::ropeScalingAttentionFactor, positive, none,
     "multiplies the rotated lanes, in place of the scaling's own formula"},
    {model::ropeScalingBetaFast, positive, none,
     "YaRN leaves a frequency with more full turns than this in the original context as it is"},
    {model::ropeScalingBetaSlow, positive, none,
     "YaRN scales a frequency with fewer full turns than this fully"},
    {model::ropeScalingMscale, nonNegative, none, "the numerator's weight in YaRN's attention factor"},
    {model::ropeScalingMscaleAllDim, nonNegative, none,
     "the denominator's weight in YaRN's attention factor"},
    {model::ropeScalingTruncate, flag, none, "whether YaRN's ramp starts and ends at whole pairs"},
    {model::ropeScalingShortFactor, divisors, none,
     "LongRoPE's divisor of each frequency, within the original context"},
    {model::ropeScalingLongFactor, divisors, none,
     "LongRoPE's divisor of each frequency, for a longer sequence"},
    {model::ropeLocalBaseFreq, positive, none, "the base of the rotary frequencies in sliding layers"},
    {model::partialRotaryFactor, {KeyType::Number, 1e-6, 1}, none,
     "the share of each head that is rotated"},
    {model::ropeInterleave, flag, none, "whether a rotary pair is two neighbouring lanes"},
    {model::noRopeLayers, {KeyType::IntegerList, 0, 1}, none,
     "for each layer, 1 if it has rotary positions and 0 if not"},
    {model::noRopeLayerInterval, few, none,
     "every layer whose number, from 1, is a multiple of this has no rotary positions"},
    {model::queryPreAttnScalar, width, none, "attention scores are divided by its square root"},
    {model::attnLogitSoftcapping, positive, none, "the cap on attention scores"},
    {model::finalLogitSoftcapping, positive, none, "the cap on the logits"},
    {model::useParallelResidual, flag, none, "whether attention and the MLP both read the block's input"},
    {model::qLoraRank, width, none, "the width of latent attention's compressed queries"},
    {model::kvLoraRank, width, none, "the width of latent attention's compressed keys and values"},
    {model::qkNopeHeadDim, width, none, "the lanes of a query or a key that are not rotated"},
    {model::qkRopeHeadDim, width, none, "the lanes of a query or a key that are rotated"},
    {model::vHeadDim, width, none, "the size of a head of the values"},
    {model::linearNumKeyHeads, few, none, "the number of query and key heads in linear attention"},
    {model::linearNumValueHeads, few, none, "the number of value heads in linear attention"},
    {model::linearKeyHeadDim, width, none, "the size of a query or key head in linear attention"},
    {model::linearValueHeadDim, width, none, "the size of a value head in linear attention"},
    {model::linearConvKernelDim, few, none, "the tokens that linear attention's convolution spans"},
    {model::attentionBias, flag, none, "whether attention's projections have biases"},
    {model::mlpBias, flag, none, "whether the MLP's projections have biases"},
    {model::attentionDropout, probability, none, "dropout on attention probabilities"},
    {model::numLocalExperts, integer(1, maxExperts), none,
     "the number of experts in each layer"},
    {model::numExpertsPerTok, integer(1, 64), none, "the number of experts that each token is routed to"},
    {model::routerSoftmax, oneOf({"after", "before"}), none,
     "whether the router's softmax comes after its choice, or before"},
    {model::outputRouterLogits, flag, none,
     "whether the load-balancing loss is added to the objective"},
    {model::routerAuxLossCoef, nonNegative, none, "the load-balancing loss's weight"},
    {model::routerAuxLossConvention, oneOf({"mixtral", "megatron"}), none,
     "which trainer's formula the load-balancing loss uses"},
    {model::routerAuxLossScope, oneOf({"micro_batch", "sequence"}), none,
     "the tokens over which the load is balanced"},
    {model::routerZLossCoef, nonNegative, none, "the weight of the router's z-loss"},
    {model::moeIntermediateSize, width, none, "the width of an expert's MLP"},
    {model::normTopkProb, flag, none, "whether the chosen experts' gates are scaled to sum to 1"},
    {model::decoderSparseStep, few, none,
     "every layer whose number, from 1, is a multiple of this has experts"},
    {model::mlpOnlyLayers, {KeyType::IntegerList, 0, 4095}, none,
     "the layers, from 0, that have no experts"},
    {model::firstKDenseReplace, integer(0, 4096), none, "the number of first layers that have no experts"},
    {model::nSharedExperts, integer(0, 4096), none, "the number of experts that every token uses"},
    {model::nGroup, few, none, "the number of groups of experts"},
    {model::topkGroup, few, none, "the number of groups that a token chooses its experts from"},
    {model::routedScalingFactor, positive, none, "multiplies the chosen experts' gates"},
    {model::routerBiasUpdateRate, nonNegative, none,
     "how far each step moves the balancing bias towards an even load"},
    {model::padTokenId, special, none, "the padding token, whose embedding gets no gradient"},
    {model::bosTokenId, special, none, "the id that starts a document"},
    {model::eosTokenId, specials, none, "the ids that end a document"},
    {model::slidingWindow, integer(1, maxSteps), none, "the number of recent tokens that a query attends to"},
    {model::useSlidingWindow, flag, none, "whether the sliding window is on"},
    {model::maxWindowLayers, steps, none, "the number of first layers that use full attention"},
    {model::layerTypes, layerTypes, none, "each layer's kind of attention"},
    {model::slidingWindowPattern, few, none,
     "every layer whose number, from 1, is a multiple of this has no window"},
    {model::fullAttentionInterval, few, none,
     "every layer whose number, from 1, is a multiple of this has full attention"},

    {lora::rank, few, none, "the rank of LoRA's adapters",
     "it turns [LoRA](../guide/lora.md) on, and freezes the other parameters"},
    {lora::alpha, positive, none, "the adapters' products are scaled by this over the rank", "",
     "twice the rank"},
    {lora::dropout, probability, none, "dropout on the adapters' inputs", "", "0"},
    {lora::useRslora, flag, none, "whether the scale divides by the rank's square root instead", "",
     "false"},
    {lora::targets, {KeyType::Texts}, none, "the modules that get adapters",
     "PEFT's names, such as `q_proj`, or globs of them",
     "`all-linear`: every linear layer but the head and the experts"},
    {lora::modulesToSave, {KeyType::Texts}, none, "the modules that are trained in full beside the adapters",
     "such as `embed_tokens` and `lm_head`"},
    {lora::from, path, none, "a PEFT adapter to start from",
     "a folder or a hub name; it gives the other `lora` keys"},

    {data::train, sources, none, "the text, conversations or tokens to train on",
     "a text, JSON Lines, a table, a token file, a Megatron prefix or a glob; a list of those; or a "
     "list of objects with a `path` and a `weight`", "required to train"},
    {data::validation, sources, none, "the text or tokens to evaluate during the run", "",
     "the last 10% of a text or of conversations; none for token files"},
    {data::test, sources, none, "the text or tokens to evaluate once, at the end of the run"},
    {data::split, {KeyType::Split, 0, 1e18}, none, "how 'data.train' is divided",
     "weights for training, validation and test: `[949, 50, 1]`, or those in a string"},
    {data::tokenizer, {KeyType::Path, 0, 0, false, {"char", "byte"}}, none,
     "how text becomes tokens", "a word, a hub name, or the path of tokenizer files",
     "`model.from`'s, else `char` for text"},
    {data::format, oneOf({"text", "chat", "preference"}), none,
     "whether records are texts, conversations or preference pairs",
     "see [Conversations](conversations.md)", "by the first record's fields; `text` if `data.field` is set"},
    {data::field, {KeyType::Text}, none, "the field of each record that holds the text", "", "`text`"},
    {data::appendEos, flag, none, "whether a token ends each document", "",
     "true for JSON Lines, false for plain text"},
    {data::order, oneOf({"shuffled", "sequential"}), "shuffled"s, "the order of samples"},
    {data::ignoreToken, token, none, "a token id that is left out of the loss when it is the target"},
    {data::chatTemplate, path, none, "a Jinja file that turns a conversation into text", "", "the model's"},
    {data::trainOn, oneOf({"answers", "all"}), "answers"s, "which tokens of a conversation are targets",
     "an answer includes the token that ends its turn"},
    {data::pack, flag, true, "whether several whole conversations or pairs share a sequence"},
    {data::tooLong, oneOf({"refuse", "truncate", "drop"}), "refuse"s,
     "what to do with a conversation that is longer than 'train.seq_len'"},
    {data::maskDocuments, flag, none, "whether attention stays inside a document",
     "positions then restart, and a document's first token is no target",
     "true for conversations, false for text"},
    {data::documentEnd, token, none, "the token that ends a document of a text, for 'data.mask_documents'",
     "", "the BPE tokenizer's end token"},

    {train::seqLen, rows, none, "the number of tokens in a sequence", "", "required"},
    {train::globalBatch, rows, none, "the number of sequences in an optimizer step",
     "over all devices; for preference data, the number of pairs", "required"},
    {train::microBatch, integer(1, maxRows, {"auto"}), "auto"s,
     "the number of sequences that a device computes at a time", "a divisor of the global batch"},
    {train::objective, oneOf({"next_token", "dpo", "distill"}), none, "what training minimizes",
     "see [DPO](../guide/preferences.md) and [Distillation](../guide/distillation.md)",
     "`dpo` for preference data, `distill` with a teacher, else `next_token`"},
    {train::freeze, {KeyType::Texts}, none, "globs of the parameters that are not trained",
     "see [Freezing](models.md#freezing)"},
    {train::precision, oneOf({"fp32", "bf16", "fp16", "fp8"}), none, "the activations' type",
     "see [Precision](../guide/precision.md)",
     "`fp32` on the CPU, `bf16` under CUDA, `fp16` below sm_80"},
    {train::tf32, flag, false, "whether fp32 products may use tensor cores",
     "they then round their inputs to TF32"},
    {train::deterministic, flag, true, "whether every sum has a fixed order",
     "false allows a faster [attention](../internals/attention.md#determinism) on a GPU, and runs then differ "
     "in their last bits"},
    {train::lossScaleInitial, positive, 65536.0, "the first loss scale in fp16"},
    {train::lossScaleWindow, rows, int64_t{1000}, "the loss scale doubles after this many steps without an overflow"},
    {train::lossScaleHysteresis, rows, int64_t{2}, "the loss scale starts to halve after this many overflows"},
    {train::lossScaleMin, positive, 1.0, "the smallest loss scale"},
    {train::steps, steps, none, "the number of optimizer steps",
     "0 evaluates and saves the initial weights", "this, `epochs` or `tokens` is required to train"},
    {train::epochs, {KeyType::Number, 0, 1e9}, none, "the number of passes over the data",
     "rounded up to whole steps"},
    {train::tokens, integer(0, 0x1p62), none, "the number of tokens to train on",
     "rounded up to whole steps; not for packed preference pairs"},
    {train::maxMinutes, {KeyType::Number, 1e-6, 1e9}, none, "save and stop after this many minutes",
     "the exit status is then 75"},
    {train::seed, integer(0, 0x1p63), int64_t{1337}, "the seed of every random choice"},

    {dpo::beta, positive, none, "how strongly DPO holds the model to its reference", "", "0.1"},

    {objective::graph, path, none, "a loss over preference pairs in the gpt dialect, instead of DPO's",
     "see [Your own objective](../guide/preferences.md#your-own-objective)"},
    {objective::graphSource, {KeyType::Text}, none, "the text of 'objective.graph'", "gptc fills it in"},

    {distill::teacher, path, none, "the frozen model to learn from",
     "a hub name, a Hugging Face folder or a run's folder", "required to distill"},
    {distill::teacherModel, {KeyType::Text}, none, "the teacher's model keys, as JSON", "gptc fills it in"},
    {distill::temperature, {KeyType::Number, 1e-3, 1e3}, none, "divides both models' logits", "", "1"},
    {distill::weight, {KeyType::Number, 0, 1}, none, "the teacher's share of the loss",
     "the data's own targets have the rest", "0.5"},

    {optimizer::kind, oneOf({"adamw", "muon"}), "adamw"s, "the rule that updates the weights",
     "see [Optimizers](../guide/optimizers.md)"},
    {optimizer::graph, path, none, "an update rule in the gpt dialect, instead of AdamW's"},
    {optimizer::graphSource, {KeyType::Text}, none, "the text of 'optimizer.graph'", "gptc fills it in"},
    {optimizer::groups, {KeyType::Groups, 0, nonNegative.most}, none,
     "rates and weight decay for some of the parameters",
     "a list of objects with `parameters`, which are globs, and `lr` or `weight_decay`"},
    {optimizer::lr, nonNegative, none, "the peak learning rate", "",
     "6e-4; required when weights are loaded"},
    {optimizer::schedule,
     oneOf({"cosine", "linear", "constant", "sqrt", "exponential", "inverse_sqrt"}), "cosine"s,
     "how the rate decays"},
    {optimizer::minLr, nonNegative, none, "the rate after the decay", "", "`lr` ÷ 10"},
    {optimizer::warmupSteps, moment, int64_t{0}, "the number of steps over which the learning rate rises to its peak"},
    {optimizer::warmupRatio, {KeyType::Number, 0, 1}, none, "the warm-up as a share of the run's steps",
     "rounded down, but a `linear` warm-up of one step takes two. "
     "A `warmup_steps` above 0 is its upper limit"},
    {optimizer::warmupShape, oneOf({"nanogpt", "torchtitan", "linear", "log"}), "nanogpt"s,
     "the shape of the warm-up"},
    {optimizer::warmupFrom, nonNegative, 0.0, "the learning rate at the start of the warm-up"},
    {optimizer::delaySteps, steps, int64_t{0}, "the number of steps at 'optimizer.warmup_from' before the schedule begins"},
    {optimizer::decayStart, moment, none, "the step at which the decay begins", "",
     "`warmup_steps`"},
    {optimizer::decaySteps, moment, none, "the step at which the decay ends",
     "it counts the warm-up", "the run's length"},
    {optimizer::decayToward, nonNegative, none, "the learning rate that the decay curve would end at",
     "`min_lr` cuts the curve off", "`min_lr`"},
    {optimizer::betas, {KeyType::NumberPair, 0, 1, true}, std::vector{0.9, 0.95},
     "the decay of AdamW's two moments"},
    {optimizer::momentum, probability, none, "the decay of Muon's momentum", "", "0.95"},
    {optimizer::eps, positive, 1e-8, "added to AdamW's denominator"},
    {optimizer::weightDecay, nonNegative, 0.1, "the weight decay, which applies to matrices"},
    {optimizer::decayVectors, flag, false, "whether gains and biases decay as well"},
    {optimizer::clip, nonNegative, 1.0, "the largest gradient norm, or 0 for no clipping"},

    {target::kind, oneOf({"cpu", "cuda", "cuda-emulated"}), none, "what runs the program",
     "", "`cuda` if `target.device` is set or a GPU and nvcc are present, else `cpu`"},
    {target::device, gpuName(), none, "the GPU to compile for",
     "[`hardware`](#hardware) describes a `custom` one", "detected"},
    {target::devices, ranks, int64_t{1}, "the number of ranks in the whole job",
     "GPUs, or CPU processes"},
    {target::devicesPerNode, ranks, none, "the number of ranks on each machine", "",
     "all, up to 8; for threads and the budget, what a launcher reports"},
    {target::threads, integer(1, 4096, {"auto"}), "auto"s, "the number of CPU threads",
     "for each rank; `auto` is its share of the cores that affinity and the cgroup allow"},
    {target::bf16, oneOf({"auto", "amx", "avx512", "none"}), "auto"s, "the CPU's instructions for bf16",
     "`auto` is the best that this machine has; see [Precision](../guide/precision.md#bf16-on-the-cpu)"},
    {target::link, oneOf({"nvlink", "pcie"}), none, "the link between a machine's GPUs", "",
     "the GPU's usual"},
    {target::networkGbps, rate, none, "each machine's network bandwidth, in gigabits a second",
     "over all its adapters",
     "3,200 from the H100 SXM on, 1,600 for the A100, 400 for the H100 PCIe and NVL, 10 for RTX "
     "cards, otherwise 100"},

    {hardware::sm, integer(70, 999), none, "the GPU's compute capability, such as 90",
     "", "required"},
    {hardware::memory, size, none, "the GPU's memory", "", "required"},
    {hardware::fp32Tflops, rate, none, "the device's peak TFLOP/s in fp32",
     "also for a CPU rank", "a sixteenth of the 16-bit one"},
    {hardware::tf32Tflops, rate, none, "the GPU's peak TFLOP/s in TF32", "",
     "half of the 16-bit one"},
    {hardware::halfTflops, rate, none, "the GPU's peak TFLOP/s in bf16 or fp16", "without sparsity",
     "required"},
    {hardware::memoryBandwidth, size, none, "the device's memory bandwidth, in bytes a second",
     "also for a CPU rank", "required"},
    {hardware::linkBandwidth, size, none,
     "the bandwidth between ranks of one machine, in bytes a second", "also for a CPU rank", "32 GB"},
    {hardware::hostLinkBandwidth, size, none,
     "the bandwidth between a GPU and its host, in bytes a second each way", "", "32 GB"},
    {hardware::hostMemoryBandwidth, size, none,
     "the host's memory bandwidth, in bytes a second", "", "70 GB; for GPUs with NVLink, 250 GB"},

    {parallel::tensor, integer(1, 4096, {"auto"}), "auto"s,
     "the number of ranks that split each layer (tensor parallelism)"},
    {parallel::context, integer(1, 4096, {"auto"}), "auto"s,
     "the number of ranks that split each sequence (context parallelism)"},
    {parallel::expert, integer(1, 1024, {"auto"}), "auto"s,
     "the number of data-parallel ranks that share out a layer's experts"},
    {parallel::pipeline, integer(1, 4096, {"auto"}), "auto"s, "the number of stages in the pipeline"},
    {parallel::interleave, integer(1, 64, {"auto"}), "auto"s,
     "the number of chunks of layers in each stage"},
    {parallel::deferWeightGradients, flagOrAuto, "auto"s,
     "whether a stage puts its weights' gradients off into its idle time"},
    {parallel::zero, integer(0, 3, {"auto"}), "auto"s, "the ZeRO stage",
     "0 to 3, over the data-parallel and context ranks"},
    {parallel::bucketSize, size, int64_t{32} << 20,
     "start a collective once a bucket has this many bytes of gradients", "", "32 MiB"},
    {parallel::prefetch, integer(0, 4096), int64_t{1},
     "the number of layers that ZeRO stage 3 gathers ahead"},
    {parallel::keepWhole, integer(0, 0x1p62, {"auto"}), "auto"s,
     "ZeRO does not shard a parameter with at most this many elements", "`auto` is 10 × the width"},
    {parallel::timeoutSeconds, {KeyType::Number, 1, 1e7}, 600.0,
     "how long to wait for a silent rank"},

    {cuda::cudnn, flag, true, "whether attention may use cuDNN",
     "the plan leaves room for it"},
    {cuda::cutlass, flag, false, "whether epilogues and experts may use CUTLASS on Hopper",
     "its kernels have not run on a GPU yet; see [CUTLASS](../internals/epilogues.md#cutlass)"},
    {cuda::graphs, flag, true, "whether a micro-batch is launched as one CUDA graph"},
    {cuda::tune, flagOrAuto, "auto"s, "whether kernels are chosen by timing",
     "`auto` is true on a GPU if the cache can remember the times; see [the trial](../internals/trial.md)"},
    {cuda::check, flag, true, "whether a new GPU is checked before training",
     "see [the first run](../guide/profiling.md#the-first-run-on-a-gpu)"},

    {memory::budget, size, none, "the most memory to plan for", "for each rank",
     "the GPU's memory, or the rank's share of the machine's"},
    {memory::hostBudget, size, none, "the most host memory that a GPU's rank may pin",
     "",
     "the rank's share of free memory, within the cgroup's limit; none for a named "
     "`target.device` or several machines"},
    {memory::lossChunk, integer(1, maxSteps, {"auto", "off"}), "auto"s,
     "the number of tokens whose logits are in memory at a time", "`off` keeps them whole"},
    {memory::recompute, oneOf({"auto", "none", "selective", "full"}), "auto"s,
     "which activations the backward pass recomputes instead of keeping"},
    {memory::recomputeBytes, {KeyType::Size, 0, 0x1p62, false, {"auto"}}, "auto"s,
     "how many bytes selective recomputation should free",
     "on each rank; `auto` is what the budget needs"},
    {memory::recomputeLayers, integer(0, 4096, {"auto"}), "auto"s,
     "the number of layers whose inputs are recomputed too", "`auto` is 0 unless nothing else fits"},
    {memory::offload, offloads, "auto"s, "what a GPU keeps in host memory"},
    {memory::tileSize, {KeyType::Size, 1, 0x1p62, false, {"auto", "off"}}, "auto"s,
     "cut an MLP's or attention's activations, or a gathered or NF4 matrix, into tiles if it is larger than this"},

    {eval::every, steps, none, "the steps between evaluations",
     "besides those at the start and the end; 0 for only those two",
     "a tenth of the run, from 1 to 250"},
    {eval::batches, steps, int64_t{20}, "the number of global batches in an evaluation",
     "0 turns evaluation off"},
    {log::every, integer(1, maxSteps), int64_t{10}, "the steps between console lines"},
    {log::wandb, {KeyType::Text}, none, "the Weights & Biases project that tracks the run",
     "`project` or `entity/project`"},

    {checkpoint::enabled, flag, true, "whether any weights are saved",
     "false also leaves out the final ones, for runs that are only timed"},
    {checkpoint::every, steps, int64_t{1000}, "the steps between checkpoints", "0 is off"},
    {checkpoint::everyMinutes, {KeyType::Number, 0, 1e9}, 30.0,
     "the longest time between checkpoints", "0 is off"},
    {checkpoint::background, flagOrAuto, "auto"s, "whether training goes on while a save is written",
     "`auto` is true if the host has room for [a copy](../guide/checkpoints.md#saving-in-the-background)"},
    {checkpoint::keep, integer(1, maxSteps), int64_t{2}, "how many checkpoints are kept",
     "besides the best weights"},

    {compiler::backward, flag, true, "whether the program can train",
     "without this it only samples and evaluates, in far less memory"},
    {compiler::generate, flag, false, "whether the program has a key-value cache",
     "`gptc sample` and `gptc chat` turn it on"},
    {compiler::fuse, flag, true, "whether neighbouring ops share a kernel"},
    {compiler::epilogues, flag, true, "whether a GEMM may run the kernel that follows it",
     "see [epilogues](../internals/epilogues.md)"},
    {compiler::foldAccumulation, flag, true,
     "whether kernels add their results to gradients and residuals"},
    {compiler::rematerialize, flagOrAuto, "auto"s,
     "whether the backward pass recomputes norms, activations and rotations",
     "`auto` keeps their results on a GPU that has the memory"},
    {compiler::overlap, flag, true, "whether kernels run while collectives do"},
    {compiler::inPlace, flag, true, "whether a result may overwrite an operand that is no longer needed"},
    {compiler::reuseMemory, flag, true, "whether buffers with separate lifetimes share memory"},

    {debug::sanitize, flag, false, "whether to build with sanitizers",
     "AddressSanitizer and UBSan"},
    {debug::separateBuffers, flag, false, "whether each buffer is allocated on its own",
     "a sanitizer then sees overruns"},
    {debug::gradients, path, none, "a file for the first step's gradients",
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
  const auto key = std::ranges::find_if(keys, [&](const Key &each) {
    return each.type.kind == KeyType::Table ? isWithin(name, each.name) : each.name == name;
  });
  return key == keys.end() ? nullptr : &*key;
}

const Key *findKeyOfOtherTools(std::string_view name) {
  static constexpr std::pair<std::string_view, KeyName> spellings[] = {
      {"block_size", keys::train::seqLen},
      {"batch_size", keys::train::globalBatch},
      {"gradient_accumulation_steps", keys::train::globalBatch},
      {"max_iters", keys::train::steps},
      {"max_steps", keys::train::steps},
      {"dtype", keys::train::precision},
      {"learning_rate", keys::optimizer::lr},
      {"warmup_iters", keys::optimizer::warmupSteps},
      {"lr_decay_iters", keys::optimizer::decaySteps},
      {"grad_clip", keys::optimizer::clip},
      {"eval_interval", keys::eval::every},
      {"eval_iters", keys::eval::batches},
      {"log_interval", keys::log::every},
      {"max_length", keys::train::seqLen},
      {"max_seq_length", keys::train::seqLen},
      {"sequence_len", keys::train::seqLen},
      {"num_train_epochs", keys::train::epochs},
      {"packing", keys::data::pack},
      {"sample_packing", keys::data::pack},
      {"assistant_only_loss", keys::data::trainOn},
      {"completion_only_loss", keys::data::trainOn},
      {"train_on_inputs", keys::data::trainOn},
      {"base_model", keys::model::from},
      {"model_name_or_path", keys::model::from},
      {"r", keys::lora::rank},
      {"lora_r", keys::lora::rank},
      {"lora_alpha", keys::lora::alpha},
      {"lora_dropout", keys::lora::dropout},
      {"target_modules", keys::lora::targets},
      {"lora_target_modules", keys::lora::targets},
      {"load_in_4bit", keys::model::quantize},
      {"init_from", keys::model::from},
      {"wandb_project", keys::log::wandb},
      {"teacher_model_name_or_path", keys::distill::teacher},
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
