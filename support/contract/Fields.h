// Lets the compiler read, write and print any kernel's shape without naming its fields.
#pragma once

#include <tuple>

/// Lists all of a struct's fields, in order. One that is left out is a compile error.
#define GPTC_FIELDS(...)                                                                           \
  static constexpr const char *fieldNames = #__VA_ARGS__;                                          \
  auto fields() {                                                                                  \
    {                                                                                              \
      [[maybe_unused]] auto &[__VA_ARGS__] = *this;                                                \
    }                                                                                              \
    return std::tie(__VA_ARGS__);                                                                  \
  }
