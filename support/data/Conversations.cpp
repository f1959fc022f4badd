#include "support/data/Conversations.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/data/ConversationFile.h"
#include "support/weights/ChatTokenizer.h"

#include <algorithm>

namespace gptc {

static void requireSameSettings(const ConversationFile &file, const std::filesystem::path &path,
                                const Config &config) {
  if (file.holdsPairs() != config.is(keys::train::objective, "dpo"))
    throw InputError(
        file.holdsPairs()
            ? strFormat("{} has preference pairs, which only training with DPO takes; to read its "
                        "records as conversations, set 'data.format' to \"chat\"",
                        file.note("source"))
            : strFormat("{} has conversations, but DPO needs pairs with 'chosen' and 'rejected'",
                        file.note("source")));
  if (!config.is(keys::data::trainOn, file.note("train_on")))
    throw InputError(strFormat("{} was prepared with --train-on {}, but 'data.train_on' is \"{}\"; "
                               "change the key, or run 'gptc tokenize' again",
                               path, file.note("train_on"), config[keys::data::trainOn]));
  if (config.has(keys::data::chatTemplate) && !file.note("chat_template").empty() &&
      ChatTokenizer::readTemplate(config[keys::data::chatTemplate]) != file.note("chat_template"))
    throw InputError(strFormat("{} was prepared with another template than 'data.chat_template'; "
                               "remove the key, or run 'gptc tokenize' again with --chat-template",
                               path));
}

void checkConversations(std::span<const DataEntry> entries, const Config &config) {
  const int64_t sequence = config[keys::train::seqLen];
  int64_t records = 0, tooLong = 0, longest = 0;
  std::string place, chatTemplate, firstSource;
  for (const DataEntry &entry : entries) {
    if (entry.files.format != DataFormat::Conversations)
      continue;
    for (const std::filesystem::path &path : entry.files.paths) {
      const ConversationFile file(path);
      requireSameSettings(file, path, config);
      if (const std::string own = file.note("chat_template"); chatTemplate.empty()) {
        chatTemplate = own;
        firstSource = file.note("source");
      } else if (!own.empty() && own != chatTemplate) {
        throw InputError(strFormat("{} and {} were rendered with different chat templates; prepare "
                                   "all the files with one, or name it in 'data.chat_template'",
                                   firstSource, file.note("source")));
      }
      const std::span<const int32_t> lengths = file.lengths();
      records += std::ssize(lengths);
      tooLong += std::ranges::count_if(lengths, [&](int32_t length) { return length > sequence; });
      if (const auto most = std::ranges::max_element(lengths); *most > longest) {
        longest = *most;
        place = file.locate(most - lengths.begin());
      }
    }
  }
  // Cutting a pair's end off would shorten only its rejected answer.
  const bool pairs = config.is(keys::train::objective, "dpo");
  if (tooLong > 0 &&
      (pairs ? !config.is(keys::data::tooLong, "drop") : config.is(keys::data::tooLong, "refuse")))
    throw InputError(strFormat("{} of {} {} longer than 'train.seq_len', {}{}; set it to {}, the "
                               "length of the longest ({}), or set 'data.too_long' to \"drop\"{}",
                               formatCount(tooLong),
                               formatCount(records, pairs ? "pair" : "conversation"),
                               tooLong == 1 ? "is" : "are", sequence,
                               pairs ? ", which holds the prompt twice and both answers" : "",
                               longest, place, pairs ? "" : " or \"truncate\""));
  // A compiled executable may be given other data than it was compiled for.
  if (records > 0 && config[keys::data::pack] && config.isImplied(keys::data::maskDocuments))
    throw InputError("this executable was compiled for text, so packed conversations would see "
                     "each other; compile it with --set data.format=chat");
}

void fitConversations(Dataset &dataset, const Config &config) {
  const int64_t sequence = config[keys::train::seqLen];
  const bool truncates = config.is(keys::data::tooLong, "truncate");
  std::vector<int32_t> flags(sequence - 1);
  for (Dataset::Source &source : dataset.sources) {
    Strand &strand = source.content;
    for (Range &record : strand.records) {
      if (record.count <= sequence)
        continue;
      if (truncates)
        strand.trained.read(record.first + 1, flags);
      // A record that is cut off before its first answer has nothing to teach.
      const bool stays = truncates && std::ranges::count(flags, 1) > 0;
      ++(stays ? dataset.notes.truncated : dataset.notes.dropped);
      record.count = stays ? sequence : 0;
    }
    std::erase_if(strand.records, [](Range record) { return record.count == 0; });
  }
}

} // namespace gptc
