// A JSON value that knows its path in the document, for error messages.
#pragma once

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/text/Tokenizer.h"

#include <nlohmann/json.hpp>

namespace gptc::bpe {

/// A value as it is written, shortened for a message.
inline std::string excerpt(const nlohmann::json &json) {
  constexpr size_t longest = 60;
  const std::string text = printJson(json);
  return text.size() > longest ? text.substr(0, longest) + "..." : text;
}

class Node {
public:
  Node(const nlohmann::json &json, const std::string &origin, std::string key = "")
      : json(json), origin(origin), key(std::move(key)) {}

  /// A member that is absent is null, as is any member of null.
  Node operator[](const char *name) const {
    static const nlohmann::json absent;
    expect(json.is_object() || json.is_null(), "an object");
    const auto found = json.find(name);
    return {found == json.end() ? absent : *found, origin, key.empty() ? name : key + "." + name};
  }

  /// The elements of an array. Null counts as an empty array.
  std::vector<Node> items() const {
    expect(json.is_array() || json.is_null(), "an array");
    std::vector<Node> nodes;
    for (const nlohmann::json &item : json)
      nodes.emplace_back(item, origin, key + "[" + std::to_string(nodes.size()) + "]");
    return nodes;
  }

  /// A component's steps, with each `Sequence` flattened. `list` is a sequence's key for its own.
  std::vector<Node> steps(const char *list) const {
    std::vector<Node> all;
    flatten(list, all);
    return all;
  }

  bool isNull() const { return json.is_null(); }
  const std::string &text() const {
    expect(json.is_string(), "a string");
    return json.get_ref<const std::string &>();
  }
  bool flag(bool otherwise = false) const {
    expect(json.is_boolean() || json.is_null(), "true or false");
    return json.is_null() ? otherwise : json.get<bool>();
  }
  static bool isId(const nlohmann::json &value) {
    return value.is_number_integer() && value.get<uint64_t>() < (1 << 21);
  }
  int32_t id() const {
    expect(isId(json), "an id from 0 to 2,097,151");
    return json.get<int32_t>();
  }

  void expect(bool holds, const char *what) const {
    if (!holds)
      fail(strFormat("must be {}, but is {}", what, isNull() ? "missing" : excerpt(json)));
  }
  template <typename Error = InputError>
  [[noreturn]] void fail(const std::string &reason) const {
    throw Error(strFormat("{}: '{}' {}", origin, key, reason));
  }
  [[noreturn]] void unsupported(const char *supported) const {
    fail<UnsupportedTokenizer>(
        strFormat("is {}, which is not supported; gptc reads {}", excerpt(json), supported));
  }

  const nlohmann::json &json;
  const std::string &origin;
  std::string key;

private:
  void flatten(const char *list, std::vector<Node> &all) const {
    constexpr size_t maxSteps = 16;
    if (isNull())
      return;
    if ((*this)["type"].text() == "Sequence") {
      for (const Node &step : (*this)[list].items())
        step.flatten(list, all);
    } else if (all.size() == maxSteps) {
      fail(strFormat("is one step too many; the limit is {}", maxSteps));
    } else {
      all.push_back(*this);
    }
  }
};

} // namespace gptc::bpe
