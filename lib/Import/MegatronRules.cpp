// Megatron flags with no gptc counterpart. Those that would change the training are refused, and
// the rest are reported as needless.
#include "Megatron.h"

namespace gptc {

static void refuseWhatIsMissing(Source &flags) {
  flags.refuse("--fp8*",
               "gptc's FP8 has scales of its own; drop this, and set 'train.precision' to fp8");
  flags.refuse("--fp4*", "gptc computes in 8 bits or more");
  flags.refuse("--rampup-batch-size --decrease-batch-size-if-needed",
               "gptc's global batch is constant");
  flags.refuse("--reset-position-ids --reset-attention-mask",
               "to keep documents apart, remove it and set 'data.mask_documents' and "
               "'data.document_end'; a document's first token is then no target");
  flags.refuse("--window-size --window-attn-skip-freq --no-rope-freq --multi-latent-attention "
               "--rotary-seq-len-interpolation-factor",
               "no family has that with the other flags; 'model.graph' may be able to describe it");
  flags.refuse("--rotary-percent", "latent attention rotates all of its rotary lanes", 1);
  flags.refuse("--rope-type", "gptc has Megatron's YaRN only with latent attention", "rope");
  flags.refuse("--eod-mask-loss",
               "gptc can ignore a target ('data.ignore_token'), but not what follows one");
  flags.refuse("--squared-relu --quick-geglu --geglu --mtp-num-layers "
               "--apply-residual-connection-post-layernorm --init-method-xavier-uniform --spec "
               "--embedding-init-method-std --hybrid-*",
               "no family has that; 'model.graph' may be able to describe it");
  flags.refuse(
      "--moe-expert-capacity-factor --moe-pad-expert-input-to-capacity --moe-token-dropping",
      "gptc drops no token");
  flags.refuse(
      "--moe-shared-expert-intermediate-size --moe-router-num-groups "
      "--moe-router-group-topk --moe-router-enable-expert-bias --moe-router-topk-scaling-factor",
      "gptc has that only with --multi-latent-attention");
  flags.refuse("--moe-input-jitter-eps --moe-router-force-load-balancing",
               "gptc routes by the router's scores alone");
  flags.refuse("--moe-router-score-function",
               "without --multi-latent-attention, gptc's router takes a softmax", "softmax");
  flags.refuse("--moe-layer-freq", "without --qk-layernorm, gptc has experts in every layer", 1);
  flags.refuse("--optimizer", because::otherOptimizer, "adam");
  flags.refuse("--exp-avg-dtype --exp-avg-sq-dtype --main-params-dtype --main-grads-dtype",
               "gptc's optimizer is in fp32", "fp32");
  flags.refuse("--decoupled-lr --decoupled-min-lr",
               "for a rate of their own, name the embedding and the head in 'optimizer.groups'");
  flags.refuse("--weight-decay-incr-style", "gptc's weight decay is constant", "constant");
  flags.refuse("--start-weight-decay --end-weight-decay", "gptc's weight decay is constant");
}

void applyMegatronRules(Source &flags) {
  refuseWhatIsMissing(flags);
  flags.needless(
      "--use-mcore-models --use-legacy-models --transformer-impl --use-flash-attn "
      "--use-flash-attn-* --attention-backend --*-fusion --no-persist-layer-norm "
      "--cross-entropy-fusion-impl --moe-grouped-gemm --moe-use-legacy-grouped-gemm "
      "--enable-cuda-graph --cuda-graph-* --te-rng-tracker --use-cpu-initialization "
      "--init-model-with-meta-device --manual-gc --manual-gc-interval --enable-experimental "
      "--empty-unused-memory-level --cpu-torch-adam --use-precision-aware-optimizer",
      because::compiled);
  flags.needless(
      "--attention-softmax-in-fp32 --accumulate-allreduce-grads-in-fp32 --fp32-allreduce "
      "--apply-query-key-layer-scaling --no-query-key-layer-scaling --moe-router-dtype "
      "--fp16-lm-cross-entropy --grad-reduce-in-bf16",
      "gptc always takes softmaxes, routing and sums of gradients in fp32");
  flags.needless("--apply-layernorm-1p", "gains that start at 1 train alike");
  flags.needless("--calculate-per-token-loss",
                 "gptc's loss is always the mean over the global batch");
  flags.needless("--deterministic-mode", "gptc's reruns are always bit-identical");
  flags.needless(
      "--deepspeed --distributed-backend --DDP-impl --local-rank --sequence-parallel "
      "--overlap-* --no-overlap-* --tp-comm-* --ddp-* --no-async-tensor-model-parallel-allreduce "
      "--use-contiguous-buffers-in-ddp --no-pipeline-parallel "
      "--decoder-first-pipeline-num-layers --decoder-last-pipeline-num-layers "
      "--pipeline-model-parallel-layout --account-for-*-in-pipeline-split "
      "--no-scatter-gather-tensors-in-pipeline --cp-comm-type --disable-gloo-process-groups "
      "--optimizer-offload-fraction "
      "--expert-tensor-parallel-size --moe-token-dispatcher-type --moe-enable-deepep "
      "--moe-shared-expert-overlap "
      "--zero-reduce-scatter --zero-contigious-gradients --zero-reduce-bucket-size "
      "--zero-allgather-bucket-size --remote-device --use-pin-memory --lazy-mpu-init "
      "--deepspeed-activation-checkpointing --partition-activations --synchronize-each-layer "
      "--contigious-checkpointing --distribute-checkpointed-activations "
      "--distribute-saved-activations --scattered-embeddings --split-transformers",
      because::scheduled);
  flags.needless(
      "--checkpoint-num-layers --recompute-method --recompute-num-layers --recompute-modules "
      "--recompute-activations --moe-layer-recompute --memory-centric-tiled-linear --tile-factor",
      "gptc chooses what to recompute and to tile, as the memory requires");
  flags.needless(
      "--data-impl --data-cache-path --dataloader-type --num-workers --mmap-warmup "
      "--no-mmap-bin-files --num-dataset-builder-threads --no-create-attention-mask-in-dataloader "
      "--no-data-sharding --tiktoken-* --trust-remote-code",
      "gptc maps the token files, and needs no index of its own");
  flags.needless("--save", because::folder);
  flags.needless(
      "--ckpt-* --auto-detect-ckpt-format --use-dist-ckpt --dist-ckpt-* --async-save "
      "--no-save-optim --no-save-rng --no-load-optim --no-load-rng --save-retain-interval "
      "--override-lr-scheduler --override-opt-param-scheduler --use-checkpoint-lr-scheduler "
      "--use-checkpoint-opt-param-scheduler --exit-on-missing-checkpoint "
      "--no-ckpt-* --use-persistent-ckpt-worker",
      because::saved);
  flags.needless("--exit-signal-handler --exit-interval --adlr-autoresume*",
                 "gptc saves and stops on a signal, or after 'train.max_minutes'");
  flags.needless(
      "--tensorboard-* --wandb-* --log-* --no-log-* --timing-log-* --moe-per-layer-logging "
      "--no-one-logger --one-logger-* --logging-level",
      because::logged);
  flags.needless("--profile --profile-* --use-pytorch-profiler --record-memory-history",
                 because::profiled);
  flags.needless("--no-check-for-nan-in-loss-and-grad --rerun-mode", "gptc's check costs nothing");
}

} // namespace gptc
