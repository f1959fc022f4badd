// Megatron's flags combine freely, but gptc supports only the combinations that match a family.
#include "Megatron.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/Files.h"
#include "support/text/Tokenizer.h"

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
  const std::string path = flags.text(files);
  const bool readable = (type == "GPT2BPETokenizer" || type == "HuggingFaceTokenizer") &&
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

void translateExperts(Source &flags) {
  Translation &out = flags.out;
  const int64_t experts = flags.count("--num-experts", 1);
  if (experts == 1)
    return flags.needless("--moe-* --topk --expert-interval --ep-world-size", because::unused);
  if (flags.has("--deepspeed"))
    out.refuse(
        "--num-experts with --deepspeed would change the training: those experts drop tokens");
  const std::string balancing =
      flags.choice("--moe-router-load-balancing-type", {"aux_loss", "seq_aux_loss", "none"});
  const double weight = flags.number("--moe-aux-loss-coeff", 0);
  out.set("model",
          {{"num_local_experts", experts},
           {"num_experts_per_tok", flags.count("--moe-router-topk", 2)},
           {"router_softmax", flags.flag("--moe-router-pre-softmax") ? "before" : "after"},
           {"output_router_logits", balancing != "none"},
           {"router_aux_loss_coef", weight},
           {"router_aux_loss_convention", "megatron"},
           {"router_aux_loss_scope", balancing == "seq_aux_loss" ? "sequence" : "micro_batch"},
           {"router_z_loss_coef", flags.number("--moe-z-loss-coeff", 0)}});
  if (flags.has("--moe-ffn-hidden-size"))
    out.set("model.intermediate_size", flags.count("--moe-ffn-hidden-size", 0));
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

void translateRotary(Source &flags, int64_t width, int64_t heads) {
  Translation &out = flags.out;
  const bool bias = !flags.flag("--disable-bias-linear"), inputBias = flags.flag("--add-qkv-bias");
  const bool normed = flags.flag("--qk-layernorm");
  if (normed && (bias || inputBias))
    out.refuse(strFormat("--qk-layernorm with biases would change the training: {}", writeGraph));
  if (flags.number("--hidden-dropout", 0.1) > 0)
    out.refuse("--hidden-dropout, which is 0.1 unless it is given, would change the training: the "
               "rotary families have dropout only in attention");
  out.set("model",
          {{"model_type", normed               ? "qwen3"
                          : inputBias && !bias ? "qwen2"
                                               : "llama"},
           {"initializer", "megatron"},
           {"intermediate_size", flags.count("--ffn-hidden-size", 8 * width / 3 / 64 * 64)},
           {"num_key_value_heads", keyHeads(flags, heads)},
           {"head_dim", flags.count("--kv-channels", width / heads)},
           {"rms_norm_eps",
            flags.number(flags.either({"--norm-epsilon", "--layernorm-epsilon"}), 1e-5)},
           {"rope_theta", flags.number(flags.either({"--rotary-base", "--rope-theta"}), 10000)},
           {"attention_dropout", flags.number("--attention-dropout", 0.1)}});
  if (bias)
    out.set("model", {{"attention_bias", true}, {"mlp_bias", true}});
  if (flags.flag("--use-rope-scaling"))
    out.setLlama3Scaling(flags.number("--rope-scaling-factor", 8));
  flags.refuse("--rotary-percent", "gptc rotates the whole of each head", 1);
  flags.needless("--rotary-interleaved",
                 "the order of a head's lanes does not matter to random weights");
  flags.needless("--rope-scaling-factor --openai-gelu", because::unused);
}

} // namespace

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
  if (rotary) {
    translateRotary(flags, width, heads);
    flags.needless("--no-position-embedding", because::unused);
  } else {
    translateGpt2(flags, width, heads);
    flags.refuse("--no-position-embedding", writeGraph);
  }
  flags.needless("--num-query-groups", because::unused);
  translateVocabulary(flags);
  translateExperts(flags);
}

} // namespace gptc
