#include "support/tensors/StackedExperts.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/contract/ExpertShapes.h"
#include "support/tensors/ScaledBlocks.h"

#include <optional>

namespace gptc {

namespace {

/// One kind of stacked tensor, and the tensors of each expert that it holds.
struct Stack {
  std::string ending;             ///< Of its name: "mlp.experts.down_proj_bias".
  std::vector<std::string> parts; ///< What follows an expert's number: ".down_proj.bias".
  bool transposed;
};

std::vector<Stack> stacksOf(const StackedExperts &form) {
  std::vector<Stack> stacks;
  for (const auto &[stacked, own] : {std::pair<std::string, std::string>{"", ".weight"},
                                     {"_bias", ".bias"},
                                     {"_scale_inv", ".weight_scale_inv"}}) {
    const bool transposed = form.transposed && stacked != "_bias";
    const auto part = [&](const std::string &name) { return strFormat(".{}{}", name, own); };
    stacks.push_back({strFormat("{}gate_up_proj{}", form.module, stacked),
                      {part(form.gate), part(form.up)},
                      transposed});
    stacks.push_back(
        {strFormat("{}down_proj{}", form.module, stacked), {part(form.down)}, transposed});
  }
  return stacks;
}

std::optional<std::string> prefixBefore(const std::string &name, const std::string &ending) {
  return name.ends_with(ending) ? std::optional(name.substr(0, name.size() - ending.size()))
                                : std::nullopt;
}

/// Where a part's rows lie among those of its expert's packed matrix.
struct PartRows {
  PartRows(const StackedExperts &form, int64_t part, int64_t parts, int64_t rowsEach)
      : first(form.interleaved ? part : part * rowsEach), step(form.interleaved ? parts : 1) {}

  int64_t first, step;
};

TensorFiles::Reader readingPart(TensorFiles::Reader read, PartRows rows) {
  return [read = std::move(read), rows](const Rectangle &part, std::span<float> values) {
    const Rectangle around{rows.first + part.row * rows.step, (part.rows - 1) * rows.step + 1,
                           part.column, part.columns};
    std::vector<float> all(around.size());
    read(around, all);
    for (int64_t row = 0; row < part.rows; ++row)
      std::copy_n(&all[row * rows.step * part.columns], part.columns, &values[row * part.columns]);
  };
}

class Separation {
public:
  Separation(TensorFiles &files, const StackedExperts &form) : files(files), form(form) {}

  void run() {
    const std::vector<Stack> stacks = stacksOf(form);
    for (const auto &[name, shape] : TensorShapes(files.shapes()))
      for (const Stack &stack : stacks)
        for (const char *quantized : {"", "_blocks", "_scales"})
          if (const auto layer = prefixBefore(name, stack.ending + quantized);
              layer && isStack(name, shape, quantized))
            divide(stack, *layer, quantized, shape);
    if (packed.empty())
      return;
    expandMxfp4(files);
    const auto whole = std::make_shared<const TensorFiles>(files);
    for (const Packed &each : packed)
      unpack(whole, each);
  }

private:
  /// One expert's share of a stack, whose parts are not ranges of its bytes.
  struct Packed {
    std::string name;
    std::vector<std::string> parts;
    bool transposed;
  };

  bool isStack(const std::string &name, const std::vector<int64_t> &shape,
               std::string_view quantized) const {
    const std::string type = files.typeOf(name);
    return (quantized.empty() ? !type.empty() : type == "U8") && shape.size() > 1 &&
           shape[0] <= maxExperts && Rectangle::whole(shape).size() > 0;
  }

  void divide(const Stack &stack, const std::string &layer, std::string_view quantized,
              const std::vector<int64_t> &shape) {
    std::vector<int64_t> each(shape.begin() + 1, shape.end());
    const bool transposed = stack.transposed && quantized.empty();
    if ((transposed && each.size() != 2) || each[transposed] % std::ssize(stack.parts) != 0)
      return;
    const bool inRanges = quantized.empty() && !transposed && !form.interleaved;
    std::vector<std::string> pieces;
    for (int64_t expert = 0; expert < shape[0]; ++expert) {
      Packed own{strFormat("{}{}[{}]", layer, stack.ending, expert), {}, transposed};
      for (const std::string &part : stack.parts)
        own.parts.push_back(strFormat("{}{}{}{}", layer, form.ownModule, expert, part));
      if (inRanges) {
        pieces.insert(pieces.end(), own.parts.begin(), own.parts.end());
        continue;
      }
      pieces.push_back(strFormat("{}{}", own.name, quantized));
      if (quantized != "_scales")
        packed.push_back(std::move(own));
    }
    each[0] /= inRanges ? std::ssize(stack.parts) : 1;
    files.divide(strFormat("{}{}{}", layer, stack.ending, quantized), pieces, each);
  }

  void unpack(const std::shared_ptr<const TensorFiles> &whole, const Packed &expert) {
    std::vector<int64_t> shape = whole->shapes().at(expert.name);
    TensorFiles::Reader read = readerOf(whole, expert.name);
    if (expert.transposed) {
      std::ranges::reverse(shape);
      read = transposing(read);
    }
    const int64_t parts = std::ssize(expert.parts);
    shape[0] /= parts;
    for (int64_t part = 0; part < parts; ++part) {
      if (files.shapes().contains(expert.parts[part]))
        throw InputError(strFormat("{} holds '{}' twice, once within '{}'", files.origin(),
                                   expert.parts[part], expert.name));
      files.compute(expert.parts[part], shape, {readingPart(read, {form, part, parts, shape[0]})});
    }
    files.hide(expert.name);
  }

  TensorFiles &files;
  const StackedExperts &form;
  std::vector<Packed> packed;
};

/// One expert's share of a stack, from its `parts`, which have the same shape.
std::vector<float> packExpert(const TensorFiles &files, const StackedExperts &form,
                              const std::vector<std::string> &parts, bool transposed) {
  const Rectangle each = Rectangle::whole(files.shapes().at(parts.front()));
  const int64_t count = std::ssize(parts);
  std::vector<float> packed(count * each.size()), values(each.size());
  for (int64_t part = 0; part < count; ++part) {
    files.read(parts[part], each, values);
    const PartRows rows(form, part, count, each.rows);
    for (int64_t row = 0; row < each.rows; ++row)
      std::copy_n(&values[row * each.columns], each.columns,
                  &packed[(rows.first + row * rows.step) * each.columns]);
  }
  if (transposed)
    transpose(packed, count * each.rows);
  return packed;
}

/// Replaces a layer's tensors by one stack.
void stackLayer(TensorFiles &files, const std::shared_ptr<const TensorFiles> &apart,
                const StackedExperts &form, const Stack &stack, const std::string &layer) {
  const auto nameOf = [&](size_t expert, const std::string &part) {
    return strFormat("{}{}{}{}", layer, form.ownModule, expert, part);
  };
  std::vector<std::vector<std::string>> experts;
  while (apart->shapes().contains(nameOf(experts.size(), stack.parts.front()))) {
    std::vector<std::string> &parts = experts.emplace_back();
    for (const std::string &part : stack.parts)
      files.hide(parts.emplace_back(nameOf(experts.size() - 1, part)));
  }
  std::vector<int64_t> shape = apart->shapes().at(experts.front().front());
  shape[0] *= std::ssize(stack.parts);
  if (stack.transposed)
    std::ranges::reverse(shape);
  shape.insert(shape.begin(), std::ssize(experts));
  const auto read = [=, transposed = stack.transposed](const Rectangle &part,
                                                       std::span<float> values) {
    for (int64_t row = 0; row < part.rows; ++row)
      std::copy_n(&packExpert(*apart, form, experts[part.row + row], transposed)[part.column],
                  part.columns, &values[row * part.columns]);
  };
  files.compute(layer + stack.ending, shape, {read});
}

} // namespace

void separateExperts(TensorFiles &files, const StackedExperts &form) {
  Separation(files, form).run();
}

void stackExperts(TensorFiles &files, const StackedExperts &form) {
  const auto apart = std::make_shared<const TensorFiles>(files);
  for (const Stack &stack : stacksOf(form)) {
    const std::string ofFirstExpert = strFormat("{}0{}", form.ownModule, stack.parts.front());
    for (const auto &[name, shape] : apart->shapes())
      if (const auto layer = prefixBefore(name, ofFirstExpert))
        stackLayer(files, apart, form, stack, *layer);
  }
}

} // namespace gptc
