// The view of a configuration from which a model's graph is built.
#pragma once

#include "support/config/Keys.h"

#include <functional>

namespace gptc {

class Config;

/// Exposes only compile-time keys. The compile cache is keyed on them, so a graph that depended on
/// any other key could be wrongly reused.
class CompileConfig {
public:
  /// `config` must outlive this view.
  CompileConfig(const Config &config) : config(config) {} // NOLINT(*-explicit-*)

  // These accessors behave like those of `Config`.
  template <typename T>
  bool has(CompileKey<T> key) const {
    return hasValue(key);
  }
  template <typename T>
  bool is(CompileKey<T> key, std::string_view word) const {
    return holdsWord(key, word);
  }
  int64_t operator[](CompileKey<int64_t> key) const;
  double operator[](CompileKey<double> key) const;
  bool operator[](CompileKey<bool> key) const;
  std::string operator[](CompileKey<std::string> key) const;
  Numbers operator[](CompileKey<Numbers> key) const;
  Strings operator[](CompileKey<Strings> key) const;
  NamedIntegers operator[](CompileKey<NamedIntegers> key) const;
  /// The value, or `otherwise` if the key has none.
  template <typename T>
  T valueOr(CompileKey<T> key, const std::type_identity_t<T> &otherwise) const {
    return has(key) ? (*this)[key] : otherwise;
  }

  /// The path of a graph's file, for messages.
  std::string fileOf(const keys::GraphKeys &graph) const;
  /// Calls `use` with the configuration of `distill.teacher`.
  void withTeacher(const std::function<void(CompileConfig)> &use) const;

private:
  bool hasValue(KeyName key) const;
  bool holdsWord(KeyName key, std::string_view word) const;

  const Config &config;
};

} // namespace gptc
