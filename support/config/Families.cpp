// The keys of each family, as transformers reads them.
#include "support/base/Format.h"
#include "support/config/ModelKeys.h"
#include "support/config/ModelRules.h"

#include <algorithm>
#include <utility>

namespace gptc {
namespace {
namespace families {

using namespace std::string_literals;
using namespace keys::model;

FamilyKeys gpt2() {
  FamilyKeys family{
      .name = "gpt2",
      .architecture = "GPT2LMHeadModel",
      .form = "learned positions, LayerNorm before each branch, GELU",
      .defaults = {{vocabSize, int64_t{50257}},
                   {hiddenSize, int64_t{768}},
                   {intermediateSize, {}},
                   {numHiddenLayers, int64_t{12}},
                   {numAttentionHeads, int64_t{12}},
                   {maxPositionEmbeddings, int64_t{1024}},
                   {tieWordEmbeddings, true},
                   {initializerRange, 0.02},
                   {bias, true},
                   {activationFunction, "gelu_new"s},
                   {layerNormEpsilon, 1e-5},
                   {embdPdrop, 0.1},
                   {attnPdrop, 0.1},
                   {residPdrop, 0.1},
                   {scaleAttnWeights, true},
                   {bosTokenId, {}},
                   {eosTokenId, {}},
                   {padTokenId, {}}},
      .dropouts = {embdPdrop, attnPdrop, residPdrop},
      .exportedOnly = {padTokenId},
      .aliases = {{"model.n_embd", hiddenSize},
                  {"model.n_inner", intermediateSize},
                  {"model.n_layer", numHiddenLayers},
                  {"model.n_head", numAttentionHeads},
                  {"model.n_positions", maxPositionEmbeddings}},
      .unsupported = {{"model.scale_attn_by_inverse_layer_idx", false}},
      .files = {.transposed = true, .embedding = "transformer.wte.weight"},
      .finish = finishGpt2,
  };
  for (const auto &[spelling, canonical] : family.aliases)
    family.exportedAs[canonical] = spelling;
  return family;
}

/// Accepts `spelling` for a key, and exports the key under it.
void spell(FamilyKeys &family, KeyName key, const char *spelling) {
  family.aliases[spelling] = key;
  family.exportedAs[key] = spelling;
}

/// Accepts the rotary keys in `section`, where transformers 5 keeps them.
void nestRotaryKeys(FamilyKeys &family, std::string_view section) {
  for (const KeyName key : rotaryScalingKeys)
    family.aliases[strFormat("{}{}", section, key.substr(key.rfind('.')))] = key;
  family.aliases[strFormat("{}.type", section)] = ropeScalingRopeType;
  family.aliases[strFormat("{}.rope_theta", section)] = ropeTheta;
  family.aliases[strFormat("{}.partial_rotary_factor", section)] = partialRotaryFactor;
}

struct Description {
  std::string_view name, architecture, form;
};

/// The keys of a Llama-style family. `own` adds keys and replaces defaults.
FamilyKeys rotary(const Description &description, Settings own, Settings assumed = {}) {
  Settings extensions{{partialRotaryFactor, 1.0}, {ropeInterleave, false}};
  std::erase_if(extensions, [&](const auto &each) { return own.contains(each.first); });
  std::vector<std::string> sizes{intermediateSize, numKeyValueHeads, tieWordEmbeddings};
  for (const KeyName key :
       KeyNames{headDim, numLocalExperts, moeIntermediateSize, kvLoraRank, linearNumValueHeads})
    if (own.contains(key))
      sizes.push_back(key);
  own.insert({{vocabSize, int64_t{32000}},
              {hiddenSize, int64_t{4096}},
              {intermediateSize, int64_t{11008}},
              {numHiddenLayers, int64_t{32}},
              {numAttentionHeads, int64_t{32}},
              {maxPositionEmbeddings, int64_t{2048}},
              {tieWordEmbeddings, false},
              {initializerRange, 0.02},
              {rmsNormEps, 1e-6},
              {ropeTheta, 10000.0},
              {ropeScalingRopeType, "default"s},
              {attentionDropout, 0.0}});
  for (const KeyName key :
       KeyNames{initializer, numKeyValueHeads, headDim, partialRotaryFactor, ropeInterleave,
                slidingWindow, layerTypes, bosTokenId, eosTokenId, padTokenId})
    own.try_emplace(key);
  for (const KeyName key : rotaryScalingKeys)
    own.try_emplace(key);
  for (const auto &[key, value] : assumed)
    own.try_emplace(key);
  FamilyKeys family{
      .name = description.name,
      .architecture = description.architecture,
      .form = description.form,
      .defaults = std::move(own),
      .assumed = std::move(assumed),
      .dropouts = {attentionDropout},
      .extensions = std::move(extensions),
      .sizes = std::move(sizes),
      .aliases = {{"model.rope_scaling.rope_theta", ropeTheta},
                  {"model.rope_scaling.type", ropeScalingRopeType},
                  {"model.rope_scaling.partial_rotary_factor", partialRotaryFactor}},
      // The first matching entry applies. Keys that the family supports never reach this list.
      .unsupported = {{"model.hidden_act", "silu"s},
                      {attentionBias, description.name == "qwen2"},
                      {mlpBias, false},
                      {"model.clip_qkv"},
                      {useSlidingWindow, false},
                      {"model.use_mrope", false},
                      {"model.rope_interleaved", false},
                      {"model.use_bidirectional_attention", false},
                      {"model.rope_parameters", OtherJson{"{}"}},
                      {"model.rope_scaling", OtherJson{"{}"}}},
      .finish = finishRotaryModel,
  };
  nestRotaryKeys(family, "model.rope_parameters");
  return family;
}

/// Removes keys that `rotary` gives to every family.
FamilyKeys without(KeyNames keys, FamilyKeys family) {
  for (const KeyName key : keys) {
    family.defaults.erase(std::string(key));
    family.extensions.erase(std::string(key));
    std::erase(family.sizes, key);
    std::erase_if(family.aliases, [&](const auto &alias) { return alias.second == key; });
  }
  return family;
}

/// Gives sliding layers rotary frequencies of their own, which are never scaled.
FamilyKeys withLocalFrequencies(FamilyKeys family) {
  family.defaults.try_emplace(ropeLocalBaseFreq);
  nestRotaryKeys(family, "model.rope_parameters.full_attention");
  family.aliases["model.rope_parameters.sliding_attention.rope_theta"] = ropeLocalBaseFreq;
  family.unsupported.insert(family.unsupported.begin(),
                            {{"model.rope_parameters.sliding_attention.rope_type", "default"s},
                             {"model.rope_parameters.sliding_attention.type", "default"s}});
  // transformers does not look for this key in a layer type's section.
  return without({ropeScalingTruncate}, std::move(family));
}

FamilyKeys llama() {
  FamilyKeys family =
      rotary({"llama", "LlamaForCausalLM",
              "rotary positions, RMSNorm before each branch, grouped-query attention, SwiGLU"},
             {{attentionBias, false}, {mlpBias, false}});
  family.finish = finishWithoutWindow;
  return family;
}

FamilyKeys mistral() {
  return rotary(
      {"mistral", "MistralForCausalLM", "`llama` with a sliding window, and without biases"},
      {{intermediateSize, int64_t{14336}}, {maxPositionEmbeddings, int64_t{131072}}},
      {{numKeyValueHeads, int64_t{8}}, {slidingWindow, int64_t{4096}}});
}

FamilyKeys mixtral() {
  FamilyKeys family = rotary({"mixtral", "MixtralForCausalLM", "`mistral` with experts"},
                             {{intermediateSize, int64_t{14336}},
                              {maxPositionEmbeddings, int64_t{131072}},
                              {rmsNormEps, 1e-5},
                              {ropeTheta, 1e6},
                              {numLocalExperts, int64_t{8}}},
                             {{numKeyValueHeads, int64_t{8}}});
  family.aliases["model.num_experts"] = numLocalExperts;
  return family;
}

FamilyKeys olmo(const Description &description, Settings own, Settings assumed) {
  own.insert({{vocabSize, int64_t{50304}}, {rmsNormEps, 1e-5}, {attentionBias, false}});
  assumed.emplace(padTokenId, int64_t{1});
  return rotary(description, std::move(own), std::move(assumed));
}

FamilyKeys olmo2() {
  FamilyKeys family = olmo({"olmo2", "Olmo2ForCausalLM",
                            "`llama` with the norms on each branch's output, and an RMSNorm across "
                            "all heads of the queries and of the keys"},
                           {}, {});
  family.finish = finishWithoutWindow;
  return family;
}

FamilyKeys olmo3() {
  return withLocalFrequencies(olmo({"olmo3", "Olmo3ForCausalLM",
                                    "`olmo2` with a window in three layers of four; only the "
                                    "others scale their rotary frequencies"},
                                   {{ropeTheta, 5e5}}, {{slidingWindow, int64_t{4096}}}));
}

FamilyKeys qwen(const Description &description, Settings own) {
  own.insert({{vocabSize, int64_t{151936}},
              {intermediateSize, int64_t{22016}},
              {maxPositionEmbeddings, int64_t{32768}},
              {useSlidingWindow, false},
              {maxWindowLayers, int64_t{28}}});
  return rotary(description, std::move(own),
                {{numKeyValueHeads, int64_t{32}}, {slidingWindow, int64_t{4096}}});
}

FamilyKeys qwen2() {
  return qwen({"qwen2", "Qwen2ForCausalLM",
               "`llama` with biases on queries, keys and values only, and an optional window in "
               "its last layers"},
              {});
}

FamilyKeys qwen3() {
  return qwen(
      {"qwen3", "Qwen3ForCausalLM",
       "`qwen2` with an RMSNorm on each head of the queries and keys, in place of the biases"},
      {{headDim, int64_t{128}}, {attentionBias, false}});
}

FamilyKeys qwen3Moe() {
  FamilyKeys family = without(
      {layerTypes, maxWindowLayers},
      qwen({"qwen3_moe", "Qwen3MoeForCausalLM", "`qwen3` with experts in some layers or all"},
           {{hiddenSize, int64_t{2048}},
            {intermediateSize, int64_t{6144}},
            {numHiddenLayers, int64_t{24}},
            {attentionBias, false},
            {numLocalExperts, int64_t{128}},
            {numExpertsPerTok, int64_t{8}},
            {moeIntermediateSize, int64_t{768}},
            {normTopkProb, false},
            {decoderSparseStep, int64_t{1}},
            {mlpOnlyLayers, {}}}));
  family.assumed[numKeyValueHeads] = int64_t{4};
  spell(family, numLocalExperts, "model.num_experts");
  return family;
}

FamilyKeys qwen35Text() {
  FamilyKeys family =
      without({slidingWindow},
              rotary({"qwen3_5_text", "Qwen3_5ForCausalLM",
                      "gated DeltaNet in three layers of four. The others are `qwen3`'s, with a "
                      "gate on attention's output and a quarter of each head rotated"},
                     {{vocabSize, int64_t{248320}},
                      {intermediateSize, int64_t{12288}},
                      {numAttentionHeads, int64_t{16}},
                      {numKeyValueHeads, int64_t{4}},
                      {headDim, int64_t{256}},
                      {maxPositionEmbeddings, int64_t{32768}},
                      {attentionBias, false},
                      {partialRotaryFactor, 0.25},
                      {fullAttentionInterval, int64_t{4}},
                      {linearNumKeyHeads, int64_t{16}},
                      {linearNumValueHeads, int64_t{32}},
                      {linearKeyHeadDim, int64_t{128}},
                      {linearValueHeadDim, int64_t{128}},
                      {linearConvKernelDim, int64_t{4}}}));
  family.files = {.renamed = {{"model.language_model.", "model.", /*exported=*/false}},
                  .others = {"mtp.", "model.visual."}};
  return family;
}

/// The text model inside a model that also sees images.
FamilyKeys textPartOf(const Description &whole, FamilyKeys text, FileLayout files) {
  text.textPart = std::exchange(text.name, whole.name);
  text.architecture = whole.architecture;
  text.form = whole.form;
  text.files = std::move(files);
  text.files.embedding = "model.language_model.embed_tokens.weight";
  return text;
}

FamilyKeys qwen35() {
  return textPartOf(
      {"qwen3_5", "Qwen3_5ForConditionalGeneration", "its text part, a `qwen3_5_text`"},
      qwen35Text(), {.others = {"model.visual.", "mtp."}});
}

FamilyKeys gemma(const Description &description, Settings own, Settings assumed) {
  own.insert({{hiddenSize, int64_t{2304}},
              {intermediateSize, int64_t{9216}},
              {numHiddenLayers, int64_t{26}},
              {numAttentionHeads, int64_t{8}},
              {numKeyValueHeads, int64_t{4}},
              {headDim, int64_t{256}},
              {tieWordEmbeddings, true},
              {attentionBias, false},
              {activationFunction, "gelu_pytorch_tanh"s},
              {queryPreAttnScalar, int64_t{256}}});
  assumed.insert({{padTokenId, int64_t{0}}, {slidingWindow, int64_t{4096}}});
  FamilyKeys family = rotary(description, std::move(own), std::move(assumed));
  spell(family, activationFunction, "model.hidden_activation");
  family.disregarded = {"hidden_act"};
  return family;
}

FamilyKeys gemma2() {
  return gemma({"gemma2", "Gemma2ForCausalLM",
                "`llama` with GeGLU, norms of gain 1 + w on both sides of each branch, a scaled "
                "embedding, a window in every other layer, and caps on scores and logits"},
               {{vocabSize, int64_t{256000}}, {maxPositionEmbeddings, int64_t{8192}}},
               {{attnLogitSoftcapping, 50.0}, {finalLogitSoftcapping, 30.0}});
}

FamilyKeys gemma3Text() {
  FamilyKeys family = withLocalFrequencies(
      gemma({"gemma3_text", "Gemma3ForCausalLM",
             "`gemma2` with an RMSNorm on each head of the queries and keys in place of the cap on "
             "scores, and a window in five layers of six"},
            {{vocabSize, int64_t{262208}},
             {maxPositionEmbeddings, int64_t{131072}},
             {ropeTheta, 1e6},
             {ropeLocalBaseFreq, 1e4},
             {slidingWindowPattern, int64_t{6}},
             {finalLogitSoftcapping, {}}},
            {}));
  family.disregarded.insert(family.disregarded.end(),
                            {"attn_logit_softcapping", "_sliding_window_pattern"});
  return family;
}

FamilyKeys gemma3() {
  FamilyKeys family =
      textPartOf({"gemma3", "Gemma3ForConditionalGeneration", "its text part, a `gemma3_text`"},
                 without({finalLogitSoftcapping}, gemma3Text()),
                 {.renamed = {{"language_model.model.", "model.language_model."},
                              {"language_model.lm_head.", "lm_head."},
                              {"vision_tower.", "model.vision_tower."},
                              {"multi_modal_projector.", "model.multi_modal_projector."}},
                  .others = {"model.vision_tower.", "model.multi_modal_projector."}});
  family.disregarded.emplace_back("final_logit_softcapping");
  return family;
}

FamilyKeys phi3() {
  FamilyKeys family = without(
      {layerTypes},
      rotary({"phi3", "Phi3ForCausalLM",
              "`mistral` with queries, keys and values in one tensor, and gate and up in another"},
             {{vocabSize, int64_t{32064}},
              {hiddenSize, int64_t{3072}},
              {intermediateSize, int64_t{8192}},
              {maxPositionEmbeddings, int64_t{4096}},
              {rmsNormEps, 1e-5},
              {residPdrop, 0.0},
              {partialRotaryFactor, 1.0},
              {ropeScalingOriginalMaxPositionEmbeddings, int64_t{4096}}},
             {{padTokenId, int64_t{32000}}}));
  spell(family, ropeScalingOriginalMaxPositionEmbeddings, "model.original_max_position_embeddings");
  family.exportedAs[ropeScalingRopeType] = "model.rope_scaling.type";
  family.dropouts.push_back(residPdrop);
  family.disregarded = {"auto_map"};
  family.finish = finishPhi3;
  return family;
}

FamilyKeys smollm3() {
  return rotary(
      {"smollm3", "SmolLM3ForCausalLM", "`llama` with no positions in every fourth layer"},
      {{vocabSize, int64_t{128256}},
       {hiddenSize, int64_t{2048}},
       {numHiddenLayers, int64_t{36}},
       {numAttentionHeads, int64_t{16}},
       {maxPositionEmbeddings, int64_t{32768}},
       {tieWordEmbeddings, true},
       {ropeTheta, 2e6},
       {attentionBias, false},
       {mlpBias, false},
       {useSlidingWindow, false},
       {noRopeLayers, {}},
       {noRopeLayerInterval, int64_t{4}}},
      {{numKeyValueHeads, int64_t{4}}, {padTokenId, int64_t{128004}}});
}

FamilyKeys gptNeoX() {
  FamilyKeys family = without(
      {rmsNormEps, numKeyValueHeads, headDim, slidingWindow, layerTypes, initializer},
      rotary(
          {"gpt_neox", "GPTNeoXForCausalLM",
           "LayerNorm, biases, GELU, a quarter of each head rotated, and attention beside the MLP"},
          {{vocabSize, int64_t{50432}},
           {hiddenSize, int64_t{6144}},
           {intermediateSize, int64_t{24576}},
           {numHiddenLayers, int64_t{44}},
           {numAttentionHeads, int64_t{64}},
           {layerNormEpsilon, 1e-5},
           {activationFunction, "gelu"s},
           {residPdrop, 0.0},
           {attentionBias, true},
           {partialRotaryFactor, 0.25},
           {useParallelResidual, true}}));
  spell(family, layerNormEpsilon, "model.layer_norm_eps");
  spell(family, activationFunction, "model.hidden_act");
  spell(family, residPdrop, "model.hidden_dropout");
  spell(family, partialRotaryFactor, "model.rotary_pct");
  spell(family, ropeTheta, "model.rotary_emb_base");
  family.dropouts.push_back(residPdrop);
  family.exportedOnly = {padTokenId};
  family.files = {.renamed = {{"embed_out.", "lm_head."}}, .embedding = "gpt_neox.embed_in.weight"};
  return family;
}

FamilyKeys gptOss() {
  FamilyKeys family = rotary({"gpt_oss", "GptOssForCausalLM",
                              "experts with biases and a clamped SwiGLU, attention sinks, a window "
                              "in every other layer, and YaRN"},
                             {{vocabSize, int64_t{201088}},
                              {hiddenSize, int64_t{2880}},
                              {intermediateSize, int64_t{2880}},
                              {numHiddenLayers, int64_t{36}},
                              {numAttentionHeads, int64_t{64}},
                              {headDim, int64_t{64}},
                              {maxPositionEmbeddings, int64_t{131072}},
                              {rmsNormEps, 1e-5},
                              {ropeTheta, 1.5e5},
                              {attentionBias, true},
                              {numLocalExperts, int64_t{128}},
                              {numExpertsPerTok, int64_t{4}}},
                             {{numKeyValueHeads, int64_t{8}},
                              {slidingWindow, int64_t{128}},
                              {ropeScalingRopeType, "yarn"s}});
  family.aliases["model.num_experts"] = numLocalExperts;
  family.disregarded = {"hidden_act"};
  family.finish = finishGptOss;
  return family;
}

FamilyKeys deepseekV3() {
  FamilyKeys family =
      without({headDim, partialRotaryFactor, slidingWindow, layerTypes},
              rotary({"deepseek_v3", "DeepseekV3ForCausalLM",
                      "latent attention, and after the first layers, shared experts beside experts "
                      "that are chosen by sigmoids and a balancing bias"},
                     {{vocabSize, int64_t{129280}},
                      {hiddenSize, int64_t{7168}},
                      {intermediateSize, int64_t{18432}},
                      {numHiddenLayers, int64_t{61}},
                      {numAttentionHeads, int64_t{128}},
                      {maxPositionEmbeddings, int64_t{4096}},
                      {attentionBias, false},
                      {kvLoraRank, int64_t{512}},
                      {qkNopeHeadDim, int64_t{128}},
                      {qkRopeHeadDim, int64_t{64}},
                      {vHeadDim, int64_t{128}},
                      {ropeInterleave, true},
                      {firstKDenseReplace, int64_t{3}},
                      {numLocalExperts, int64_t{256}},
                      {numExpertsPerTok, int64_t{8}},
                      {moeIntermediateSize, int64_t{2048}},
                      {nSharedExperts, int64_t{1}},
                      {nGroup, int64_t{8}},
                      {topkGroup, int64_t{4}},
                      {normTopkProb, true},
                      {routedScalingFactor, 2.5},
                      {routerBiasUpdateRate, 1e-3},
                      {outputRouterLogits, false}},
                     {{qLoraRank, int64_t{1536}}}));
  spell(family, numLocalExperts, "model.n_routed_experts");
  family.disregarded = {"auto_map", "head_dim", "qk_head_dim"};
  family.files.predictionLayers = true;
  family.unsupported.insert(family.unsupported.end(), {{"model.scoring_func", "sigmoid"s},
                                                       {"model.topk_method", "noaux_tc"s},
                                                       {"model.moe_layer_freq", 1.0}});
  family.alwaysExported = {{"model.scoring_func", "sigmoid"s},
                           {"model.topk_method", "noaux_tc"s},
                           {"model.moe_layer_freq", int64_t{1}}};
  return family;
}

/// The keys of a custom graph. The compiler infers the vocabulary and hidden sizes from the graph.
FamilyKeys ofGraph() {
  return {.name = "graph",
          .architecture = "",
          .form = "",
          .defaults = {{vocabSize, {}}, {hiddenSize, {}}},
          .dropouts = {},
          .aliases = {},
          .unsupported = {},
          .finish = finishGraph};
}

std::vector<FamilyKeys> makeAll() {
  std::vector<FamilyKeys> all{gpt2(),       gptNeoX(), llama(),  mistral(),   mixtral(),
                              phi3(),       smollm3(), olmo2(),  olmo3(),     gemma2(),
                              gemma3Text(), gemma3(),  qwen2(),  qwen3(),     qwen3Moe(),
                              qwen35Text(), qwen35(),  gptOss(), deepseekV3()};
  for (FamilyKeys &family : all) {
    for (const KeyName key : expertKeys)
      family.defaults.try_emplace(key);
    if (family.defaults.contains(normTopkProb)) // It says the same.
      family.defaults.erase(routerSoftmax);
  }
  all.push_back(ofGraph());
  return all;
}

} // namespace families
} // namespace

std::span<const FamilyKeys> allFamilies() {
  static const std::vector<FamilyKeys> all = families::makeAll();
  return all;
}

} // namespace gptc
