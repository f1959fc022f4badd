// The flavors of torchtitan 0.2.2's models.
#include "TorchTitan.h"
#include "support/base/Format.h"
#include "support/system/Files.h"

namespace gptc {
namespace {

struct Sizes {
  int64_t width, layers, heads, keyHeads, inner, vocabulary;
};

void setSizes(Translation &out, const char *family, const Sizes &sizes) {
  out.set("model", {{"model_type", family},
                    {"initializer", "torchtitan"},
                    {"hidden_size", sizes.width},
                    {"num_hidden_layers", sizes.layers},
                    {"num_attention_heads", sizes.heads},
                    {"num_key_value_heads", sizes.keyHeads},
                    {"intermediate_size", sizes.inner},
                    {"vocab_size", sizes.vocabulary}});
}

void setExperts(Translation &out, int64_t experts, int64_t width) {
  out.set("model", {{"num_local_experts", experts},
                    {"num_experts_per_tok", 8},
                    {"moe_intermediate_size", width},
                    {"norm_topk_prob", true}});
  out.warn("the routers and the experts' up projections start with a deviation of 0.02 in every "
           "layer, where torchtitan's falls with depth");
}

void translateLlama3(Source &source) {
  const std::map<std::string, Sizes> flavors{{"debugmodel", {256, 6, 16, 16, 768, 2048}},
                                             {"8B", {4096, 32, 32, 8, 14336, 128256}},
                                             {"70B", {8192, 80, 64, 8, 28672, 128256}},
                                             {"405B", {16384, 126, 128, 8, 53248, 128256}}};
  setSizes(source.out, "llama",
           flavors.at(source.choice("model.flavor", {"debugmodel", "8B", "70B", "405B"})));
  source.out.set("model", {{"rms_norm_eps", 1e-5}, {"rope_theta", 500000}});
  source.out.setLlama3Scaling(8);
}

void translateQwen3(Source &source) {
  Translation &out = source.out;
  struct Flavor {
    Sizes sizes;
    bool tied = false;
    int64_t experts = 0, expertWidth = 0;
    double theta = 1e6;
  };
  const std::map<std::string, Flavor> flavors{
      {"debugmodel", {{256, 8, 16, 8, 3072, 2048}, true}},
      {"0.6B", {{1024, 28, 16, 8, 3072, 151936}, true}},
      {"1.7B", {{2048, 28, 16, 8, 6144, 151936}, true}},
      {"4B", {{2560, 36, 32, 8, 9728, 151936}, true}},
      {"8B", {{4096, 36, 32, 8, 12288, 151936}}},
      {"14B", {{5120, 40, 40, 8, 17408, 151936}}},
      {"32B", {{5120, 64, 64, 8, 25600, 151936}}},
      {"debugmodel_moe", {{256, 8, 16, 8, 3072, 2048}, false, 64, 768}},
      {"30B-A3B", {{2048, 48, 32, 4, 6144, 151936}, false, 128, 768}},
      {"235B-A22B", {{4096, 94, 64, 4, 12288, 151936}, false, 128, 1536, 5e6}}};
  const Flavor flavor =
      flavors.at(source.choice("model.flavor", {"debugmodel", "0.6B", "1.7B", "4B", "8B", "14B",
                                                "32B", "debugmodel_moe", "30B-A3B", "235B-A22B"}));
  setSizes(out, flavor.experts ? "qwen3_moe" : "qwen3", flavor.sizes);
  out.set("model", {{"head_dim", 128},
                    {"rms_norm_eps", 1e-6},
                    {"rope_theta", flavor.theta},
                    {"tie_word_embeddings", flavor.tied}});
  if (!flavor.experts)
    return;
  setExperts(out, flavor.experts, flavor.expertWidth);
  out.demand("model.router_aux_loss_coef", "torchtitan balances these experts with a bias, and "
                                           "gptc only with a loss, whose usual weight is 0.001");
}

/// The smaller flavors choose their experts by a softmax, which the family does not have.
void translateDeepSeekV3(Source &source) {
  Translation &out = source.out;
  if (source.text("model.flavor") != "671B")
    out.refuse("model.flavor must be 671B for deepseek_v3, since gptc has latent attention only "
               "with experts that are chosen by sigmoids");
  setSizes(out, "deepseek_v3", {7168, 61, 128, 128, 18432, 129280});
  setExperts(out, 256, 2048);
  out.set("model.rms_norm_eps", 1e-5);
  out.set("data.mask_documents", true);
  constexpr int64_t original = 4096;
  if (out.givenOr("train.seq_len", source.number("training.seq_len", 2048)) > original)
    out.set("model.rope_scaling", {{"rope_type", "yarn"},
                                   {"factor", 40},
                                   {"original_max_position_embeddings", original},
                                   {"mscale", 1},
                                   {"mscale_all_dim", 1}});
}

} // namespace

void translateTitanModel(Source &source) {
  Translation &out = source.out;
  const std::string assets = source.either({"model.hf_assets_path", "model.tokenizer_path"});
  if (const std::string path = source.text(assets); !path.empty() && isPresent(path))
    out.set("data.tokenizer", path);
  else if (out.given("data.tokenizer").is_null())
    out.warn(strFormat("{} was not found; to train on text, set 'data.tokenizer'", assets));
  source.refuse("model.converters",
                "gptc has no converters; for float8, set 'train.precision' to fp8");
  if (out.isGivenModel()) {
    if (const nlohmann::json type = out.given("model.model_type");
        type == "llama" || type == "qwen3")
      out.set("model.initializer", "torchtitan");
    else if (!type.is_null())
      out.warn("random weights of this model get gptc's deviations, not torchtitan's");
    return source.needless("model.name model.flavor", "--set gives the model");
  }
  const std::string name = source.choice("model.name", {"llama3", "qwen3", "deepseek_v3"});
  if (name == "llama3")
    translateLlama3(source);
  else if (name == "qwen3")
    translateQwen3(source);
  else
    translateDeepSeekV3(source);
}

} // namespace gptc
