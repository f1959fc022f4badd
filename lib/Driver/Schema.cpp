// The schema checks each key alone. How keys depend on each other, and on the family, is left to
// the parser. The manual's tables are made from it, with the help of the "x-" members.
#include "Schema.h"

#include "support/base/Format.h"
#include "support/config/ModelKeys.h"
#include "llvm/ADT/StringExtras.h"

#include <iostream>
#include <nlohmann/json.hpp>

namespace gptc {
namespace {

using Json = nlohmann::ordered_json;

Json ofType(const char *type) { return {{"type", type}}; }
Json listOf(const Json &item) { return {{"type", "array"}, {"items", item}}; }

Json inRange(const char *kind, const KeyType &type) {
  const auto plain = [](double bound) {
    return bound == std::floor(bound) && std::abs(bound) < 0x1p63
               ? Json(static_cast<int64_t>(bound))
               : Json(bound);
  };
  return {{"type", kind},
          {"minimum", plain(type.least)},
          {type.belowMost ? "exclusiveMaximum" : "maximum", plain(type.most)}};
}

/// The schemas of a type's values, other than its keywords and null.
std::vector<Json> formsOf(const KeyType &type) {
  const Json text = ofType("string"), words{{"enum", type.words}};
  Json numbers = listOf(inRange("number", type));
  switch (type.kind) {
  case KeyType::Flag:
    return {ofType("boolean")};
  case KeyType::Integer:
    return {inRange("integer", type)};
  case KeyType::Size:
    return {inRange("integer", type),
            {{"type", "string"}, {"pattern", "^[0-9.eE+-]+ ?([kKMGT]|[KMGT]i)?B$"}}};
  case KeyType::Steps:
  case KeyType::Number:
    return {inRange("number", type)};
  case KeyType::NumberPair:
    numbers["minItems"] = numbers["maxItems"] = 2;
    return {numbers};
  case KeyType::NumberList:
    return {numbers};
  case KeyType::IntegerList:
    return {listOf(inRange("integer", type))};
  case KeyType::Split:
    numbers["maxItems"] = 3;
    return {numbers, text};
  case KeyType::Ids:
    return {inRange("integer", type), listOf(inRange("integer", type))};
  case KeyType::Word:
    return {};
  case KeyType::Words:
    return {listOf(words)};
  case KeyType::Choices:
    return {listOf(words), {{"const", "auto"}}};
  case KeyType::Text:
  case KeyType::Path:
    return {text};
  case KeyType::Texts:
    return {text, listOf(text)};
  case KeyType::Table:
    return {{{"type", "object"}, {"additionalProperties", inRange("integer", type)}}};
  case KeyType::Groups:
    return {listOf({{"type", "object"},
                    {"required", {"parameters"}},
                    {"minProperties", 2},
                    {"additionalProperties", false},
                    {"properties",
                     {{"parameters", {{"anyOf", {text, listOf(text)}}}},
                      {"lr", inRange("number", type)},
                      {"weight_decay", inRange("number", type)}}}})};
  case KeyType::Sources:
    break;
  }
  const Json weighted{
      {"type", "object"},
      {"required", {"path"}},
      {"additionalProperties", false},
      {"properties", {{"path", text}, {"weight", {{"type", "number"}, {"exclusiveMinimum", 0}}}}}};
  return {text, listOf({{"anyOf", {text, weighted}}})};
}

Json describe(const Key &key) {
  std::vector<Json> forms = formsOf(key.type);
  if (!key.type.words.empty() && key.type.kind != KeyType::Words)
    forms.push_back({{"enum", key.type.words}});
  forms.push_back(ofType("null"));
  Json schema{
      {"description", strFormat("{}{}{}", key.help, key.more.empty() ? "" : "; ", key.more)},
      {"anyOf", forms}};
  if (!isNull(key.fallback))
    schema["default"] = Json::parse(printValue(key.fallback));
  if (!key.usual.empty())
    schema["x-default"] = key.usual;
  schema["x-compiled"] = key.phase == Phase::Compile;
  return schema;
}

/// A family's form, and its keys with their defaults.
Json describe(const FamilyKeys &family) {
  Json defaults;
  for (const Settings *settings : {&family.defaults, &family.assumed})
    for (const auto &[key, value] : *settings)
      defaults[key] = Json::parse(printValue(value));
  return {{"model_type", family.name},
          {"architecture", family.architecture},
          {"form", family.form},
          {"defaults", defaults}};
}

/// Adds `schema` under the dotted `name`. Unknown keys are allowed under `model`, since a
/// config.json has many that mean nothing to gptc.
void place(Json &root, llvm::StringRef name, const Json &schema) {
  Json *node = &root;
  for (const llvm::StringRef part : llvm::split(name, '.')) {
    if (!node->contains("properties"))
      *node = {{"type", {"object", "null"}}, {"additionalProperties", isWithin(name, "model")}};
    node = &(*node)["properties"][part.str()];
  }
  *node = schema;
}

} // namespace

CommandSyntax schemaSyntax() {
  return {"schema", "", "Prints the JSON Schema of a configuration, with every key"};
}

int runSchema(const Arguments &arguments) {
  arguments.requireNoPositionals();
  Json root{{"$schema", "https://json-schema.org/draft/2020-12/schema"},
            {"title", "A gptc configuration"},
            {"type", "object"},
            {"additionalProperties", false},
            {"properties", {{"$schema", ofType("string")}}}};
  for (const Key &key : configKeys())
    place(root, key.name, describe(key));
  for (const FamilyKeys &family : allFamilies()) {
    for (const auto &[alias, name] : family.aliases)
      place(root, alias, describe(*findKey(name)));
    if (!family.architecture.empty())
      root["x-families"].push_back(describe(family));
  }
  std::cout << root.dump(2) << "\n";
  return 0;
}

} // namespace gptc
