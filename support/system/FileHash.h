// Tells whether bytes have changed.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>

namespace gptc {

/// The hexadecimal digits of a hash. Stored files hold such hashes, so the function must stay.
inline constexpr size_t hashDigits = 32;

/// XXH3 of the parts, one after the other.
std::string hashOf(std::initializer_list<std::string_view> parts);
inline std::string hashOf(std::string_view bytes) { return hashOf({bytes}); }

/// The same for a regular file, less the `skipped` bytes from `skipFrom` on. Throws `InputError`.
std::string hashFile(const std::filesystem::path &file, size_t skipFrom = 0, size_t skipped = 0);

} // namespace gptc
