#include "support/tensors/Nf4Files.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/contract/KernelShapes.h"

#include <nlohmann/json.hpp>

namespace gptc {

namespace {

using MatrixSource = std::function<Nf4Matrix()>;

/// The one matrix that a set of tensors has in memory. Tensors are read one after another, in
/// bands.
struct LastMatrix {
  std::string tensor;
  Nf4Matrix matrix;
};

TensorFiles::Reader expanding(const std::shared_ptr<LastMatrix> &last, const std::string &tensor,
                              const MatrixSource &source, bool transposed) {
  const TensorFiles::Reader read = [=](const Rectangle &part, std::span<float> values) {
    if (last->tensor != tensor)
      *last = {tensor, source()};
    last->matrix.expand(part, values);
  };
  return transposed ? transposing(read) : read;
}

constexpr std::string_view savedStateMark = ".quant_state.bitsandbytes__";

/// One matrix as bitsandbytes saves it: the codes under the weight's name, and the rest under
/// names that extend it.
class SavedNf4 {
public:
  SavedNf4(std::shared_ptr<const TensorFiles> files, std::string tensor, const std::string &state)
      : files(std::move(files)), tensor(std::move(tensor)) {
    if (!state.ends_with("__nf4"))
      refuse(strFormat("is {}, and gptc reads only nf4", state.substr(state.rfind('_') + 1)));
    const std::vector<uint8_t> text = this->files->bytesOf(state);
    try {
      describe(parseJson(std::string(text.begin(), text.end()), state, JsonComments::Refused));
    } catch (const nlohmann::json::exception &error) {
      refuse(strFormat("has a damaged quant_state: {}", error.what()));
    }
  }

  std::vector<int64_t> shape() const { return {rows, columns}; }

  Nf4Matrix operator()() const {
    const int64_t blocks = ceilDiv(rows * columns, nf4Block);
    Nf4Matrix matrix{rows, columns, bytes("", ceilDiv(rows * columns, 2))};
    requireTable(".quant_map", 16, [](int code) { return nf4Values[code]; });
    if (!meanScale) {
      matrix.scales = floats(".absmax", blocks);
      return matrix;
    }
    requireTable(".nested_quant_map", 256, nf4ScaleValue);
    matrix.scales = floats(".nested_absmax", ceilDiv(rows * columns, nf4Group));
    matrix.scaleCodes = bytes(".absmax", blocks);
    matrix.meanScale = *meanScale;
    return matrix;
  }

private:
  [[noreturn]] void refuse(const std::string &problem) const {
    throw InputError(strFormat("{}: tensor '{}' {}", files->origin(), tensor, problem));
  }

  void describe(const nlohmann::json &state) {
    constexpr int64_t longestSide = 1 << 24;
    const auto sizes = state.at("shape").get<std::vector<int64_t>>();
    if (sizes.size() != 2 || std::ranges::min(sizes) < 1 || std::ranges::max(sizes) > longestSide)
      refuse(strFormat("has the shape {}, expected a matrix", formatShape(sizes)));
    rows = sizes[0];
    columns = sizes[1];
    if (state.at("blocksize") != nf4Block ||
        state.value("nested_blocksize", nf4Group / nf4Block) != nf4Group / nf4Block)
      refuse(strFormat("has blocks of {}, and gptc reads only blocks of {} in groups of {}",
                       printJson(state.at("blocksize")), nf4Block, nf4Group / nf4Block));
    if (state.contains("nested_offset"))
      meanScale = state.at("nested_offset").get<float>();
  }

  const std::vector<int64_t> &shapeOf(const std::string &name) const {
    if (!files->shapes().contains(name))
      refuse(strFormat("is quantized, but '{}' is missing", name));
    return files->shapes().at(name);
  }

  std::vector<uint8_t> bytes(const char *suffix, int64_t count) const {
    shapeOf(tensor + suffix);
    std::vector<uint8_t> found = files->bytesOf(tensor + suffix);
    if (std::ssize(found) != count)
      refuse(strFormat("needs {} in '{}{}', which has {}", formatCount(count, "byte"), tensor,
                       suffix, formatCount(std::ssize(found))));
    return found;
  }

  std::vector<float> floats(const char *suffix, int64_t count) const {
    const Rectangle whole = Rectangle::whole(shapeOf(tensor + suffix));
    if (whole.size() != count)
      refuse(strFormat("needs {} in '{}{}', which has {}", formatCount(count, "number"), tensor,
                       suffix, formatCount(whole.size())));
    std::vector<float> values(count);
    files->read(tensor + suffix, whole, values);
    if (!allFinite(values))
      refuse("has a scale that is not finite");
    return values;
  }

  void requireTable(const char *suffix, int codes, float (*valueOf)(int)) const {
    const std::vector<float> table = floats(suffix, codes);
    for (int code = 0; code < codes; ++code)
      if (std::abs(table[code] - valueOf(code)) > 1e-6F)
        refuse(strFormat("has a table '{}' that is not NF4's", suffix + 1));
  }

  std::shared_ptr<const TensorFiles> files;
  std::string tensor;
  int64_t rows = 0, columns = 0;
  std::optional<float> meanScale;
};

} // namespace

void findSavedNf4(TensorFiles &files, bool transposed) {
  const auto saved = std::make_shared<const TensorFiles>(files);
  const auto last = std::make_shared<LastMatrix>();
  for (const auto &[state, ignored] : saved->shapes()) {
    const size_t mark = state.find(savedStateMark);
    if (mark == std::string::npos)
      continue;
    const std::string tensor = state.substr(0, mark);
    const SavedNf4 matrix(saved, tensor, state);
    for (const char *suffix : {".absmax", ".quant_map", ".nested_absmax", ".nested_quant_map"})
      files.hide(tensor + suffix);
    files.hide(state);
    std::vector<int64_t> shape = matrix.shape();
    if (transposed)
      std::ranges::reverse(shape);
    files.compute(tensor, shape, {expanding(last, tensor, matrix, transposed), matrix});
  }
}

Nf4Matrix readAsNf4(const TensorFiles &files, const std::string &tensor, bool transposed,
                    Quantization quantization) {
  const bool doubly = quantization == Quantization::DoubleNf4;
  if (const MatrixSource source = files.nf4SourceOf(tensor))
    if (Nf4Matrix saved = source(); saved.isDoublyQuantized() == doubly)
      return saved;
  const TensorFiles::Reader read = std::bind_front(&TensorFiles::read, &files, tensor);
  const std::vector<int64_t> &shape = files.shapes().at(tensor);
  return Nf4Matrix::quantize(shape.at(transposed), shape.at(!transposed),
                             transposed ? transposing(read) : read, doubly,
                             strFormat("{}: tensor '{}'", files.origin(), tensor));
}

void roundToNf4(TensorFiles &files, std::span<const QuantizedTensor> tensors) {
  const auto exact = std::make_shared<const TensorFiles>(files);
  const auto last = std::make_shared<LastMatrix>();
  for (const QuantizedTensor &each : tensors) {
    const MatrixSource source = [exact, each] {
      return readAsNf4(*exact, each.name, each.transposed, each.quantization);
    };
    files.compute(each.name, exact->shapes().at(each.name),
                  {expanding(last, each.name, source, each.transposed), source});
  }
}

} // namespace gptc
