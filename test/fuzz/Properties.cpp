// Every reader, on seeded damage to its valid inputs: it accepts them or throws `InputError`.
#include "test/fuzz/Fuzz.h"
#include "test/unit/support/Testing.h"

#include <cstring>
#include <random>

namespace gptc {
namespace {

void damage(std::string &bytes, std::mt19937_64 &random) {
  static constexpr int64_t numbers[] = {0,         1,         -1,        255,       65536,
                                        INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, 1LL << 32};
  static constexpr std::string_view words[] = {"\"",      "[",    "{",          "}",  "-",
                                               "null",    "../",  ",",          "\n", "1e999",
                                               "\\u0000", "\xFF", "99999999999"};
  // Half of the damage is near the start, where headers are.
  const size_t at = random() % ((random() % 2 ? bytes.size() : std::min(bytes.size(), 64UL)) + 1);
  const size_t rest = bytes.size() - at, length = std::min<size_t>(random() % 16 + 1, rest);
  switch (random() % 6) {
  case 0:
    if (rest)
      bytes[at] = static_cast<char>(bytes[at] ^ 1 << random() % 8);
    break;
  case 1:
    std::memcpy(&bytes[at], &numbers[random() % std::size(numbers)],
                std::min<size_t>(rest, random() % 2 ? 4 : 8));
    break;
  case 2:
    bytes.erase(at, length);
    break;
  case 3:
    bytes.insert(random() % (bytes.size() + 1), bytes.substr(at, length));
    break;
  case 4:
    bytes.insert(at, words[random() % std::size(words)]);
    break;
  default: // Keeps JSON valid, and its lengths too.
    if (const size_t digit = bytes.find_first_of("0123456789", at); digit != std::string::npos)
      bytes[digit] = static_cast<char>('0' + random() % 10);
  }
}

class Reader : public FolderTest, public testing::WithParamInterface<FuzzTarget> {
protected:
  bool accepts(std::string_view bytes) const {
    try {
      GetParam().read(bytes, folder);
      return true;
    } catch (const InputError &) {
      return false;
    } catch (const std::exception &error) {
      ADD_FAILURE() << error.what() << "\nfor " << testing::PrintToString(bytes);
      return false;
    }
  }
};

TEST_P(Reader, AcceptsOrRefusesDamagedInput) {
  const std::vector<std::string> seeds = GetParam().seeds(folder);
  ASSERT_FALSE(seeds.empty());
  std::mt19937_64 random(1); // NOLINT(bugprone-random-generator-seed): failures must repeat.
  for (const std::string &seed : seeds) {
    EXPECT_NO_THROW(GetParam().read(seed, folder)) << testing::PrintToString(seed);
    for (size_t size = 0; size < seed.size(); size += 1 + size / 64)
      EXPECT_FALSE(accepts(seed.substr(0, size)) && GetParam().refusesTruncation) << size;
  }
  for (int round = 0; round < 1500 && !HasFailure(); ++round) {
    std::string bytes = seeds[round % seeds.size()];
    for (uint64_t count = random() % 3 + 1; count > 0; --count)
      damage(bytes, random);
    accepts(bytes);
  }
}

INSTANTIATE_TEST_SUITE_P(Every, Reader, testing::ValuesIn(fuzzTargets()),
                         [](const auto &each) { return each.param.name; });

} // namespace
} // namespace gptc
