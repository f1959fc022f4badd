// Loading configurations: defaults, precedence, families and refusals.
#include "support/config/Config.h"
#include "support/config/CompileConfig.h"

#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/config/ConfigKeys.h"
#include "support/config/ModelExport.h"
#include "test/unit/support/Testing.h"

#include <nlohmann/json.hpp>

namespace gptc {
namespace {

using Words = std::vector<std::string>;

class ConfigTest : public FolderTest {
protected:
  Config loadText(std::string_view json, const Words &assignments = {}) {
    return Config::load(write("in/config.json", json), assignments);
  }
  Config gpt2(const Words &assignments = {}) {
    return loadText(R"({"model": {"model_type": "gpt2", "n_embd": 48, "n_head": 4},
                        "train": {"seq_len": 16, "global_batch": 12, "steps": 100}})",
                    assignments);
  }
  Config llama(const Words &assignments = {}) {
    return loadText(R"({"model": {"model_type": "llama", "hidden_size": 48,
                                  "num_attention_heads": 4},
                        "train": {"seq_len": 16, "global_batch": 12}})",
                    assignments);
  }
  Config from(std::string_view modelJson, const Words &assignments = {}) {
    write("hf/config.json", modelJson);
    return loadText(R"({"model": {"from": "../hf"}, "train": {"seq_len": 8, "global_batch": 1}})",
                    assignments);
  }
  /// From a config.json of this family with these keys.
  Config family(std::string_view name, std::string_view keys = "", const Words &assignments = {}) {
    return from(strFormat(R"({{"model_type": "{}{}{}}})", name, keys.empty() ? "\"" : "\", ", keys),
                assignments);
  }
  static nlohmann::json exported(const Config &config, std::optional<int64_t> end = {}) {
    return parseJson(huggingFaceConfig(config, end), "the export", JsonComments::Refused);
  }
};

const Words families = {"gpt2", "llama", "mistral", "olmo2", "qwen2", "qwen3"};
constexpr const char *llama3 = R"("rope_theta": 500, "rope_scaling": {"rope_type": "llama3",
    "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
    "original_max_position_embeddings": 2048})";

TEST_F(ConfigTest, WarmupStepsLimitTheWarmupRatio) {
  Config config = gpt2({"optimizer.warmup_ratio=0.03", "optimizer.warmup_steps=100",
                        "optimizer.warmup_shape=linear"});
  for (const auto &[steps, warmup] : {std::pair{33, 0}, {50, 2}, {199, 5}, {9000, 100}}) {
    config.set(keys::train::steps, int64_t{steps});
    EXPECT_EQ(config[keys::optimizer::warmupSteps], warmup);
  }
}

TEST_F(ConfigTest, ModelFromScratchHasNoDropoutAndOnlyTheNeededPositions) {
  const Config config = gpt2();
  EXPECT_EQ(config[keys::model::hiddenSize], 48);
  EXPECT_EQ(config[keys::model::intermediateSize], 4 * 48);
  EXPECT_EQ(config[keys::model::maxPositionEmbeddings], 16);
  EXPECT_EQ(config[keys::model::attnPdrop], 0);
  EXPECT_TRUE(config[keys::model::tieWordEmbeddings]);
  EXPECT_TRUE(config.is(keys::train::microBatch, "auto"));
  EXPECT_FALSE(config.has(keys::model::vocabSize));
  EXPECT_FALSE(config.has(keys::model::headDim));
}

TEST_F(ConfigTest, LlamaDerivesItsHeads) {
  EXPECT_EQ(llama()[keys::model::headDim], 12);
  EXPECT_EQ(llama()[keys::model::numKeyValueHeads], 4);
  EXPECT_FALSE(llama()[keys::model::tieWordEmbeddings]);
  // With an explicit head size, the heads need not divide the width.
  EXPECT_EQ(llama({"model.num_attention_heads=5", "model.head_dim=80"})[keys::model::headDim], 80);
}

TEST_F(ConfigTest, AcceptsFilesAsEditorsSaveThem) {
  const Config config = loadText("\xEF\xBB\xBF{ // a comment\r\n"
                                 R"("model": {"model_type": "gpt2"}, /* another */ "eval": {},)"
                                 R"("train": {"seq_len": 1e3, "global_batch": 2.0}})"
                                 "\r\n");
  EXPECT_EQ(config[keys::train::seqLen], 1000);
  EXPECT_EQ(config[keys::train::globalBatch], 2);
}

TEST_F(ConfigTest, PathsFollowWhereTheyWereWritten) {
  const Config config =
      loadText(R"({"model": {"model_type": "gpt2"}, "data": {"train": "../é a.txt"},
                                     "train": {"seq_len": 8, "global_batch": 1}})",
               {"data.validation=./b.txt"});
  EXPECT_EQ(config[keys::data::train].at(0).path, folder / "é a.txt");
  EXPECT_EQ(config[keys::data::validation].at(0).path, std::filesystem::current_path() / "b.txt");
}

TEST_F(ConfigTest, ReadsSizesAndLargeSeedsExactly) {
  EXPECT_EQ(gpt2({"memory.budget=24GiB"})[keys::memory::budget], int64_t{24} << 30);
  EXPECT_EQ(gpt2({"memory.budget=1.5 MB"})[keys::memory::budget], 1'500'000);
  EXPECT_EQ(gpt2({"train.seed=9007199254740993"})[keys::train::seed], 9007199254740993);
}

TEST_F(ConfigTest, SetBeatsTheFileWhichBeatsTheSource) {
  write("hf/config.json", R"({"model_type": "gpt2", "n_embd": 24, "n_layer": 3, "n_head": 2})");
  const Config config = loadText(R"({"model": {"from": "../hf", "hidden_size": 32, "n_layer": 5},
                                     "train": {"seq_len": 8, "global_batch": 1}})",
                                 {"model.n_layer=6", "model.num_hidden_layers=7"});
  EXPECT_EQ(config[keys::model::numHiddenLayers], 7);
  EXPECT_EQ(config[keys::model::hiddenSize], 32);
  EXPECT_EQ(config[keys::model::numAttentionHeads], 2);
  EXPECT_EQ(config[keys::model::vocabSize], 50257);
  EXPECT_EQ(config[keys::model::residPdrop], 0.1);
  EXPECT_EQ(config.differencesFromSource().size(), 2U);
}

TEST_F(ConfigTest, DropsKeysThatDoNotChangeTheMathematics) {
  EXPECT_EQ(from(R"({"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"], "n_inner": null,
                     "n_ctx": 1024, "pad_token_id": 60000, "scale_attn_by_inverse_layer_idx": false,
                     "task_specific_params": {"text-generation": {"do_sample": true}}})")
                .compileTimeJson(),
            from(R"({"model_type": "gpt2"})").compileTimeJson());
  EXPECT_EQ(from(R"({"model_type": "llama", "hidden_act": "silu", "rope_scaling": null,
                     "partial_rotary_factor": 1,
                     "rope_parameters": {"rope_theta": 5000, "rope_type": "default"}})")
                [keys::model::ropeTheta],
            5000);
}

TEST_F(ConfigTest, RefusesSourcesThatNeedOtherMathematics) {
  EXPECT_REFUSED(family("gemma"), R"("graph", not "gemma")");
  EXPECT_REFUSED(from(R"({"model_type": null})"), "hf/config.json: 'model_type' is missing");
  EXPECT_REFUSED(family("mixtral", R"("router_jitter_noise": 0.1)"), "router_jitter_noise");
  EXPECT_REFUSED(family("llama", R"("rope_scaling": {"factor": 8})"),
                 "'model.rope_scaling.factor' has no effect unless");
  EXPECT_REFUSED(family("qwen2", R"("rope_scaling": {"type": "dynamic", "factor": 4})"),
                 R"(not "dynamic")");
  EXPECT_REFUSED(family("llama", R"("rope_parameters": {"beta_fast": 32})"),
                 "beta_fast' has no effect unless");
  EXPECT_REFUSED(family("qwen3", R"("rope_parameters": {"partial_rotary_factor": 0.5})"),
                 "which transformers ignores");
  EXPECT_REFUSED(family("qwen2", R"("attention_bias": false)"), "only true is");
  EXPECT_REFUSED(family("mistral", R"("mlp_bias": true)"), "only false is");
  EXPECT_REFUSED(family("olmo2", R"("clip_qkv": 8)"), "'model.clip_qkv' is not supported");
  EXPECT_REFUSED(family("qwen2", R"("is_causal": false)"), "only true is");
  EXPECT_REFUSED(from(R"({"model_type": "llama", "hidden_act": "relu"})"), R"(only "silu" is)");
  // transformers' Llama never reads this key.
  EXPECT_EQ(family("llama", R"("logit_cap": 30)").toJson(), family("llama").toJson());
  EXPECT_REFUSED(family("llama", "", {"model.logit_cap=30"}), "unknown key 'model.logit_cap'");
  EXPECT_REFUSED(from(R"({"model_type": "llama"})", {"model.model_type=gpt2"}), R"(has "llama")");
  EXPECT_REFUSED(gpt2({"model.from=someone/some-model"}), "does not exist");
}

TEST_F(ConfigTest, OldAndNewRotarySpellingsAgree) {
  const std::string program = family("llama", llama3).compileTimeJson();
  EXPECT_NE(program, family("llama", R"("rope_theta": 500)").compileTimeJson());
  const char *factors = R"("factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0})";
  for (const char *start :
       {R"("rope_theta": 500, "rope_scaling": {"type": "llama3", )",
        R"("rope_theta": 500, "rope_scaling": {"type": "llama3", "rope_type": "llama3", )",
        R"("rope_scaling": null, "rope_parameters": {"rope_theta": 500, "rope_type": "llama3", )"})
    EXPECT_EQ(family("llama", strFormat("{}{}", start, factors)).compileTimeJson(), program)
        << start;
  EXPECT_EQ(family("llama", llama3, {"model.rope_scaling=null"}).compileTimeJson(),
            family("llama", R"("rope_theta": 500)").compileTimeJson());
  EXPECT_REFUSED(family("llama", llama3, {"model.rope_scaling.factor=null"}), "is required when");
  EXPECT_REFUSED(family("llama", llama3, {"model.rope_scaling.low_freq_factor=4"}), "is not above");
}

TEST_F(ConfigTest, NullIsNotAbsenceWhereTransformersTellsThemApart) {
  EXPECT_EQ(family("olmo2")[keys::model::padTokenId], 1);
  EXPECT_FALSE(family("olmo2", R"("pad_token_id": null)").has(keys::model::padTokenId));
  EXPECT_FALSE(llama({"model.model_type=olmo2"}).has(keys::model::padTokenId));
  const auto keyHeads = [&](const char *keys) {
    return family("qwen2", keys, {"model.num_attention_heads=64"})[keys::model::numKeyValueHeads];
  };
  EXPECT_EQ(keyHeads(""), 32);
  EXPECT_EQ(keyHeads(R"("num_key_value_heads": null)"), 64);
}

TEST_F(ConfigTest, AWindowMustHideNothingWhereTransformersIgnoresIt) {
  const std::string on = R"("sliding_window": 7, "use_sliding_window": true, )";
  EXPECT_REFUSED(family("llama", R"("sliding_window": 7)"),
                 "'model.sliding_window' is 7, which is shorter than 'train.seq_len', 8");
  EXPECT_NO_THROW(family("mistral", R"("sliding_window": 7)"));
  EXPECT_NO_THROW(family("qwen2", on + R"("max_window_layers": 31)"));
  EXPECT_REFUSED(family("qwen3", R"("layer_types": ["sliding_attention"])"), "window is off");
  EXPECT_REFUSED(family("qwen3", R"("layer_types": ["linear_attention"])"),
                 "which a qwen3 model cannot have");
  EXPECT_NO_THROW(family("llama", R"("sliding_window": 8)"));
  EXPECT_NO_THROW(family("mistral", R"("sliding_window": null)", {"train.seq_len=4097"}));
  EXPECT_NO_THROW(family("qwen2", R"("sliding_window": 7, "max_window_layers": 0)"));
  EXPECT_NO_THROW(family("qwen2", on + R"("max_window_layers": 32)"));
  EXPECT_NO_THROW(family("qwen3", on + R"("layer_types": ["full_attention", "full_attention"])"));
}

TEST_F(ConfigTest, ExportsAWindowsLengthOnlyIfItIsOn) {
  EXPECT_EQ(exported(family("mistral"))["sliding_window"], 4096);
  EXPECT_EQ(exported(family("qwen2", R"("use_sliding_window": true)"))["sliding_window"], 4096);
  EXPECT_TRUE(exported(family("qwen2", R"("sliding_window": 4)")).at("sliding_window").is_null());
}

TEST_F(ConfigTest, LayerTypesFollowAChangeOfDepth) {
  const char *mixed = R"("use_sliding_window": true,
                         "layer_types": ["full_attention", "sliding_attention"])";
  EXPECT_EQ(exported(family("qwen3", mixed, {"model.num_hidden_layers=1"}))["layer_types"].dump(),
            R"(["full_attention"])");
  EXPECT_REFUSED(family("qwen3", mixed, {"model.num_hidden_layers=3"}), "lists 2 of the 3 layers");
}

TEST_F(ConfigTest, KeysForTheExportChangeNeitherTheProgramNorTheRun) {
  const Config plain = family("mistral");
  const Config marked = family("mistral", R"("bos_token_id": 4, "eos_token_id": [5, 6])");
  EXPECT_EQ(marked.compileTimeJson(), plain.compileTimeJson());
  EXPECT_TRUE(marked.differences(plain).empty());
  EXPECT_TRUE(family("gpt2", R"("pad_token_id": 3)").differences(family("gpt2")).empty());
  EXPECT_EQ(family("llama", R"("pad_token_id": 3)").differences(family("llama")).size(), 1U);
}

template <const auto &Key>
constexpr bool frontEndReads = requires(CompileConfig config) { config[Key]; };
template <const auto &Key>
constexpr bool frontEndAsksFor = requires(CompileConfig config) { config.has(Key); };
static_assert(frontEndReads<keys::train::seqLen> && frontEndAsksFor<keys::train::seqLen>);
static_assert(!frontEndReads<keys::train::seed> && !frontEndAsksFor<keys::train::seed>);
static_assert(!frontEndReads<keys::model::bosTokenId> && !frontEndAsksFor<keys::model::bosTokenId>);

TEST_F(ConfigTest, TheWindowsKeysAreCompiledIn) {
  const Config plain = family("qwen2");
  for (const char *key : {R"("sliding_window": 9)", R"("use_sliding_window": true)",
                          R"("max_window_layers": 3)", R"("layer_types": ["full_attention"])"}) {
    EXPECT_NE(family("qwen2", key).compileTimeJson(), plain.compileTimeJson()) << key;
    EXPECT_EQ(family("qwen2", key).differences(plain).size(), 1U) << key;
  }
}

TEST_F(ConfigTest, EveryFamilySurvivesARunAndAnExport) {
  for (const std::string &name : families) {
    const std::string ids = R"("bos_token_id": 4, "eos_token_id": [5, 6], "pad_token_id": null)";
    const Config config = family(
        name, name == "gpt2" ? ids : strFormat(R"({}, "sliding_window": null, {})", ids, llama3));
    const std::string text = huggingFaceConfig(config, 6);
    EXPECT_EQ(exported(config)["eos_token_id"].dump(), "[5,6]");
    EXPECT_EQ(Config::fromJson(config.toJson()).toJson(), config.toJson());
    EXPECT_EQ(from(text).toJson(), config.toJson());
    write("run/run.json", config.toJson());
    const Config next = family(name, "", {strFormat("model.from={}", folder / "run")});
    EXPECT_EQ(huggingFaceConfig(next, 6), text);
    EXPECT_TRUE(next.differencesFromSource().empty());
  }
}

TEST_F(ConfigTest, ExportsOnlySpecialTokensThatExist) {
  const Config scratch = gpt2({"model.vocab_size=65", "model.bias=false"});
  EXPECT_TRUE(exported(scratch).at("eos_token_id").is_null());
  EXPECT_EQ(exported(scratch, 64)["eos_token_id"], 64);
  EXPECT_EQ(exported(scratch, 64)["bos_token_id"], 64);
  EXPECT_EQ(exported(scratch)["n_embd"], 48);
  EXPECT_FALSE(exported(scratch).contains("bias"));
  const nlohmann::json kept = exported(
      family("llama", R"("bos_token_id": 32000, "eos_token_id": [2, 32000], "pad_token_id": -1)"),
      7);
  EXPECT_TRUE(kept.at("bos_token_id").is_null());
  EXPECT_EQ(kept["eos_token_id"].dump(), "[2,7]");
  EXPECT_EQ(kept["pad_token_id"], 31999);
  EXPECT_REFUSED(exported(family("llama", R"("num_attention_heads": 5, "head_dim": 8)")),
                 "transformers opens no llama model");
}

TEST_F(ConfigTest, ASourceReachesOnlyTheModel) {
  EXPECT_REFUSED(family("llama", R"("from": "/other")"), "'from' is no key");
  for (const std::string &stray : std::vector<std::string>{
           R"("graph": "/other")", R"("debug": {"gradients": "a"})", R"("frozen": ["*"])",
           R"("\u001b[2J": 1)", strFormat("{}{}\": 1", '"', std::string(257, 'k'))})
    EXPECT_EQ(family("llama", stray).toJson(), family("llama").toJson()) << stray;
  EXPECT_EQ(family("llama", R"("_name_or_path": "\"; #", "architectures": ["`a`"])").toJson(),
            family("llama").toJson());
}

TEST_F(ConfigTest, RefusesAnEnormousFileWithoutReadingIt) {
  const std::filesystem::path file = write("huge.json", "{");
  std::filesystem::resize_file(file, uint64_t{1} << 40);
  EXPECT_REFUSED(Config::load(file, {}), "at most 4.0 MiB");
  EXPECT_REFUSED(gpt2({strFormat("model.from={}", file)}), "at most 4.0 MiB");
  EXPECT_REFUSED(Config::load(folder, {}), "is a directory");
}

TEST_F(ConfigTest, RefusesBadJson) {
  EXPECT_REFUSED(loadText("{\"train\": {\"steps\": 5, // five\n}}"), "remove the comma");
  EXPECT_REFUSED(loadText(std::string("{\0}\0", 4)), "UTF-16");
  EXPECT_REFUSED(loadText("{\u201Ctrain\u201D: {}}"),
                 ":1:2: invalid JSON: use straight double quotes");
  EXPECT_REFUSED(loadText("{'train': {}}"), "use straight double quotes");
  EXPECT_REFUSED(loadText("{\n  \"train\": {\"steps\" 5}}"), "config.json:2:21: invalid JSON");
  EXPECT_REFUSED(loadText("{\"train\": {\"steps\": 5,\n}}"),
                 ":2:1: invalid JSON: remove the comma");
  EXPECT_REFUSED(loadText(R"({"train": {"steps": 1, "steps": 2}})"),
                 "'train.steps' is given twice");
  EXPECT_REFUSED(loadText(R"({"train": {"steps": 1}, "train.steps": 2})"), "is given twice");
  EXPECT_REFUSED(loadText(""), "config.json:1:1: invalid JSON: it is empty");
  EXPECT_REFUSED(loadText(R"({"a": True})"), "the only bare words are true, false and null");
  EXPECT_REFUSED(loadText("[]"), "expected a JSON object, found array");
  EXPECT_REFUSED(loadText("\xFF\xFE{"), "UTF-16");
  EXPECT_REFUSED(loadText(std::string(100000, '[')), "more than 32 levels");
  EXPECT_REFUSED(Config::load(folder / "none.json", {}), "none.json: no such file");
}

TEST_F(ConfigTest, SuggestsTheKeyThatWasMeant) {
  EXPECT_REFUSED(gpt2({"train.stpes=1"}),
                 "--set: unknown key 'train.stpes'; did you mean 'train.steps'?");
  EXPECT_REFUSED(gpt2({"train.lr=1"}), "did you mean 'optimizer.lr'?");
  EXPECT_REFUSED(gpt2({"optimiser.clip=1"}), "did you mean 'optimizer.clip'?");
  EXPECT_REFUSED(gpt2({"optimizer.warmup=1"}), "did you mean 'optimizer.warmup_steps'?");
  EXPECT_REFUSED(gpt2({"model.n_layers=1"}), "did you mean 'model.n_layer'?");
  EXPECT_REFUSED(gpt2({"model.rope_theta=1"}), "unknown key 'model.rope_theta' for a gpt2 model");
  EXPECT_REFUSED(gpt2({"data.order=shufled"}), "did you mean 'shuffled'?");
  EXPECT_REFUSED(loadText(R"({"modle": {"model_type": "gpt2"}})"),
                 "did you mean 'model.model_type'?");
  EXPECT_REFUSED(loadText(R"({"model": {"modeltype": "gpt2"}})"),
                 "did you mean 'model.model_type'?");
}

TEST_F(ConfigTest, RefusesWrongTypesAndRanges) {
  for (const std::string assignment : {"train.steps=ten",
                                       "train.steps=1.5",
                                       "train.steps=-1",
                                       "train.steps=true",
                                       "train.seq_len=0",
                                       "train.seed=18446744073709551615",
                                       "model.n_embd=1e30",
                                       "model.bias=1",
                                       "model.attn_pdrop=1",
                                       "optimizer.betas=[0.9]",
                                       "optimizer.betas=[0.9,1]",
                                       "optimizer.eps=0",
                                       "memory.budget=12 parsecs",
                                       "memory.loss_chunk=on",
                                       "data.train=[1]",
                                       R"(data.train=[{"path": "a", "weight": 0}])",
                                       R"(data.train=["a", {"path": "b", "weight": 1}])",
                                       "data.split=[0,1]",
                                       "data.split=1,2,3,4",
                                       "data.train=",
                                       "target.device=h1000",
                                       "train=5"})
    EXPECT_REFUSED(gpt2({assignment}),
                   strFormat("'{}' ", assignment.substr(0, assignment.find('='))));
  EXPECT_REFUSED(gpt2({"train.steps"}), "expected key=value");
}

TEST_F(ConfigTest, ReadsBlendsAndSplits) {
  const Config config = Config::fromJson(
      gpt2({R"(data.train=[{"path": "/a", "weight": 3}, {"path": "b", "weight": 7}])",
            "data.test=/c", "data.split=98,2"})
          .toJson());
  const std::vector<DataSource> blend = config[keys::data::train];
  ASSERT_EQ(blend.size(), 2U);
  EXPECT_EQ(blend[1].path, std::filesystem::current_path() / "b");
  EXPECT_EQ(blend[1].weight, 7);
  EXPECT_EQ(config[keys::data::test].at(0).path, "/c");
  EXPECT_TRUE(config[keys::data::validation].empty());
  EXPECT_EQ(config[keys::data::split], (std::vector<double>{98, 2, 0}));
}

TEST_F(ConfigTest, RefusesKeysThatContradictEachOther) {
  EXPECT_REFUSED(gpt2({"model.n_head=5"}), "is 5, which does not divide 'model.hidden_size', 48");
  EXPECT_REFUSED(gpt2({"model.n_positions=15"}), "only 15 learned positions");
  EXPECT_REFUSED(gpt2({"train.micro_batch=5"}), "does not divide 'train.global_batch', 12");
  EXPECT_REFUSED(gpt2({"model.vocab_size=9", "data.ignore_token=9"}), "is not below");
  EXPECT_REFUSED(gpt2({"optimizer.min_lr=1"}), "is above 'optimizer.lr'");
  EXPECT_REFUSED(gpt2({"target.kind=cpu", "target.device=h200"}), "contradicts 'target.kind'");
  EXPECT_REFUSED(gpt2({R"(model={"n_embd": 8, "hidden_size": 16})"}), "under two names");
  EXPECT_REFUSED(gpt2({"train.epochs=2"}), "add --set train.steps=null");
  EXPECT_REFUSED(gpt2({"train.seq_len=null"}), "is required");
  EXPECT_REFUSED(llama({"model.num_key_value_heads=3"}),
                 "does not divide 'model.num_attention_heads'");
  EXPECT_REFUSED(llama({"model.num_attention_heads=16"}), "even head size, but it is 3");
}

TEST_F(ConfigTest, RefusesWhatIsNotBuiltInsteadOfIgnoringIt) {
  EXPECT_REFUSED(gpt2({"model.add_cross_attention=true"}), "not supported yet");
  EXPECT_EQ(gpt2({"model.add_cross_attention=false"}).toJson(), gpt2().toJson());
}

TEST_F(ConfigTest, OffloadsAreASet) {
  using Words = std::vector<std::string>;
  const auto parsed = [&](const char *assignment) {
    return Config::fromJson(gpt2({assignment}).toJson())[keys::memory::offload];
  };
  EXPECT_EQ(parsed(R"(memory.offload=["activations", "optimizer", "activations"])"),
            (Words{"optimizer", "activations"}));
  EXPECT_EQ(parsed("memory.offload=optimizer"), Words{"optimizer"});
  EXPECT_EQ(parsed("memory.offload=[]"), Words());
  EXPECT_REFUSED(gpt2({R"(memory.offload=["auto"])"}), "a list that holds only");
  EXPECT_REFUSED(gpt2({"memory.offload=[1]"}), "a list that holds only");
}

TEST_F(ConfigTest, ResolvedJsonLoadsUnchanged) {
  // The null must survive, or the source's padding id would come back.
  const Config config = from(R"({"model_type": "llama", "pad_token_id": 3})",
                             {"model.pad_token_id=null", "memory.budget=1GiB", "optimizer.lr=0.1"});
  EXPECT_FALSE(config.has(keys::model::padTokenId));
  EXPECT_TRUE(loadText(config.toJson()).differences(config).empty());
  std::filesystem::remove_all(folder / "hf");
  EXPECT_EQ(Config::fromJson(config.toJson()).toJson(), config.toJson());
}

TEST_F(ConfigTest, DerivedDefaultsFollowLaterAssignments) {
  const Config compiled = Config::fromJson(gpt2().toJson());
  EXPECT_TRUE(compiled.isImplied(keys::optimizer::lr));
  EXPECT_EQ(compiled[keys::eval::every], 10);
  const Config config =
      compiled.withRunTimeAssignments(Words{"optimizer.lr=5", "train.steps=9000"});
  EXPECT_FALSE(config.isImplied(keys::optimizer::lr));
  EXPECT_EQ(config[keys::optimizer::minLr], 0.5);
  EXPECT_EQ(config[keys::optimizer::decaySteps], 9000);
  EXPECT_EQ(config[keys::eval::every], 250);
  EXPECT_EQ(config.compileTimeJson(), compiled.compileTimeJson());
  EXPECT_REFUSED(compiled.withRunTimeAssignments(Words{"model.n_layer=2"}), "is compiled into");
}

TEST_F(ConfigTest, SettingACopyLeavesTheOriginal) {
  const Config original = gpt2();
  Config copy = original;
  copy.set(keys::train::microBatch, 4);
  EXPECT_TRUE(original.is(keys::train::microBatch, "auto"));
  EXPECT_NE(copy.compileTimeJson(), original.compileTimeJson());
}

TEST(ConfigKeys, AreAllInTheManual) {
  const std::filesystem::path page = CONFIGURATION_MANUAL;
  std::string manual = readFile(page);
  for (const char *other : {"models.md", "../guide/experts.md", "../guide/custom-models.md"})
    manual += readFile(page.parent_path() / other);
  for (const Key &key : configKeys())
    EXPECT_TRUE(manual.find(strFormat("| `{}`", key.name)) != std::string::npos ||
                manual.find(strFormat("`, `{}`", key.name)) != std::string::npos)
        << key.name;
}

} // namespace
} // namespace gptc
