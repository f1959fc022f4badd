#include "runtime/train/ReferenceLogProbs.h"

#include "runtime/job/Broadcasts.h"
#include "support/base/Crc32c.h"
#include "support/system/Files.h"

#include <algorithm>
#include <cstring>
#include <span>

namespace gptc {

namespace {

struct ReferenceRecord {
  uint64_t pair;
  std::array<float, 2> logProbs;
};

std::string withChecksum(std::string bytes) {
  const uint32_t checksum = crc32c(bytes);
  return bytes.append(reinterpret_cast<const char *>(&checksum), sizeof checksum);
}

} // namespace

void ReferenceLogProbs::load(Job &job, const std::filesystem::path &file) {
  const std::string bytes =
      broadcastList(job, job.rank() == 0 && isPresent(file) ? readFile(file) : std::string());
  std::vector<ReferenceRecord> records(bytes.size() / sizeof(ReferenceRecord));
  const size_t length = records.size() * sizeof(ReferenceRecord);
  if (records.empty() || withChecksum(bytes.substr(0, length)) != bytes)
    return;
  std::memcpy(records.data(), bytes.data(), length);
  origin = records.front().pair;
  for (const auto &[pair, logProbs] : std::span(records).subspan(1))
    byPair[pair] = logProbs;
}

void ReferenceLogProbs::save(const std::filesystem::path &file) const {
  std::vector<ReferenceRecord> records;
  records.reserve(byPair.size() + 1);
  for (const auto &[pair, logProbs] : byPair)
    records.push_back({pair, logProbs});
  std::ranges::sort(records, {}, &ReferenceRecord::pair);
  records.insert(records.begin(), {origin, {}});
  writeFileAtomically(file, withChecksum({reinterpret_cast<const char *>(records.data()),
                                          records.size() * sizeof(ReferenceRecord)}));
}

} // namespace gptc
