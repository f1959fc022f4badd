// Each key has one JSON file in the cache's folder `timings`.
#include "runtime/trial/TimingCache.h"

#include "support/base/Digest.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/CacheFolder.h"
#include "support/system/Files.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>
#include <unistd.h>

namespace gptc {

TimingCache::TimingCache(std::string key, size_t count) : key(std::move(key)), count(count) {
  try {
    file = cacheFolder("timings") / strFormat("{:x}.json", Digest().add(this->key).value());
  } catch (const InputError &) {
    file.clear();
  }
}

bool TimingCache::isWritable() const { return ::access(file.parent_path().c_str(), W_OK) == 0; }

std::vector<double> TimingCache::recall() const {
  if (!isPresent(file))
    return {};
  std::vector<double> seconds;
  try {
    nlohmann::json::parse(readFile(file)).at("seconds").get_to(seconds);
  } catch (const std::exception &) {
    seconds.clear();
  }
  if (seconds.size() == count && std::ranges::min(seconds) >= 0)
    return seconds;
  ::unlink(file.c_str()); // The file is damaged, and would prevent caching new times.
  return {};
}

void TimingCache::remember(const std::vector<double> &seconds) const {
  if (!isWritable())
    return;
  const std::filesystem::path draft =
      strFormat("{}.{}{}", file, std::random_device()(), partialExtension);
  std::error_code ignored;
  try {
    writeFileAtomically(draft, nlohmann::json{{"trial", key}, {"seconds", seconds}}.dump(2) + "\n");
  } catch (const RunError &) {
    return;
  }
  std::filesystem::create_hard_link(draft, file, ignored); // Unlike a rename, it replaces nothing.
  std::filesystem::remove(draft, ignored);
}

} // namespace gptc
