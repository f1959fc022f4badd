// Megatron's flags combine freely, but gptc supports only the combinations that match a family.
#include "Megatron.h"

#include "LayerPattern.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/Files.h"
#include "support/text/Tokenizer.h"

#include <charconv>

namespace gptc {
namespace {

constexpr const char *writeGraph = "no family has that combination; 'model.graph' can describe it";

int64_t required(Source &flags, const std::string &name) {
  if (!flags.has(name))
    flags.out.refuse(name + " is required");
  return flags.count(name, 1);
}

/// The vocabulary size excludes Megatron's padding: gptc pads by itself, outside the softmax.
void translateVocabulary(Source &flags) {
  Translation &out = flags.out;
  const std::string type = flags.text("--tokenizer-type", "GPT2BPETokenizer");
  const std::string files = flags.either({"--vocab-file", "--tokenizer-model"});
  std::string path = flags.text(files);
  // gptc reads SentencePiece's model from the tokenizer.json that usually lies beside it.
  const bool pieces = type == "Llama2Tokenizer" || type == "GPTSentencePieceTokenizer";
  if (const auto twin = std::filesystem::path(path).replace_filename("tokenizer.json");
      pieces && isPresent(path) && isPresent(twin))
    path = twin;
  const bool readable = (type == "GPT2BPETokenizer" || type == "HuggingFaceTokenizer" || pieces) &&
                        !path.empty() && isPresent(path);
  flags.needless("--merge-file", "gptc reads the merges.txt beside the vocabulary");
  flags.needless("--make-vocab-size-divisible-by --padded-vocab-size",
                 "gptc pads the vocabulary itself");
  int64_t size = flags.count("--vocab-size", 0);
  if (size && type == "NullTokenizer")
    ++size; // NullTokenizer adds an end-of-document token.
  if (readable && out.given("data.tokenizer").is_null()) {
    try {
      size = std::max<int64_t>(size, Tokenizer::load(path).size());
      out.set("data.tokenizer", path);
    } catch (const InputError &error) {
      out.warn(strFormat("{} was left out, and only sampling needs it: {}", files, error.what()));
    }
  } else if (!path.empty()) {
    out.noteNeedless(files, "the data is tokens already. To sample text, set 'data.tokenizer'");
  }
  if (!size && type == "GPT2BPETokenizer" && out.given("model.vocab_size").is_null()) {
    size = 50257;
    out.warn("the vocabulary could not be read, so GPT-2's 50,257 tokens were assumed");
  }
  if (size)
    out.set("model.vocab_size", size);
  else if (out.given("model.from").is_null())
    out.demand("model.vocab_size", strFormat("gptc cannot tell the size of this {}", type));
}

/// The number of key/value heads. The DeepSpeed fork uses a different flag for it.
int64_t keyHeads(Source &flags, int64_t heads) {
  return flags.flag("--group-query-attention") ? flags.count("--num-query-groups", 1)
                                               : flags.count("--num-key-value-heads", heads);
}

void translateGpt2(Source &flags, int64_t width, int64_t heads) {
  Translation &out = flags.out;
  // The kernel that fuses the bias with GELU has the tanh form.
  const bool fused = isEarlyMegatron(flags) ? flags.flag("--bias-gelu-fusion")
                                            : !flags.flag("--no-bias-gelu-fusion");
  const bool grouped = flags.has("--num-experts") && flags.flag("--moe-grouped-gemm");
  const bool tanh = flags.flag("--openai-gelu") || (fused && !grouped);
  const double dropout = flags.number("--hidden-dropout", 0.1);
  out.set("model", {{"model_type", "gpt2"},
                    {"activation_function", tanh ? "gelu_new" : "gelu"},
                    {"layer_norm_epsilon",
                     flags.number(flags.either({"--norm-epsilon", "--layernorm-epsilon"}), 1e-5)},
                    {"embd_pdrop", dropout},
                    {"resid_pdrop", dropout},
                    {"attn_pdrop", flags.number("--attention-dropout", 0.1)}});
  if (flags.has("--ffn-hidden-size"))
    out.set("model.intermediate_size", flags.count("--ffn-hidden-size", 0));
  flags.refuse("--disable-bias-linear --qk-layernorm", writeGraph);
  flags.refuse("--kv-channels", writeGraph, width / heads);
  if (keyHeads(flags, heads) != heads)
    out.refuse(strFormat("{} would change the training: {}",
                         flags.either({"--group-query-attention", "--num-key-value-heads"}),
                         writeGraph));
  flags.needless("--rotary-* --use-rope-scaling --rope-scaling-factor --add-qkv-bias",
                 because::unused);
}

/// The number of keys that a query sees, counting itself, or 0 for all.
int64_t windowOf(Source &flags) {
  std::string text = flags.text("--window-size", "-1,0");
  std::erase_if(text, [](char each) { return each == '(' || each == ')' || each == ' '; });
  int32_t before = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), before);
  if (error != std::errc() || before < -1 || std::string_view(end) != ",0")
    throw InputError(strFormat("--window-size must be the number of earlier tokens and 0, such as "
                               "4095,0, but is '{}'",
                               text.substr(0, 200)));
  return int64_t{before} + 1;
}

std::string rotaryFamily(Source &flags) {
  const bool bias = !flags.flag("--disable-bias-linear");
  if (flags.flag("--multi-latent-attention"))
    return "deepseek_v3";
  // Of these two, only the first can have dense layers, and only the second a window in some.
  if (flags.flag("--qk-layernorm"))
    return flags.count("--num-experts", 1) > 1 && !flags.has("--window-attn-skip-freq")
               ? "qwen3_moe"
               : "qwen3";
  if (flags.flag("--add-qkv-bias") && !bias)
    return "qwen2";
  const bool window = windowOf(flags) > 0;
  if (flags.has("--no-rope-freq") || (window && (bias || flags.has("--window-attn-skip-freq"))))
    return "smollm3";
  return window ? "mistral" : "llama";
}

void translateWindow(Source &flags, const std::string &family) {
  Translation &out = flags.out;
  const std::string skip = "--window-attn-skip-freq";
  const int64_t window = windowOf(flags), layers = flags.count("--num-layers", 1);
  if (!window)
    return flags.needless(skip, because::unused);
  out.set("model.sliding_window", window);
  if (family != "mistral")
    out.set("model.use_sliding_window", true);
  if (family == "mistral" || family == "qwen3_moe")
    return;
  // A period flags the layers without a window, and a list those with one.
  const bool flagsFull = flags.has(skip) && isPeriod(flags, skip);
  std::vector<std::string> types;
  for (const bool flagged : takeLayerPattern(flags, skip, layers, /*flagsLast=*/true))
    types.emplace_back(flagged == flagsFull ? "full_attention" : "sliding_attention");
  out.set("model.layer_types", types);
}

void translatePositions(Source &flags, const std::string &family) {
  Translation &out = flags.out;
  if (const double share = flags.number("--rotary-percent", 1); share != 1)
    out.set("model.partial_rotary_factor", share);
  if (flags.flag("--use-rope-scaling")) {
    out.setLlama3Scaling(flags.number("--rope-scaling-factor", 8));
  } else if (const std::string linear = "--rotary-seq-len-interpolation-factor";
             flags.has(linear)) {
    out.set("model.rope_scaling", {{"rope_type", "linear"}, {"factor", flags.number(linear, 1)}});
  }
  if (family != "smollm3")
    return;
  const std::string skip = "--no-rope-freq";
  std::vector<int> rotated;
  for (const bool flagged :
       takeLayerPattern(flags, skip, flags.count("--num-layers", 1), /*flagsLast=*/true))
    rotated.push_back(!flagged || !flags.has(skip));
  out.set("model.no_rope_layers", rotated);
}

/// Returns the family.
std::string translateRotary(Source &flags, int64_t width, int64_t heads) {
  Translation &out = flags.out;
  const std::string family = rotaryFamily(flags);
  const bool bias = !flags.flag("--disable-bias-linear"), inputBias = flags.flag("--add-qkv-bias");
  if (flags.flag("--qk-layernorm") && (bias || inputBias))
    out.refuse(strFormat("--qk-layernorm with biases would change the training: {}", writeGraph));
  if (flags.number("--hidden-dropout", 0.1) > 0)
    out.refuse("--hidden-dropout, which is 0.1 unless it is given, would change the training: the "
               "rotary families have dropout only in attention");
  out.set("model",
          {{"model_type", family},
           {"initializer", "megatron"},
           {"intermediate_size", gatedWidth(flags)},
           {"rms_norm_eps",
            flags.number(flags.either({"--norm-epsilon", "--layernorm-epsilon"}), 1e-5)},
           {"rope_theta", flags.number(flags.either({"--rotary-base", "--rope-theta"}), 10000)},
           {"attention_dropout", flags.number("--attention-dropout", 0.1)}});
  if (family == "deepseek_v3") {
    translateLatentAttention(flags);
  } else {
    out.set("model", {{"num_key_value_heads", keyHeads(flags, heads)},
                      {"head_dim", flags.count("--kv-channels", width / heads)}});
    translateWindow(flags, family);
    translatePositions(flags, family);
  }
  if (bias)
    out.set("model", {{"attention_bias", true}, {"mlp_bias", true}});
  flags.needless("--rotary-interleaved",
                 "the order of a head's lanes does not matter to random weights");
  flags.needless("--rope-scaling-factor --openai-gelu", because::unused);
  return family;
}

} // namespace

int64_t gatedWidth(Source &flags) {
  return flags.count("--ffn-hidden-size", 8 * flags.count("--hidden-size", 1) / 3 / 64 * 64);
}

void translateMegatronModel(Source &flags) {
  Translation &out = flags.out;
  const int64_t width = required(flags, "--hidden-size");
  const int64_t heads = required(flags, "--num-attention-heads");
  const int64_t length = required(flags, flags.either({"--seq-length", "--encoder-seq-length"}));
  out.set("train.seq_len", length);
  out.set("model", {{"hidden_size", width},
                    {"num_attention_heads", heads},
                    {"num_hidden_layers", required(flags, "--num-layers")},
                    {"max_position_embeddings", flags.count("--max-position-embeddings", length)},
                    {"tie_word_embeddings", !flags.flag("--untie-embeddings-and-output-weights")},
                    {"initializer_range", flags.number("--init-method-std", 0.02)}});

  const bool asked = flags.flag("--use-rotary-position-embeddings");
  const bool rotary =
      flags.choice("--position-embedding-type", {"learned_absolute", "rope"}) == "rope" || asked;
  const std::string norm =
      flags.choice("--normalization", {"LayerNorm", "RMSNorm", "layernorm", "rmsnorm"});
  const bool rms = norm == "RMSNorm" || norm == "rmsnorm", gated = flags.flag("--swiglu");
  if (rms != rotary || gated != rotary)
    out.refuse(strFormat("--position-embedding-type rope, --normalization RMSNorm and --swiglu "
                         "must all be given, or none: {}",
                         writeGraph));
  std::string family = "gpt2";
  if (rotary) {
    family = translateRotary(flags, width, heads);
    flags.needless("--no-position-embedding", because::unused);
  } else {
    translateGpt2(flags, width, heads);
    flags.refuse("--no-position-embedding", writeGraph);
  }
  flags.needless("--num-query-groups", because::unused);
  translateVocabulary(flags);
  translateMegatronExperts(flags, family);
}

} // namespace gptc
