// Axolotl's settings that gptc has no counterpart for: each is harmless, or refused.
#include "Axolotl.h"
#include "support/base/Format.h"

namespace gptc::axolotl {

static void checkPlugins(Source &source) {
  const std::set<std::string> harmless{"CutCrossEntropyPlugin", "ExpertParallelPlugin",
                                       "KernelsPlugin", "LigerPlugin", "SwanLabPlugin"};
  for (const std::string &plugin : takeWords(source, "plugins")) {
    const std::string name = plugin.substr(plugin.rfind('.') + 1);
    if (harmless.contains(name))
      source.out.noteNeedless(name, name == "SwanLabPlugin" ? because::logged : because::compiled);
    else
      source.out.refuse(strFormat("plugins has {}, and gptc runs no code of Axolotl's", plugin));
  }
}

static void refuseOtherTraining(Source &source) {
  source.refuse("reward_model process_reward_model use_eaft liger_use_token_scaling",
                "gptc has no reward training, and no such loss");
  source.needless("rl_beta dpo_* kto_* orpo_* simpo_* cpo_* trl.* vllm.* ebft.* eaft_* num_labels "
                  "center_rewards_coefficient max_prompt_len precompute_ref_log_probs",
                  because::unused);
  source.refuse("processor_type is_multimodal freeze_mm_modules image_*",
                "gptc trains only on text");
  source.refuse("gptq qat.* quantize_moe_experts use_onebitllms",
                "gptc quantizes only to NF4, with adapter qlora");
  source.needless("gptq_* model_quantization_config_kwargs.* quantization.*", because::unused);
  source.refuse("fp8", "for gptc's own FP8, remove it and add --set train.precision=fp8");
  source.needless("fp8_*", because::unused);
  source.refuse("peft_init_lora_weights", "gptc starts an adapter in PEFT's default way", true);
  source.refuse("peft_use_dora peft.* peft_layer_replication peft_trainable_token_indices* "
                "lora_rank_pattern.* lora_alpha_pattern.* relora relora_steps",
                "gptc has plain and rank-stabilized LoRA, with one rank");
  source.refuse(
      "lora_target_parameters lora_exclude_modules",
      "list the modules in lora_target_modules instead; Mixtral's experts are w1, w2 and w3");
  source.needless("relora_* loraplus_lr_embedding peft_layers_pattern", because::unused);
  source.refuse("unfrozen_parameters lisa_n_layers",
                "gptc freezes by the globs in 'train.freeze'; remove it, and --set that");
  source.refuse("embedding_lr embedding_lr_scale lr_groups loraplus_lr_ratio", because::groupRates);
  source.refuse("optim_args optim_args.*", because::otherOptimizer);
  source.refuse("lr_quadratic_warmup lr_scheduler_kwargs.* jagged_restart_steps",
                "gptc has no such schedule");
  source.needless("lisa_* jagged_restart_* lr_div_factor torchdistx_path", because::unused);
  source.refuse("neftune_noise_alpha use_pose scaling_softmax reinit_weights trainer_cls",
                "gptc has no such feature");
  source.refuse("added_tokens_overrides.* tokens.* fix_untrained_tokens shrink_embeddings",
                "gptc takes the tokenizer and the embeddings as they are");
  source.refuse("dataset_exact_deduplication min_sample_len dataset_shard_num",
                "gptc trains on every record; filter the files first");
  source.refuse("default_system_message chat_template_kwargs.*",
                "gptc takes this from each record's 'system' or 'chat_template_kwargs'");
  source.refuse("curriculum_sampling",
                "gptc packs by length; for the files' order, remove it and add --set "
                "data.order=sequential --set data.pack=false");
  source.refuse("resume_from_checkpoint", "gptc cannot read the Trainer's checkpoints; give their "
                                          "weights as base_model, or as lora_model_dir");
}

void applyRules(Source &source) {
  checkPlugins(source);
  refuseOtherTraining(source);
  source.needless("output_dir auto_resume_from_checkpoints", because::folder);
  source.needless(
      "tokenizer_type tokenizer_use_* tokenizer_legacy trust_remote_code is_*_derived_model "
      "cls_model_config lora_fan_in_fan_out",
      because::described);
  source.needless("attn_implementation *_attention flash_attn_* flash_optimum flex_attn_* "
                  "sdpa_varlen fused_attn_kernel lora_*_kernel liger_* cut_cross_entropy "
                  "chunked_cross_entropy* use_kernels use_scattermoe use_sonicmoe "
                  "experts_implementation torch_compile* deepcompile batch_flattening",
                  because::compiled);
  source.needless("gradient_checkpointing_kwargs.* selective_checkpointing* tiled_mlp* "
                  "layer_offloading auto_find_batch_size",
                  because::recomputed);
  source.needless("ddp ddp_* device device_map* local_rank world_size max_memory* gpu_memory_limit "
                  "low_cpu_mem_usage lora_on_cpu qlora_sharded_model_loading gc_* "
                  "torch_empty_cache_steps experimental_skip_move_to_device heads_k_stride "
                  "ring_attn_func expert_parallel_* accelerator_config.* embeddings_skip_upcast "
                  "peft_autocast_adapter_dtype",
                  because::scheduled);
  source.needless("use_ray ray_* resources_per_worker.*", "--devices gives the job's size");
  source.needless("dataset_prepared_path dataset_processes dataset_num_proc dataset_keep_in_memory "
                  "dataloader_* skip_prepare_dataset remove_unused_columns streaming* "
                  "pretrain_multipack_buffer_size total_num_tokens total_supervised_tokens",
                  "gptc prepares the data once, into its token cache");
  source.needless("sample_packing_* eval_sample_packing pad_to_* multipack_real_batches "
                  "max_packed_sequence_len group_by_length shuffle_*",
                  "gptc pads, packs and shuffles in its own way");
  source.needless("resize_token_embeddings_to_32x mean_resizing_embeddings",
                  "gptc pads the vocabulary itself, and leaves the padding out of the loss");
  source.needless("evals_per_epoch eval_strategy evaluation_strategy eval_batch_size "
                  "eval_sequence_len",
                  "'eval.every' and 'eval.batches' set the evaluations; the default is about ten");
  source.needless("eval_table_* eval_max_new_tokens eval_causal_lm_metrics do_*_eval bench_* "
                  "generate_samples num_generation_samples generation_*",
                  "gptc evaluates the loss, and 'gptc sample' generates");
  source.needless("saves_per_epoch save_strategy save_first_step",
                  "'checkpoint.every' and 'checkpoint.every_minutes' set the saves");
  source.needless("save_only_model save_safetensors tokenizer_save_jinja_files merge_lora "
                  "merge_method load_best_model_at_end metric_for_best_model greater_is_better",
                  "a run keeps its last and its best weights, and 'gptc export' writes the model");
  source.needless("hub_* push_dataset_to_hub hf_use_auth_token", "gptc uploads nothing");
  source.needless("loss_watchdog_*", "gptc stops a run only if its loss is not finite");
  source.needless("trackio_* use_trackio otel_* use_otel_metrics include_tkps "
                  "include_tokens_per_second debug",
                  because::logged);
  source.needless("profiler_*", because::profiled);
  source.needless("strict gradio_*", "it concerns only Axolotl's own commands");
}

} // namespace gptc::axolotl
