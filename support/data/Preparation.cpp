#include "support/data/Preparation.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/contract/RunFiles.h"
#include "support/data/ConversationFile.h"
#include "support/system/Python.h"
#include "support/text/ForeignFormats.h"
#include "support/text/JsonLines.h"
#include "support/text/TextFiles.h"

#include <nlohmann/json.hpp>

namespace gptc {

namespace fs = std::filesystem;

namespace {

/// Increment this whenever the Python package would prepare the same file differently.
constexpr int preparationVersion = 1;

/// The names of the first record's fields. None for plain text.
std::optional<Strings> firstFields(const fs::path &file) {
  const RandomAccessFile mapped(file);
  if (!needsConversion(file, mapped.bytes()))
    return isJsonLines(file) ? std::optional(fieldsOfFirstLine(mapped.bytes())) : std::nullopt;
  const std::string recipe = strFormat("fields {} {}", preparationVersion, file.filename());
  const CachedFile cached = cachedFileFrom(file, recipe, ".fields", [&](const fs::path &output) {
    const nlohmann::json reply =
        callPython("inspect", {{"input", file.native()}}, strFormat("reading {}", file));
    writeFileAtomically(output, printJson(reply.at("fields")));
  });
  const nlohmann::json fields = nlohmann::json::parse(readFile(cached.file));
  return fields.is_null() ? std::nullopt : std::optional<Strings>(fields);
}

/// Runs `write` on a temporary name, since a cache's file must appear whole.
template <typename Write>
fs::path cachedConversion(const fs::path &file, const std::string &recipe, const char *extension,
                          const Write &write) {
  const CachedFile cached =
      cachedFileFrom(file, strFormat("{} {} {}", preparationVersion, file.filename(), recipe),
                     extension, [&](const fs::path &output) {
                       const AtomicFile whole(output);
                       write(whole.draft());
                       fs::rename(whole.draft(), output);
                     });
  if (cached.isNew)
    trimTokenCache();
  return cached.file;
}

} // namespace

Preparation Preparation::from(const Config &config, const fs::path &run) {
  Preparation preparation{{}, config[keys::data::field], config[keys::data::trainOn], {}};
  if (!config.isImplied(keys::data::format) || !config.isImplied(keys::data::field))
    preparation.isChat = !config.is(keys::data::format, "text");
  if (config.is(keys::train::objective, "dpo"))
    preparation.isChat = preparation.isPairs = true;
  else if (!config.isImplied(keys::data::format))
    preparation.isPairs = config.is(keys::data::format, "preference");
  std::error_code error;
  if (config.has(keys::data::tokenizer)) {
    if (!config.is(keys::data::tokenizer, "char") && !config.is(keys::data::tokenizer, "byte"))
      preparation.tokenizer.emplace(config[keys::data::tokenizer]);
  } else if (config.has(keys::model::from) && fs::is_directory(config[keys::model::from], error)) {
    preparation.tokenizer.emplace(config[keys::model::from]);
  } else if (!run.empty() && isPresent(run / runFiles::config)) {
    preparation.tokenizer.emplace(run);
  }
  if (preparation.tokenizer && config.has(keys::data::chatTemplate))
    preparation.tokenizer->useTemplate(config[keys::data::chatTemplate]);
  return preparation;
}

bool Preparation::holdsConversations(const fs::path &file) const {
  if (ConversationFile::isOne(RandomAccessFile(file).bytes()))
    return true;
  if (isChat)
    return *isChat;
  const Strings fields = firstFields(file).value_or(Strings());
  const auto has = [&](std::string_view name) { return std::ranges::count(fields, name) != 0; };
  const bool whole = has("messages") || has("conversations") ||
                     (has("prompt") && has("completion")) || (has("instruction") && has("output"));
  // Some sets also have each conversation rendered, for models that lack a template.
  if (has(field))
    return whole && !prefersText && tokenizer && !tokenizer->chatTemplate().empty();
  // The reader of conversations says best what such a record lacks.
  return whole || has("instruction") || has("completion") || has("chosen");
}

bool Preparation::holdsConversations(std::span<const DataEntry> entries) const {
  if (entries.empty())
    return false;
  const DataFiles &first = entries.front().files;
  return first.format == DataFormat::Text ? holdsConversations(first.paths.front())
                                          : first.format == DataFormat::Conversations;
}

bool Preparation::holdsPairs(const fs::path &file) const {
  if (ConversationFile::isOne(RandomAccessFile(file).bytes()))
    return ConversationFile(file).holdsPairs();
  if (isPairs)
    return *isPairs;
  const Strings fields = firstFields(file).value_or(Strings());
  return std::ranges::count(fields, "chosen") != 0 && std::ranges::count(fields, "rejected") != 0;
}

fs::path Preparation::readableText(const fs::path &file) const {
  if (!needsConversion(file, RandomAccessFile(file).bytes()))
    return file;
  return cachedConversion(file, "text " + field, firstFields(file) ? ".jsonl" : ".txt",
                          [&](const fs::path &output) {
                            callPython("prepare",
                                       {{"input", file.native()},
                                        {"output", output.native()},
                                        {"format", "text"},
                                        {"field", field}},
                                       strFormat("reading {}", file));
                          });
}

int64_t Preparation::writeConversations(const fs::path &file, const fs::path &output,
                                        const TensorMetadata &metadata) const {
  if (!tokenizer)
    throw InputError(strFormat("{} holds conversations, which need a model's tokenizer and chat "
                               "template; name the model in 'model.from' or 'data.tokenizer'",
                               file));
  nlohmann::json request = tokenizer->request();
  request.update({{"input", file.native()},
                  {"output", output.native()},
                  {"format", holdsPairs(file) ? "preference" : "chat"},
                  {"train_on", trainOn},
                  {"metadata", metadata}});
  return callPython("prepare", request,
                    strFormat("unless 'gptc tokenize' has prepared them, reading the conversations "
                              "in {}",
                              file))
      .at("records");
}

std::vector<DataEntry> Preparation::prepare(std::vector<DataEntry> entries) const {
  const bool chat = isChat ? *isChat : holdsConversations(entries);
  const auto recipe = [&, hash = chat && tokenizer ? tokenizer->hash() : ""](const fs::path &file) {
    return strFormat("{} {} {}", holdsPairs(file) ? "pairs" : "chat", trainOn, hash);
  };
  for (auto &[source, files] : entries) {
    if (files.format != DataFormat::Text) {
      if (chat != (files.format == DataFormat::Conversations))
        throw InputError(strFormat("{} holds {}, but the run's data is {} ('data.format'); a run "
                                   "takes only one of the two",
                                   source.path, chat ? "a text's tokens" : "conversations",
                                   chat ? "conversations" : "text"));
      continue;
    }
    for (fs::path &file : files.paths)
      file = chat
                 ? cachedConversion(file, recipe(file), ".safetensors",
                                    [&](const fs::path &draft) { writeConversations(file, draft); })
                 : readableText(file);
    files.format = chat ? DataFormat::Conversations : DataFormat::Text;
  }
  return entries;
}

DataSelection Preparation::prepare(DataSelection data) const {
  Preparation decided = *this;
  if (!isChat)
    decided.isChat = holdsConversations(data[0]);
  for (std::vector<DataEntry> &set : data)
    set = decided.prepare(std::move(set));
  return data;
}

void adoptConversations(Config &config) {
  config.setText(keys::data::format, "chat");
  // One conversation in a sequence needs no mask, which a user's graph may not take.
  if (config.isImplied(keys::data::maskDocuments) &&
      (config[keys::data::pack] || !config.has(keys::model::graph)))
    config.set(keys::data::maskDocuments, true);
}

static void adoptPairs(Config &config) {
  config.setText(keys::data::format, "preference");
  config.setText(keys::train::objective, "dpo");
  if (config.isImplied(keys::data::maskDocuments))
    config.set(keys::data::maskDocuments, true);
}

void resolveDataFormat(Config &config, const fs::path &run) {
  const Preparation preparation = Preparation::from(config, run);
  if (preparation.isChat) {
    if (*preparation.isChat)
      (preparation.isPairs == true ? adoptPairs : adoptConversations)(config);
    return;
  }
  const std::vector<DataEntry> entries = selectData(config, run)[0];
  if (preparation.holdsConversations(entries))
    (preparation.holdsPairs(entries.front().files.paths.front()) ? adoptPairs
                                                                 : adoptConversations)(config);
}

} // namespace gptc
