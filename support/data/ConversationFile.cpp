#include "support/data/ConversationFile.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/FileHash.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

namespace gptc {

bool ConversationFile::isOne(std::string_view bytes) {
  constexpr size_t lengthBytes = 8, longestHeader = 16 << 20;
  if (bytes.size() <= lengthBytes || bytes[lengthBytes] != '{')
    return false;
  const auto length = numberAt<uint64_t>(bytes, 0);
  return length <= longestHeader &&
         bytes.substr(lengthBytes, length).find("\"gptc-conversations\"") != std::string_view::npos;
}

ConversationFile::ConversationFile(const std::filesystem::path &path) : path(path), reader(path) {
  if (note("version") != "1")
    throw InputError(strFormat("{} has version '{}' of the format for conversations, and this gptc "
                               "reads version 1; use a later gptc",
                               path, note("version")));
  const auto sizeOf = [&](const char *name, const char *type, size_t alignment) {
    const auto tensor = reader.tensors().find(name);
    if (tensor == reader.tensors().end() || tensor->second.type != type ||
        tensor->second.shape.size() != 1 || reader.offsetOf(name) % alignment != 0)
      refuse(strFormat("expected '{}' to be an aligned vector of {}", name, type));
    return tensor->second.shape[0];
  };
  const int64_t tokens = sizeOf("tokens", "I32", 4), records = sizeOf("lengths", "I32", 4);
  if (sizeOf("trained", "U8", 1) != tokens || sizeOf("lines", "I32", 4) != records ||
      records == 0 || std::ranges::min(lengths()) < 1 ||
      std::accumulate(lengths().begin(), lengths().end(), int64_t{0}) != tokens)
    refuse("its tensors' sizes disagree with its records' lengths");
}

void ConversationFile::refuse(const std::string &reason) const {
  throw InputError(strFormat("{} is damaged: {}; run 'gptc tokenize' again", path, reason));
}

std::string ConversationFile::note(const std::string &key) const {
  const auto found = reader.metadata().find(key);
  return found == reader.metadata().end() ? "" : found->second;
}

std::set<int32_t> ConversationFile::endTokens() const {
  const nlohmann::json ids = nlohmann::json::parse(note("end_tokens"), nullptr, false);
  if (!ids.is_array() ||
      !std::all_of(ids.begin(), ids.end(), std::mem_fn(&nlohmann::json::is_number_unsigned)))
    refuse("expected 'end_tokens' to be a list of ids");
  return ids;
}

std::span<const int32_t> ConversationFile::numbers(const std::string &tensor) const {
  const std::string_view bytes = reader.tensors().at(tensor).bytes;
  return {reinterpret_cast<const int32_t *>(bytes.data()), bytes.size() / sizeof(int32_t)};
}

std::string ConversationFile::locate(int64_t record) const {
  return strFormat("{}{}{}", note("source"), note("unit") == "line" ? ":" : ", row ",
                   numbers("lines")[record]);
}

Strand ConversationFile::open(const IdLimit &limit) const {
  // The hash leaves out the header, which has the source's name. For a large file, the lengths and
  // the fingerprint's sample of the ids stand for the rest.
  constexpr size_t mostHashed = 256 << 20;
  const std::string_view ids = reader.tensors().at("tokens").bytes;
  const std::string_view flags = reader.tensors().at("trained").bytes;
  const std::string hash = ids.size() <= mostHashed ? hashOf({ids, flags})
                                                    : hashOf(reader.tensors().at("lengths").bytes);
  const auto map = [&](const char *tensor, IdType type, const IdLimit &allowed) {
    reader.evict(reader.tensors().at(tensor).bytes);
    const IdLayout layout{type, reader.offsetOf(tensor), std::ssize(flags)};
    return Tokens(std::make_shared<TokenFile>(path, allowed, layout, hash));
  };
  Strand strand{map("tokens", IdType::Int32, limit),
                map("trained", IdType::UInt8,
                    {holdsPairs() ? Strand::startsRejected + 1 : 2,
                     "; this is a flag of 'trained', which is 0 or 1"})};
  strand.records.reserve(lengths().size());
  for (int64_t first = 0; const int32_t length : lengths()) {
    strand.records.push_back({first, length});
    first += length;
  }
  return strand;
}

} // namespace gptc
