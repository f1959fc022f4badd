// Keys as constants, so that a wrong name, type or phase is a compile error.
#pragma once

#include "support/base/Format.h"

#include <map>
#include <optional>

namespace gptc {

enum class Phase {
  Compile, ///< Changes the program, so is part of the compile cache's key.
  Run,
  Export ///< Changes neither the program nor the run, and is kept for an exported model.
};

/// The dotted name of a key of any type.
struct KeyName : std::string_view {
  constexpr explicit KeyName(std::string_view name) : std::string_view(name) {}
  operator std::string() const { return {data(), size()}; } // NOLINT(*-explicit-*)
};

using KeyNames = std::initializer_list<KeyName>;

/// A key whose value is read as a `T`. Some also take a word, such as "auto"; see `Config::is`.
template <typename T>
struct TypedKey : KeyName {
  using KeyName::KeyName;
};

template <typename T, Phase P>
struct PhasedKey : TypedKey<T> {
  using TypedKey<T>::TypedKey;
};

template <typename T>
using CompileKey = PhasedKey<T, Phase::Compile>;
template <typename T>
using RunKey = PhasedKey<T, Phase::Run>;
template <typename T>
using ExportKey = PhasedKey<T, Phase::Export>;

/// An entry of `data.train`, `data.validation` or `data.test`.
struct DataSource {
  std::filesystem::path path;   ///< A file, a glob or a Megatron prefix.
  std::optional<double> weight; ///< Above 0. Either all entries of a list have a weight or none.
};

using DataSources = std::vector<DataSource>;
using Numbers = std::vector<double>;
using Strings = std::vector<std::string>;
/// An object whose members the user names. `--set` takes each as a key of its own.
using NamedIntegers = std::map<std::string, int64_t>;

/// An entry of `optimizer.groups`.
struct ParameterGroup {
  Strings globs;
  std::optional<double> lr, weightDecay;
};
using ParameterGroups = std::vector<ParameterGroup>;

/// One id or a list of them. Only an export reads such a key, and it takes the JSON as it is.
struct TokenIds {};

/// "key=value", as `--set` takes it.
template <typename Value>
std::string setTo(KeyName key, const Value &value) {
  return strFormat("{}={}", key, value);
}

} // namespace gptc
