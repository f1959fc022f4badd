// Content hashes, for detecting changes.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

namespace gptc {

/// The length of a hash in hex digits. Hashes are stored in files, so the algorithm must not
/// change.
inline constexpr size_t hashDigits = 32;

/// The XXH3 hash of bytes that come in parts.
class Hasher {
public:
  Hasher();
  ~Hasher();

  void add(std::string_view bytes);
  std::string digits() const;

private:
  struct State;
  std::unique_ptr<State> state;
};

/// The XXH3 hash of the concatenated parts.
std::string hashOf(std::initializer_list<std::string_view> parts);
inline std::string hashOf(std::string_view bytes) { return hashOf({bytes}); }

/// The XXH3 hash of a regular file, leaving out `skipped` bytes at `skipFrom`. Throws `InputError`.
std::string hashFile(const std::filesystem::path &file, size_t skipFrom = 0, size_t skipped = 0);

} // namespace gptc
