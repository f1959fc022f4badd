#include "support/weights/Base.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/contract/RunFiles.h"
#include "support/tensors/MergeAdapter.h"
#include "support/tensors/Nf4Files.h"

#include <nlohmann/json.hpp>

namespace gptc {

namespace fs = std::filesystem;
using Json = nlohmann::json;

Base Base::fromJson(const Json &json, const fs::path &origin) {
  try {
    Base base{json.at("path").get<std::string>(),
              json.at("relative_path").get<std::string>(),
              json.at("hub_name"),
              json.at("fingerprint"),
              json.at("lora_scale"),
              {}};
    for (const auto &item : json.at("frozen").items()) {
      const Json &entry = item.value();
      FrozenTensor &tensor = base.frozen[item.key()];
      tensor = {entry.value("source", ""), entry.value("transposed", false),
                entry.value("adapted", false)};
      if (entry.contains("nf4"))
        tensor.quantization =
            entry["nf4"] == "double" ? Quantization::DoubleNf4 : Quantization::Nf4;
    }
    return base;
  } catch (const Json::exception &error) {
    throw InputError(strFormat("{}: the record of the base is damaged: {}", origin, error.what()));
  }
}

Json Base::toJson() const {
  Json tensors = Json::object();
  for (const auto &[name, tensor] : frozen) {
    Json &entry = tensors[name] = Json::object();
    if (!tensor.source.empty())
      entry["source"] = tensor.source;
    if (tensor.transposed)
      entry["transposed"] = true;
    if (tensor.adapted)
      entry["adapted"] = true;
    if (tensor.quantization != Quantization::None)
      entry["nf4"] = tensor.quantization == Quantization::DoubleNf4 ? "double" : "single";
  }
  return {{"path", path.native()},   {"relative_path", relativePath.native()},
          {"hub_name", hubName},     {"fingerprint", fingerprint},
          {"lora_scale", loraScale}, {"frozen", tensors}};
}

void Base::setPath(const fs::path &place, const fs::path &run) {
  std::error_code ignored;
  path = fs::absolute(place);
  relativePath = fs::relative(path, fs::absolute(run), ignored);
}

bool Base::isCopy() const { return relativePath == runFiles::base; }

bool Base::gives(const std::string &tensor) const {
  const auto found = frozen.find(tensor);
  return found != frozen.end() && !found->second.source.empty();
}

bool Base::hasAdapters() const {
  return std::ranges::any_of(frozen, [](const auto &each) { return each.second.adapted; });
}

std::map<std::string, std::string> Base::sources() const {
  std::map<std::string, std::string> names;
  for (const auto &[name, tensor] : frozen)
    if (!tensor.source.empty())
      names[name] = tensor.source;
  return names;
}

TensorFiles Base::complete(TensorFiles saved, const TensorFiles &given) const {
  saved.add(given);
  std::vector<QuantizedTensor> quantized;
  for (const auto &[name, tensor] : frozen) {
    const auto shape = saved.shapes().find(name);
    const bool isMatrix = tensor.adapted || tensor.quantization != Quantization::None;
    if (shape == saved.shapes().end() || (isMatrix && shape->second.size() != 2))
      throw InputError(
          strFormat("{}: the frozen tensor '{}' is missing or misshapen", saved.origin(), name));
    if (tensor.quantization != Quantization::None)
      quantized.push_back({name, tensor.transposed, tensor.quantization});
  }
  roundToNf4(saved, quantized);
  return saved;
}

TensorFiles Base::merge(const TensorFiles &weights) const {
  const auto parts = std::make_shared<const TensorFiles>(weights);
  TensorFiles merged = weights;
  for (const auto &[name, tensor] : frozen) {
    if (tensor.adapted)
      mergeAdapter(merged, parts, name, tensor.transposed, loraScale);
    else if (parts->nf4SourceOf(name)) // Only the values count now, as they would in an export.
      merged.compute(name, parts->shapes().at(name), {readerOf(parts, name)});
  }
  return merged;
}

} // namespace gptc
