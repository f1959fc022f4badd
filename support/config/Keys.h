// The name, type and phase of every configuration key. ConfigKeys.cpp gives each one its range, its
// default and its help.
#pragma once

#include "support/config/TypedKey.h"

namespace gptc::keys {

namespace model {
inline constexpr RunKey<std::string> from{"model.from"};
inline constexpr ExportKey<std::string> hubName{"model.hub_name"};
inline constexpr ExportKey<std::string> hubCommit{"model.hub_commit"};
inline constexpr RunKey<Strings> newParameters{"model.new_parameters"};
inline constexpr CompileKey<std::string> quantize{"model.quantize"};
inline constexpr CompileKey<bool> doubleQuantize{"model.double_quantize"};
inline constexpr CompileKey<Strings> quantizeSkip{"model.quantize_skip"};
inline constexpr CompileKey<std::string> modelType{"model.model_type"};
inline constexpr RunKey<std::string> graph{"model.graph"};
inline constexpr CompileKey<std::string> graphSource{"model.graph_source"};
inline constexpr CompileKey<NamedIntegers> sizes{"model.sizes"};
inline constexpr CompileKey<int64_t> vocabSize{"model.vocab_size"};
inline constexpr CompileKey<int64_t> hiddenSize{"model.hidden_size"};
inline constexpr CompileKey<int64_t> intermediateSize{"model.intermediate_size"};
inline constexpr CompileKey<int64_t> numHiddenLayers{"model.num_hidden_layers"};
inline constexpr CompileKey<int64_t> numAttentionHeads{"model.num_attention_heads"};
inline constexpr CompileKey<int64_t> maxPositionEmbeddings{"model.max_position_embeddings"};
inline constexpr CompileKey<bool> tieWordEmbeddings{"model.tie_word_embeddings"};
inline constexpr CompileKey<double> initializerRange{"model.initializer_range"};
inline constexpr CompileKey<std::string> initializer{"model.initializer"};
inline constexpr CompileKey<bool> bias{"model.bias"};
inline constexpr CompileKey<std::string> activationFunction{"model.activation_function"};
inline constexpr CompileKey<double> layerNormEpsilon{"model.layer_norm_epsilon"};
inline constexpr CompileKey<double> embdPdrop{"model.embd_pdrop"};
inline constexpr CompileKey<double> attnPdrop{"model.attn_pdrop"};
inline constexpr CompileKey<double> residPdrop{"model.resid_pdrop"};
inline constexpr CompileKey<bool> scaleAttnWeights{"model.scale_attn_weights"};
inline constexpr CompileKey<int64_t> numKeyValueHeads{"model.num_key_value_heads"};
inline constexpr CompileKey<int64_t> headDim{"model.head_dim"};
inline constexpr CompileKey<double> rmsNormEps{"model.rms_norm_eps"};
inline constexpr CompileKey<double> ropeTheta{"model.rope_theta"};
inline constexpr CompileKey<std::string> ropeScalingRopeType{"model.rope_scaling.rope_type"};
inline constexpr CompileKey<double> ropeScalingFactor{"model.rope_scaling.factor"};
inline constexpr CompileKey<double> ropeScalingLowFreqFactor{"model.rope_scaling.low_freq_factor"};
inline constexpr CompileKey<double> ropeScalingHighFreqFactor{
    "model.rope_scaling.high_freq_factor"};
inline constexpr CompileKey<int64_t> ropeScalingOriginalMaxPositionEmbeddings{
    "model.rope_scaling.original_max_position_embeddings"};
inline constexpr CompileKey<double> ropeScalingAttentionFactor{
    "model.rope_scaling.attention_factor"};
inline constexpr CompileKey<double> ropeScalingBetaFast{"model.rope_scaling.beta_fast"};
inline constexpr CompileKey<double> ropeScalingBetaSlow{"model.rope_scaling.beta_slow"};
inline constexpr CompileKey<double> ropeScalingMscale{"model.rope_scaling.mscale"};
inline constexpr CompileKey<double> ropeScalingMscaleAllDim{"model.rope_scaling.mscale_all_dim"};
inline constexpr CompileKey<bool> ropeScalingTruncate{"model.rope_scaling.truncate"};
inline constexpr CompileKey<Numbers> ropeScalingShortFactor{"model.rope_scaling.short_factor"};
inline constexpr CompileKey<Numbers> ropeScalingLongFactor{"model.rope_scaling.long_factor"};
inline constexpr CompileKey<double> ropeLocalBaseFreq{"model.rope_local_base_freq"};
inline constexpr CompileKey<double> partialRotaryFactor{"model.partial_rotary_factor"};
inline constexpr CompileKey<bool> ropeInterleave{"model.rope_interleave"};
inline constexpr CompileKey<Numbers> noRopeLayers{"model.no_rope_layers"};
inline constexpr CompileKey<int64_t> noRopeLayerInterval{"model.no_rope_layer_interval"};
inline constexpr CompileKey<int64_t> queryPreAttnScalar{"model.query_pre_attn_scalar"};
inline constexpr CompileKey<double> attnLogitSoftcapping{"model.attn_logit_softcapping"};
inline constexpr CompileKey<double> finalLogitSoftcapping{"model.final_logit_softcapping"};
inline constexpr CompileKey<bool> useParallelResidual{"model.use_parallel_residual"};
inline constexpr CompileKey<int64_t> qLoraRank{"model.q_lora_rank"};
inline constexpr CompileKey<int64_t> kvLoraRank{"model.kv_lora_rank"};
inline constexpr CompileKey<int64_t> qkNopeHeadDim{"model.qk_nope_head_dim"};
inline constexpr CompileKey<int64_t> qkRopeHeadDim{"model.qk_rope_head_dim"};
inline constexpr CompileKey<int64_t> vHeadDim{"model.v_head_dim"};
inline constexpr CompileKey<int64_t> linearNumKeyHeads{"model.linear_num_key_heads"};
inline constexpr CompileKey<int64_t> linearNumValueHeads{"model.linear_num_value_heads"};
inline constexpr CompileKey<int64_t> linearKeyHeadDim{"model.linear_key_head_dim"};
inline constexpr CompileKey<int64_t> linearValueHeadDim{"model.linear_value_head_dim"};
inline constexpr CompileKey<int64_t> linearConvKernelDim{"model.linear_conv_kernel_dim"};
inline constexpr CompileKey<bool> attentionBias{"model.attention_bias"};
inline constexpr CompileKey<bool> mlpBias{"model.mlp_bias"};
inline constexpr CompileKey<double> attentionDropout{"model.attention_dropout"};
inline constexpr CompileKey<int64_t> numLocalExperts{"model.num_local_experts"};
inline constexpr CompileKey<int64_t> numExpertsPerTok{"model.num_experts_per_tok"};
inline constexpr CompileKey<std::string> routerSoftmax{"model.router_softmax"};
inline constexpr CompileKey<bool> outputRouterLogits{"model.output_router_logits"};
inline constexpr CompileKey<double> routerAuxLossCoef{"model.router_aux_loss_coef"};
inline constexpr CompileKey<std::string> routerAuxLossConvention{
    "model.router_aux_loss_convention"};
inline constexpr CompileKey<std::string> routerAuxLossScope{"model.router_aux_loss_scope"};
inline constexpr CompileKey<double> routerZLossCoef{"model.router_z_loss_coef"};
inline constexpr CompileKey<int64_t> moeIntermediateSize{"model.moe_intermediate_size"};
inline constexpr CompileKey<bool> normTopkProb{"model.norm_topk_prob"};
inline constexpr CompileKey<int64_t> decoderSparseStep{"model.decoder_sparse_step"};
inline constexpr CompileKey<Numbers> mlpOnlyLayers{"model.mlp_only_layers"};
inline constexpr CompileKey<int64_t> firstKDenseReplace{"model.first_k_dense_replace"};
inline constexpr CompileKey<int64_t> nSharedExperts{"model.n_shared_experts"};
inline constexpr CompileKey<int64_t> nGroup{"model.n_group"};
inline constexpr CompileKey<int64_t> topkGroup{"model.topk_group"};
inline constexpr CompileKey<double> routedScalingFactor{"model.routed_scaling_factor"};
inline constexpr CompileKey<double> routerBiasUpdateRate{"model.router_bias_update_rate"};
inline constexpr CompileKey<int64_t> padTokenId{"model.pad_token_id"};
inline constexpr ExportKey<int64_t> bosTokenId{"model.bos_token_id"};
inline constexpr ExportKey<TokenIds> eosTokenId{"model.eos_token_id"};
inline constexpr CompileKey<int64_t> slidingWindow{"model.sliding_window"};
inline constexpr CompileKey<bool> useSlidingWindow{"model.use_sliding_window"};
inline constexpr CompileKey<int64_t> maxWindowLayers{"model.max_window_layers"};
inline constexpr CompileKey<Strings> layerTypes{"model.layer_types"};
inline constexpr CompileKey<int64_t> slidingWindowPattern{"model.sliding_window_pattern"};
inline constexpr CompileKey<int64_t> fullAttentionInterval{"model.full_attention_interval"};
} // namespace model

namespace lora {
inline constexpr CompileKey<int64_t> rank{"lora.rank"};
inline constexpr CompileKey<double> alpha{"lora.alpha"};
inline constexpr CompileKey<double> dropout{"lora.dropout"};
inline constexpr CompileKey<bool> useRslora{"lora.use_rslora"};
inline constexpr CompileKey<Strings> targets{"lora.targets"};
inline constexpr CompileKey<Strings> modulesToSave{"lora.modules_to_save"};
inline constexpr RunKey<std::string> from{"lora.from"};
} // namespace lora

namespace data {
inline constexpr RunKey<DataSources> train{"data.train"};
inline constexpr RunKey<DataSources> validation{"data.validation"};
inline constexpr RunKey<DataSources> test{"data.test"};
inline constexpr RunKey<Numbers> split{"data.split"};
inline constexpr RunKey<std::string> tokenizer{"data.tokenizer"};
inline constexpr RunKey<std::string> format{"data.format"};
inline constexpr RunKey<std::string> field{"data.field"};
inline constexpr RunKey<bool> appendEos{"data.append_eos"};
inline constexpr RunKey<std::string> order{"data.order"};
inline constexpr RunKey<int64_t> ignoreToken{"data.ignore_token"};
inline constexpr RunKey<std::string> chatTemplate{"data.chat_template"};
inline constexpr RunKey<std::string> trainOn{"data.train_on"};
inline constexpr RunKey<bool> pack{"data.pack"};
inline constexpr RunKey<std::string> tooLong{"data.too_long"};
inline constexpr CompileKey<bool> maskDocuments{"data.mask_documents"};
inline constexpr RunKey<int64_t> documentEnd{"data.document_end"};
} // namespace data

namespace train {
inline constexpr CompileKey<int64_t> seqLen{"train.seq_len"};
inline constexpr CompileKey<int64_t> globalBatch{"train.global_batch"};
inline constexpr CompileKey<int64_t> microBatch{"train.micro_batch"};
inline constexpr CompileKey<std::string> objective{"train.objective"};
inline constexpr CompileKey<Strings> freeze{"train.freeze"};
inline constexpr CompileKey<std::string> precision{"train.precision"};
inline constexpr CompileKey<bool> tf32{"train.tf32"};
inline constexpr CompileKey<bool> deterministic{"train.deterministic"};
inline constexpr RunKey<double> lossScaleInitial{"train.loss_scale.initial"};
inline constexpr RunKey<int64_t> lossScaleWindow{"train.loss_scale.window"};
inline constexpr RunKey<int64_t> lossScaleHysteresis{"train.loss_scale.hysteresis"};
inline constexpr RunKey<double> lossScaleMin{"train.loss_scale.min"};
inline constexpr RunKey<int64_t> steps{"train.steps"};
inline constexpr RunKey<double> epochs{"train.epochs"};
inline constexpr RunKey<int64_t> tokens{"train.tokens"};
inline constexpr RunKey<double> maxMinutes{"train.max_minutes"};
inline constexpr RunKey<int64_t> seed{"train.seed"};
} // namespace train

namespace dpo {
inline constexpr CompileKey<double> beta{"dpo.beta"};
} // namespace dpo

namespace objective {
inline constexpr RunKey<std::string> graph{"objective.graph"};
inline constexpr CompileKey<std::string> graphSource{"objective.graph_source"};
} // namespace objective

namespace distill {
inline constexpr RunKey<std::string> teacher{"distill.teacher"};
inline constexpr CompileKey<std::string> teacherModel{"distill.teacher_model"};
inline constexpr CompileKey<double> temperature{"distill.temperature"};
inline constexpr CompileKey<double> weight{"distill.weight"};
} // namespace distill

namespace optimizer {
inline constexpr CompileKey<std::string> kind{"optimizer.kind"};
inline constexpr RunKey<std::string> graph{"optimizer.graph"};
inline constexpr CompileKey<std::string> graphSource{"optimizer.graph_source"};
inline constexpr CompileKey<ParameterGroups> groups{"optimizer.groups"};
inline constexpr RunKey<double> momentum{"optimizer.momentum"};
inline constexpr RunKey<double> lr{"optimizer.lr"};
inline constexpr RunKey<std::string> schedule{"optimizer.schedule"};
inline constexpr RunKey<double> minLr{"optimizer.min_lr"};
inline constexpr RunKey<double> warmupSteps{"optimizer.warmup_steps"};
inline constexpr RunKey<double> warmupRatio{"optimizer.warmup_ratio"};
inline constexpr RunKey<std::string> warmupShape{"optimizer.warmup_shape"};
inline constexpr RunKey<double> warmupFrom{"optimizer.warmup_from"};
inline constexpr RunKey<int64_t> delaySteps{"optimizer.delay_steps"};
inline constexpr RunKey<double> decayStart{"optimizer.decay_start"};
inline constexpr RunKey<double> decaySteps{"optimizer.decay_steps"};
inline constexpr RunKey<double> decayToward{"optimizer.decay_toward"};
inline constexpr RunKey<Numbers> betas{"optimizer.betas"};
inline constexpr RunKey<double> eps{"optimizer.eps"};
inline constexpr RunKey<double> weightDecay{"optimizer.weight_decay"};
inline constexpr CompileKey<bool> decayVectors{"optimizer.decay_vectors"};
inline constexpr RunKey<double> clip{"optimizer.clip"};
} // namespace optimizer

namespace target {
inline constexpr CompileKey<std::string> kind{"target.kind"};
inline constexpr CompileKey<std::string> device{"target.device"};
inline constexpr CompileKey<int64_t> devices{"target.devices"};
inline constexpr CompileKey<int64_t> devicesPerNode{"target.devices_per_node"};
inline constexpr CompileKey<int64_t> threads{"target.threads"};
inline constexpr CompileKey<std::string> bf16{"target.bf16"};
inline constexpr CompileKey<std::string> link{"target.link"};
inline constexpr CompileKey<double> networkGbps{"target.network_gbps"};
} // namespace target

namespace hardware {
inline constexpr CompileKey<int64_t> sm{"hardware.sm"};
inline constexpr CompileKey<int64_t> memory{"hardware.memory"};
inline constexpr CompileKey<double> fp32Tflops{"hardware.fp32_tflops"};
inline constexpr CompileKey<double> tf32Tflops{"hardware.tf32_tflops"};
inline constexpr CompileKey<double> halfTflops{"hardware.half_tflops"};
inline constexpr CompileKey<int64_t> memoryBandwidth{"hardware.memory_bandwidth"};
inline constexpr CompileKey<int64_t> linkBandwidth{"hardware.link_bandwidth"};
inline constexpr CompileKey<int64_t> hostLinkBandwidth{"hardware.host_link_bandwidth"};
inline constexpr CompileKey<int64_t> hostMemoryBandwidth{"hardware.host_memory_bandwidth"};
} // namespace hardware

namespace parallel {
inline constexpr CompileKey<int64_t> tensor{"parallel.tensor"};
inline constexpr CompileKey<int64_t> context{"parallel.context"};
inline constexpr CompileKey<int64_t> expert{"parallel.expert"};
inline constexpr CompileKey<int64_t> pipeline{"parallel.pipeline"};
inline constexpr CompileKey<int64_t> interleave{"parallel.interleave"};
inline constexpr CompileKey<bool> deferWeightGradients{"parallel.defer_weight_gradients"};
inline constexpr CompileKey<int64_t> zero{"parallel.zero"};
inline constexpr CompileKey<int64_t> bucketSize{"parallel.bucket_size"};
inline constexpr CompileKey<int64_t> prefetch{"parallel.prefetch"};
inline constexpr CompileKey<int64_t> keepWhole{"parallel.keep_whole"};
inline constexpr RunKey<double> timeoutSeconds{"parallel.timeout_seconds"};
} // namespace parallel

namespace cuda {
inline constexpr CompileKey<bool> cudnn{"cuda.cudnn"};
inline constexpr CompileKey<bool> cutlass{"cuda.cutlass"};
inline constexpr RunKey<bool> graphs{"cuda.graphs"};
inline constexpr RunKey<bool> tune{"cuda.tune"};
inline constexpr RunKey<bool> check{"cuda.check"};
} // namespace cuda

namespace memory {
inline constexpr CompileKey<int64_t> budget{"memory.budget"};
inline constexpr CompileKey<int64_t> hostBudget{"memory.host_budget"};
inline constexpr CompileKey<int64_t> lossChunk{"memory.loss_chunk"};
inline constexpr CompileKey<std::string> recompute{"memory.recompute"};
inline constexpr CompileKey<int64_t> recomputeBytes{"memory.recompute_bytes"};
inline constexpr CompileKey<int64_t> recomputeLayers{"memory.recompute_layers"};
inline constexpr CompileKey<Strings> offload{"memory.offload"};
inline constexpr CompileKey<int64_t> tileSize{"memory.tile_size"};
} // namespace memory

namespace eval {
inline constexpr RunKey<int64_t> every{"eval.every"};
inline constexpr RunKey<int64_t> batches{"eval.batches"};
} // namespace eval

namespace log {
inline constexpr RunKey<int64_t> every{"log.every"};
inline constexpr RunKey<std::string> wandb{"log.wandb"};
} // namespace log

namespace checkpoint {
inline constexpr RunKey<bool> enabled{"checkpoint.enabled"};
inline constexpr RunKey<int64_t> every{"checkpoint.every"};
inline constexpr RunKey<double> everyMinutes{"checkpoint.every_minutes"};
inline constexpr RunKey<bool> background{"checkpoint.background"};
inline constexpr RunKey<int64_t> keep{"checkpoint.keep"};
} // namespace checkpoint

namespace compiler {
inline constexpr CompileKey<bool> backward{"compiler.backward"};
inline constexpr CompileKey<bool> generate{"compiler.generate"};
inline constexpr CompileKey<bool> fuse{"compiler.fuse"};
inline constexpr CompileKey<bool> epilogues{"compiler.epilogues"};
inline constexpr CompileKey<bool> foldAccumulation{"compiler.fold_accumulation"};
inline constexpr CompileKey<bool> rematerialize{"compiler.rematerialize"};
inline constexpr CompileKey<bool> overlap{"compiler.overlap"};
inline constexpr CompileKey<bool> inPlace{"compiler.in_place"};
inline constexpr CompileKey<bool> reuseMemory{"compiler.reuse_memory"};
} // namespace compiler

namespace debug {
inline constexpr CompileKey<bool> sanitize{"debug.sanitize"};
inline constexpr RunKey<bool> separateBuffers{"debug.separate_buffers"};
inline constexpr RunKey<std::string> gradients{"debug.gradients"};
} // namespace debug

/// A key that names a graph's file, and the key that holds the file's text.
struct GraphKeys {
  RunKey<std::string> file;
  CompileKey<std::string> source;
};
inline constexpr GraphKeys modelGraph{model::graph, model::graphSource};
inline constexpr GraphKeys objectiveGraph{objective::graph, objective::graphSource};
inline constexpr GraphKeys optimizerGraph{optimizer::graph, optimizer::graphSource};
inline constexpr GraphKeys allGraphs[] = {modelGraph, objectiveGraph, optimizerGraph};

/// The keys that say how one run initializes or stores its weights, rather than what its model is.
inline constexpr KeyName startKeys[] = {
    model::from,     model::hubName,        model::hubCommit,   model::newParameters,
    model::quantize, model::doubleQuantize, model::quantizeSkip};

} // namespace gptc::keys
