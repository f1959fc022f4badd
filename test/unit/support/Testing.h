// What the tests of support/ and runtime/train/ share.
#pragma once

#include "support/base/Error.h"
#include "support/system/Files.h"

#include <cstdlib>
#include <functional>
#include <gtest/gtest.h>

namespace gptc {

/// Gives each test an empty folder, in which texts are cached too.
class FolderTest : public testing::Test {
protected:
  FolderTest() {
    std::string name = std::filesystem::temp_directory_path() / "gptc-test-XXXXXX";
    folder = std::filesystem::canonical(::mkdtemp(name.data()));
    ::setenv("GPTC_CACHE", (folder / ".cache").c_str(), 1);
  }
  ~FolderTest() override { std::filesystem::remove_all(folder); }

  std::filesystem::path write(const std::string &name, std::string_view contents) const {
    std::filesystem::path path = folder / name;
    std::filesystem::create_directories(path.parent_path());
    std::filesystem::remove(path); // Truncating instead would make ext4 wait for the disk.
    OutputFile(path).write(contents);
    return path;
  }

  template <typename T>
  static std::string bytesOf(const std::vector<T> &values) {
    return {reinterpret_cast<const char *>(values.data()), values.size() * sizeof(T)};
  }

  std::filesystem::path folder;
};

/// The message that `body` throws as an `Error`.
template <typename Error = InputError>
std::string errorOf(const std::function<void()> &body) {
  try {
    body();
  } catch (const Error &error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

} // namespace gptc

#define EXPECT_REFUSED(statement, words)                                                           \
  EXPECT_PRED_FORMAT2(testing::IsSubstring, words, gptc::errorOf([&] { statement; }))

#define EXPECT_CONTAINS(text, words) EXPECT_PRED_FORMAT2(testing::IsSubstring, words, text)
