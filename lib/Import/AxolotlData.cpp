// An Axolotl recipe's datasets, their chat template and their special tokens.
#include "Axolotl.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/system/Files.h"
#include "support/system/Hub.h"
#include "support/system/Python.h"
#include "support/text/Codec.h"
#include "support/text/Tokenizer.h"
#include "support/weights/ChatTokenizer.h"

namespace gptc::axolotl {
namespace {

/// What the recipe's tokenizer has. Empty if its files could not be fetched.
class TokenizerFacts {
public:
  using Json = nlohmann::json;

  explicit TokenizerFacts(Translation &out) {
    for (const char *key : {"data.tokenizer", "model.from"})
      if (const Json written = out.current(key); written.is_string()) {
        folder = out.findFolder(written);
        break;
      }
  }

  bool isKnown() const { return folder && isPresent(*folder / "tokenizer.json"); }

  /// Empty if there is none.
  std::string chatTemplate() const { return ChatTokenizer(*folder).chatTemplate(); }

  /// The text of "eos_token" or its kin, or null.
  Json special(const char *name) const {
    Json token = read("tokenizer_config.json").value(name, Json());
    if (token.is_null())
      token = read("special_tokens_map.json").value(name, Json());
    if (token.is_null())
      token = classDefaults().value(name, Json());
    return token.is_object() ? token.value("content", Json()) : token;
  }

  bool hasToken(const std::string &text) {
    if (definition.is_null())
      definition = read("tokenizer.json");
    const Json &added = definition["added_tokens"];
    return definition.contains(Json::json_pointer("/model/vocab") / text) ||
           std::any_of(added.begin(), added.end(), [&](const Json &token) {
             return token.contains("content") && token["content"] == text;
           });
  }

private:
  Json read(const char *name) const {
    const std::filesystem::path file = *folder / name;
    return isPresent(file) ? parsePythonObject(readFile(file), file) : Json::object();
  }
  /// A loaded tokenizer's configuration also states the defaults of its class.
  Json classDefaults() const {
    try {
      const std::string text =
          Tokenizer::load(*folder).codec().huggingFaceFiles()["tokenizer_config.json"];
      return parsePythonObject(text.empty() ? "{}" : text, *folder);
    } catch (const UnsupportedTokenizer &) {
      return Json::object();
    }
  }

  std::optional<std::filesystem::path> folder;
  Json definition;
};

class Datasets {
public:
  using Json = nlohmann::json;

  explicit Datasets(Source &source) : source(source), out(source.out), tokenizer(out) {}

  void translate() {
    const bool pretrains = source.hasWithin("pretraining_dataset");
    if (pretrains)
      source.needless("datasets.*", "pretraining_dataset takes its place");
    translateList(pretrains ? "pretraining_dataset" : "datasets", "data.train");
    translateList("test_datasets", "data.validation");
    translateSplit();
    if (types.size() > 1)
      out.refuse(strFormat("the datasets have the types {}, but a run of gptc has one format and "
                           "one template; convert them to one type",
                           join({types.begin(), types.end()}, " and ")));
    if (types.contains("completion"))
      translateText(pretrains);
    else
      translateConversations();
    translateTokens();
  }

private:
  /// The files of the dataset at `prefix`, or nothing if the user must fetch or name them.
  std::vector<std::string> findFiles(const std::string &prefix, const std::string &key) {
    const std::filesystem::path path = source.text(prefix + "path");
    const std::vector<std::string> names = takeWords(source, prefix + "data_files");
    const std::string split = source.text(prefix + "split", "train");
    const std::set<std::filesystem::path> tables{".jsonl", ".json", ".parquet", ".arrow", ".csv",
                                                 ".tsv",   ".txt",  ".gz",      ".zst"};
    if (!isPresent(path) && !tables.contains(path.extension()) && isHubName(path)) {
      const std::string revision = source.text(prefix + "revision");
      const std::string subset = source.text(prefix + "name");
      out.warn(strFormat(
          "{}path is on the hub, and gptc downloads no datasets. Run 'hf download --repo-type "
          "dataset {}{} --local-dir FOLDER', and put {} in '{}'",
          prefix, shellWord(path.native()),
          revision.empty() ? "" : " --revision " + shellWord(revision),
          names.empty() ? strFormat("the records of {}{}", subset.empty() ? "" : subset + "'s ",
                                    "split " + split)
                        : join(names, ", "),
          key));
      return {};
    }
    std::error_code error;
    const bool isFolder = std::filesystem::is_directory(path, error);
    if (names.empty() && (isFolder || !tables.contains(path.extension())) &&
        !std::filesystem::is_regular_file(path, error)) {
      out.warn(strFormat("{}path is not a file; name its files, or a glob, in '{}'", prefix, key));
      return {};
    }
    if (split != "train")
      out.refuse(strFormat("{}split is '{}', but gptc reads whole files; save those records in a "
                           "file of their own",
                           prefix, split));
    std::vector<std::string> files = names;
    for (std::string &file : files)
      if (isFolder && !isPresent(file))
        file = path / file;
    if (files.empty())
      files.push_back(path);
    for (const std::string &file : files)
      if (!isPresent(file) && file.find('*') == std::string::npos)
        out.warn(strFormat("{} was not found; as in Axolotl, paths start at the working directory",
                           file));
    return files;
  }

  void translateList(const std::string &list, const std::string &key) {
    std::vector<std::string> files;
    bool complete = true;
    for (int index = 0; source.hasWithin(strFormat("{}.{}", list, index)); ++index) {
      const std::string prefix = strFormat("{}.{}.", list, index);
      if (out.given(key).is_null()) {
        const std::vector<std::string> own = findFiles(prefix, key);
        files.insert(files.end(), own.begin(), own.end());
        complete &= !own.empty();
      }
      source.needless(strFormat("{0}path {0}data_files {0}split {0}name {0}revision", prefix),
                      out.given(key).is_null() ? because::unused : "--set gives the files");
      source.needless(strFormat("{0}ds_type {0}trust_remote_code {0}preprocess_shards", prefix),
                      "gptc reads a file by its extension");
      source.refuse(strFormat("{0}shards {0}shards_idx {0}skip", prefix), "gptc reads whole files");
      translateForm(prefix, list == "pretraining_dataset");
    }
    // With only some of the files, the run would train on less than the recipe does.
    if (complete && !files.empty())
      out.set(key, files.size() == 1 ? Json(files.front()) : Json(files));
  }

  void translateForm(const std::string &prefix, bool pretrains) {
    if (out.ignores(prefix + "type"))
      return;
    std::string type = source.text(prefix + "type", pretrains ? "pretrain" : "");
    if (type == "pretrain" || type == "completion") {
      type = "completion";
      const std::string field = source.text(prefix + (pretrains ? "text_column" : "field"), "text");
      if (textField.value_or(field) != field)
        out.refuse("the datasets keep their texts in different fields, and gptc reads one");
      textField = field;
    } else if (type == "chat_template") {
      translateMessages(prefix);
    } else if (type != "alpaca") {
      out.refuse(strFormat(
          "{0}type is {1}, and gptc has only chat_template, alpaca and completion; convert the "
          "records to messages, or to prompt and completion, and add --ignore {0}type",
          prefix,
          !type.empty()                       ? "'" + type + "'"
          : source.hasWithin(prefix + "type") ? "a prompt format"
                                              : "missing"));
      return source.needless(prefix + "*", "the dataset's type is refused");
    }
    types.insert(type);
  }

  /// gptc finds the usual fields and roles by itself, and can be told no others.
  void translateMessages(const std::string &prefix) {
    const auto requireUsual = [&](const std::string &name, const std::set<std::string> &usual) {
      for (const std::string &word : takeWords(source, prefix + name))
        if (!usual.contains(word))
          return out.refuse(strFormat("{}{} has '{}', and gptc knows only {} there; change the "
                                      "records, and remove the setting",
                                      prefix, name, word,
                                      join({usual.begin(), usual.end()}, ", ")));
      if (source.has(prefix + name))
        out.noteNeedless(prefix + name, "gptc reads records in this way by itself");
    };
    const std::set<std::string> assistant{"assistant", "gpt", "model"};
    requireUsual("field_messages", {"messages", "conversations"});
    for (const char *name : {"message_field_role", "message_property_mappings.role"})
      requireUsual(name, {"role", "from"});
    for (const char *name : {"message_field_content", "message_property_mappings.content"})
      requireUsual(name, {"content", "value"});
    for (const char *name : {"field_thinking", "template_thinking_key"})
      requireUsual(name, {"reasoning_content", "thinking"});
    for (const char *name : {"train_on_eos", "train_on_eot"})
      requireUsual(name, {"turn"});
    requireUsual("field_tools", {"tools"});
    requireUsual("message_field_training", {"weight", "train", "training", "loss"});
    requireUsual("roles_to_train", assistant);
    requireUsual("roles.assistant", assistant);
    requireUsual("roles.user", {"user", "human"});
    requireUsual("roles.system", {"system"});
    requireUsual("roles.tool", {"tool", "observation", "function", "ipython"});
    source.refuse(
        strFormat("{0}drop_system_message {0}split_thinking {0}message_field_training_detail",
                  prefix),
        "gptc takes each message as it is; change the records");
    const std::string own = source.has(prefix + "chat_template") ? prefix : "";
    templates.emplace(source.text(own + "chat_template"),
                      source.text(source.has(prefix + "chat_template_jinja")
                                      ? prefix + "chat_template_jinja"
                                      : "chat_template_jinja"));
  }

  void translateSplit() {
    if (!out.given("data.split").is_null() || !out.current("data.validation").is_null())
      return source.needless("val_set_size", "the validation set is given otherwise");
    const double share = source.number("val_set_size", 0);
    if (share >= 1)
      return out.demand("data.split", "val_set_size counts records, and gptc takes shares, such as "
                                      "[99,1]");
    if (source.hasWithin("test_datasets"))
      return out.demand("data.validation", "test_datasets names no local files");
    // Even a share of 0 is stated, since gptc would otherwise hold out a tenth.
    out.set("data.split", {1 - share, share});
  }

  void translateText(bool pretrains) {
    const bool packs = source.flag("sample_packing");
    out.set("data", {{"format", "text"},
                     {"mask_documents",
                      !pretrains || (packs && source.flag("pretrain_multipack_attn", true))}});
    if (textField != "text")
      out.set("data.field", textField.value_or("text"));
    if (out.given("data.format").is_null())
      out.refuse(strFormat("gptc joins the texts and cuts them into full sequences, so it divides "
                           "them at other places than Axolotl{}; to accept that, add --set "
                           "data.format=text",
                           packs || pretrains ? "" : ", and a step has more of them"));
    source.needless("train_on_inputs excess_length_strategy chat_template* pretrain_multipack_attn",
                    because::unused);
  }

  void translateConversations() {
    const std::string tooLong =
        source.choice("excess_length_strategy", {"drop", "truncate", "raise"});
    out.set("data", {{"format", types.empty() ? Json() : Json("chat")},
                     {"pack", source.flag("sample_packing")},
                     {"train_on", source.flag("train_on_inputs") ? "all" : "answers"},
                     {"too_long", tooLong == "raise" ? "refuse" : tooLong}});
    if (out.current("data.pack") == false)
      out.warn("without sample_packing, gptc pads each record to the whole sequence_len, which "
               "costs time; --set data.pack=true is faster, and puts more records in a step");
    if (!out.given("data.chat_template").is_null())
      return source.needless("chat_template chat_template_jinja", "--set gives the template");
    if (types.contains("alpaca")) {
      useOwnTemplate("stanford-alpaca");
      return source.needless("chat_template chat_template_jinja", "type alpaca does not use it");
    }
    if (templates.empty())
      templates.emplace(source.text("chat_template"), source.text("chat_template_jinja"));
    if (templates.size() > 1)
      return out.demand("data.chat_template", "the datasets have different chat templates");
    translateTemplate(templates.begin()->first, templates.begin()->second);
    source.needless("chat_template", "each dataset has its own");
  }

  void translateTemplate(std::string name, const std::string &jinja) {
    if (!jinja.empty() && (name.empty() || name == "jinja")) {
      if (jinja.find('{') == std::string::npos)
        return out.set("data.chat_template", jinja);
      return out.demand("data.chat_template",
                        "chat_template_jinja holds a template, which gptc reads from a file");
    }
    const std::string fallback = "tokenizer_default_fallback_";
    const bool lacksOne = tokenizer.isKnown() && tokenizer.chatTemplate().empty();
    if (name.starts_with(fallback))
      name = lacksOne ? name.substr(fallback.size()) : "";
    if (name == "chatml" || name == "llama3")
      return useOwnTemplate(name);
    if (!name.empty() && name != "tokenizer_default")
      useAxolotlsTemplate(name, lacksOne);
    else if (lacksOne && !types.empty())
      out.demand("data.chat_template", "the model has no chat template");
  }

  /// A template of Axolotl's may differ from the model's own of the same name.
  void useAxolotlsTemplate(const std::string &name, bool lacksOwn) {
    const std::string file = strFormat("axolotl/utils/chat_templates/templates/{}.jinja", name);
    if (isPresent("src/" + file))
      return out.set("data.chat_template", "src/" + file);
    out.refuse(strFormat("chat_template is '{}', which gptc does not have; add --set "
                         "data.chat_template=FILE, with {} of the installed Axolotl{}",
                         name, file,
                         lacksOwn ? "" : ", or remove the setting to use the model's own"));
  }

  /// Whether the trained tokens depend on which token has `role`.
  bool dependsOn(const std::string &role) const {
    if (types.contains("completion"))
      return role != "unk_token";
    const Json file = out.current("data.chat_template");
    const std::string text = file.is_string() && isPresent(file.get<std::string>())
                                 ? readFile(file.get<std::string>())
                                 : tokenizer.chatTemplate();
    return text.find(role) != std::string::npos;
  }

  void useOwnTemplate(const std::string &name) {
    if (const auto package = findPythonPackage())
      out.set("data.chat_template", (*package / "templates" / (name + ".jinja")).native());
    else
      out.demand("data.chat_template", "gptc's own templates were not found");
  }

  /// gptc takes the tokenizer as it is, so a recipe may only repeat what the tokenizer has.
  void translateTokens() {
    const auto requirePresent = [&](const std::string &name, const std::string &token) {
      const bool lacks = tokenizer.isKnown() && !tokenizer.hasToken(token);
      if (lacks)
        out.refuse(strFormat("{} adds the token {}, but gptc does not change a tokenizer; start "
                             "from a model that was saved with it",
                             name, printJson(token)));
      return !lacks;
    };
    for (const char *name : {"tokens", "special_tokens.additional_special_tokens"}) {
      const std::vector<std::string> tokens = takeWords(source, name);
      if (!tokens.empty() && !tokenizer.isKnown())
        out.refuse(strFormat("{0} may add tokens, but gptc does not change a tokenizer; if the "
                             "model has them all, add --ignore {0}",
                             name));
      else if (source.has(name) && std::ranges::all_of(tokens, [&](const std::string &token) {
                 return requirePresent(name, token);
               }))
        out.noteNeedless(name, "the tokenizer already has it");
    }
    for (const char *role : {"bos_token", "eos_token", "unk_token"}) {
      const std::string name = strFormat("special_tokens.{}", role), token = source.text(name);
      if (token.empty() || !requirePresent(name, token))
        continue;
      const Json own = tokenizer.isKnown() ? tokenizer.special(role) : Json();
      if (own == token)
        out.noteNeedless(name, "the tokenizer already has it");
      else if (!tokenizer.isKnown())
        out.warn(strFormat("{} is {}; check that the tokenizer agrees, since gptc keeps its own",
                           name, printJson(token)));
      else if (!dependsOn(role))
        out.noteNeedless(name, "gptc trains and stops on the tokens that the template writes");
      else
        out.refuse(strFormat("{} is {}, but gptc would train with the tokenizer's own, {}; remove "
                             "the setting, or change it in tokenizer_config.json",
                             name, printJson(token), own.is_null() ? "none" : printJson(own)));
    }
    if (const std::string pad = source.text("special_tokens.pad_token");
        !pad.empty() && tokenizer.isKnown() && !tokenizer.hasToken(pad))
      out.warn(strFormat(
          "special_tokens.pad_token: Axolotl would add {} to the vocabulary, but gptc needs "
          "no token for padding, and adds none",
          printJson(pad)));
    else if (!pad.empty())
      out.noteNeedless("special_tokens.pad_token", "gptc leaves padding out by its position");
    source.needless("eot_tokens", "gptc finds the token that ends a turn in the template");
  }

  Source &source;
  Translation &out;
  TokenizerFacts tokenizer;
  std::set<std::string> types;
  std::set<std::pair<std::string, std::string>> templates; ///< Each one's name and Jinja.
  std::optional<std::string> textField;
};

} // namespace

void translateData(Source &source) { Datasets(source).translate(); }

} // namespace gptc::axolotl
