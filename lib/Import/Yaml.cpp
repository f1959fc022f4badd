#include "Yaml.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/base/Utf8.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/YAMLParser.h"

namespace gptc {
namespace {

namespace yaml = llvm::yaml;

/// The value of a scalar without quotes.
nlohmann::json resolvePlain(llvm::StringRef text) {
  static const llvm::Regex null("^(~|null|Null|NULL)$"),
      yes("^(true|True|TRUE|yes|Yes|YES|on|On|ON)$"),
      no("^(false|False|FALSE|no|No|NO|off|Off|OFF)$"),
      integer("^[-+]?(0[0-7_]*|[1-9][0-9_]*|0x[0-9a-fA-F_]+|0b[01_]+)$"),
      real("^([-+]?[0-9][0-9_]*\\.|\\.[0-9])[0-9_]*([eE][-+][0-9]+)?$");
  if (text.empty() || null.match(text))
    return nullptr;
  if (yes.match(text) || no.match(text))
    return yes.match(text);
  std::string digits = text.ltrim('+').str();
  std::erase(digits, '_');
  if (int64_t whole = 0; integer.match(text) && !llvm::StringRef(digits).getAsInteger(0, whole))
    return whole;
  if (double number = 0; real.match(text) && !llvm::StringRef(digits).getAsDouble(number, true))
    return number;
  return text.str();
}

class YamlReader {
public:
  using Json = nlohmann::json;

  YamlReader(std::string_view text, const std::string &origin, Translation &out)
      : origin(origin), out(out), stream(text, sources, /*ShowColors=*/false) {
    sources.setDiagHandler(
        [](const llvm::SMDiagnostic &problem, void *self) {
          auto &reader = *static_cast<YamlReader *>(self);
          if (reader.syntaxError.empty())
            reader.syntaxError = strFormat("{}:{}:{}: this is not valid YAML: {}", reader.origin,
                                           problem.getLineNo(), problem.getColumnNo() + 1,
                                           problem.getMessage().lower());
        },
        this);
  }

  Json read() {
    Json result;
    for (yaml::Document &document : stream) {
      yaml::Node *root = document.getRoot();
      Json value = convert(root, 0);
      if (!value.is_null() && !result.is_null())
        fail(root, "a second document starts here; keep one");
      if (!value.is_null())
        result = std::move(value);
    }
    requireValid();
    return result;
  }

private:
  /// These exceed what any recipe needs. Aliases of aliases could otherwise fill the memory.
  static constexpr int maxDepth = 32, maxValues = 1 << 16;

  void requireValid() const {
    if (!syntaxError.empty())
      throw InputError(syntaxError);
  }

  std::string place(const yaml::Node *node) const {
    return strFormat("{}:{}", origin, sources.FindLineNumber(node->getSourceRange().Start));
  }

  [[noreturn]] void fail(const yaml::Node *node, const std::string &problem) const {
    requireValid();
    throw InputError(strFormat("{}: {}", place(node), problem));
  }

  void count(int depth) {
    if (depth > maxDepth || ++values > maxValues)
      throw InputError(strFormat("{} has more than {} or {}; check that it is the right file",
                                 origin, formatCount(maxDepth, "level"),
                                 formatCount(maxValues, "value")));
  }

  void countCopy(const Json &value, int depth) {
    count(depth);
    if (value.is_structured())
      for (const Json &member : value)
        countCopy(member, depth + 1);
  }

  Json convert(yaml::Node *node, int depth) {
    requireValid();
    if (!node)
      return nullptr;
    count(depth);
    if (const auto *alias = llvm::dyn_cast<yaml::AliasNode>(node)) {
      const auto target = anchors.find(alias->getName().str());
      if (target == anchors.end())
        throw InputError(
            strFormat("{}: *{} is an alias, but no &{} comes before it; if it is text, "
                      "put it in quotes",
                      origin, alias->getName().str(), alias->getName().str()));
      countCopy(target->second, depth);
      return target->second;
    }
    Json value = convertContent(node, depth);
    if (!node->getAnchor().empty())
      anchors[node->getAnchor().str()] = value;
    return value;
  }

  Json convertContent(yaml::Node *node, int depth) {
    const llvm::StringRef tag = node->getRawTag();
    if (!llvm::is_contained({"", "!!str", "!!int", "!!float", "!!bool", "!!null"}, tag))
      throw InputError(strFormat(
          "{}: the tag {} is not plain data; if it is text, put it in quotes", origin, tag.str()));
    if (auto *mapping = llvm::dyn_cast<yaml::MappingNode>(node))
      return convertMapping(*mapping, depth);
    if (auto *sequence = llvm::dyn_cast<yaml::SequenceNode>(node)) {
      Json list = Json::array();
      for (yaml::Node &item : *sequence)
        list.push_back(convert(&item, depth + 1));
      return list;
    }
    if (const auto *block = llvm::dyn_cast<yaml::BlockScalarNode>(node))
      return block->getValue().str();
    const auto *scalar = llvm::dyn_cast<yaml::ScalarNode>(node);
    if (!scalar)
      return nullptr;
    llvm::SmallString<64> storage;
    const llvm::StringRef text = scalar->getValue(storage);
    const bool quoted = scalar->getRawValue().find_first_of("'\"") == 0;
    return tag == "!!str" || (quoted && tag.empty()) ? Json(text.str()) : resolvePlain(text);
  }

  Json convertMapping(yaml::MappingNode &mapping, int depth) {
    Json own = Json::object(), merged = Json::object();
    for (yaml::KeyValueNode &pair : mapping) {
      const Json key = convert(pair.getKey(), depth + 1);
      const std::string name = key.is_string() ? key.get<std::string>() : printJson(key);
      const Json value = convert(pair.getValue(), depth + 1);
      if (name != "<<") {
        if (own.contains(name) && own[name] != value)
          out.warn(strFormat("{}: {} is given again, and this last value counts",
                             place(pair.getKey()), printJson(name)));
        own[name] = value;
        continue;
      }
      // Of the mappings in a list, the first wins.
      const Json list = value.is_array() ? value : Json::array({value});
      for (auto each = list.rbegin(); each != list.rend(); ++each) {
        if (!each->is_object())
          fail(pair.getKey(), "<< must be given a mapping, or a list of mappings");
        merged.update(*each);
      }
    }
    merged.update(own);
    return merged;
  }

  const std::string &origin;
  Translation &out;
  llvm::SourceMgr sources;
  yaml::Stream stream;
  std::string syntaxError;
  std::map<std::string, Json> anchors;
  int values = 0;
};

} // namespace

nlohmann::json parseYaml(std::string_view text, const std::string &origin, Translation &out) {

  const std::string body = std::string(skipByteOrderMark(text, origin));
  requireUtf8(body, {origin});
  return YamlReader(body, origin, out).read();
}

} // namespace gptc
