// Keeps to a few lines, however many files there are.
#include "support/data/Summary.h"

#include "support/base/Format.h"

#include <algorithm>

namespace gptc {

static std::string describe(const Dataset::Source &source) {
  return strFormat("{} ({}{})", source.path, nameOf(source.format),
                   source.files > 1 ? strFormat(", {}", formatCount(source.files, "file")) : "");
}

static std::string describeRecords(const Dataset &dataset, int64_t sequence) {
  std::string line = dataset.holdsPairs ? formatCount(dataset.recordCount(), "preference pair")
                                        : strFormat("{}, with {:.1f}% padding",
                                                    formatCount(dataset.recordCount(), "record"),
                                                    100 * dataset.padding(sequence));
  if (const int64_t count = dataset.notes.truncated)
    line += strFormat("; {} truncated, which may teach answers that never end", formatCount(count));
  if (const int64_t count = dataset.notes.dropped)
    line += strFormat("; {} more dropped as too long", formatCount(count));
  return line;
}

std::vector<std::string> summarize(const Dataset &dataset, int64_t sequence,
                                   std::optional<int64_t> drawn) {
  const size_t count = dataset.sources.size();
  const std::string whole =
      count == 1 ? describe(dataset.sources[0])
                 : formatCount(std::ssize(dataset.sources),
                               dataset.isBlend() ? "blended source" : "joined source");
  const std::string cut = dataset.cut.empty() ? "" : dataset.cut + " of ";
  std::vector lines{strFormat("{}{}{}: {} in {}", cut, count > 1 && !cut.empty() ? "each of " : "",
                              whole, formatCount(dataset.tokenCount(), "token"),
                              formatCount(dataset.sampleCount(sequence), "sample"))};
  if (dataset.isChat())
    lines.push_back(describeRecords(dataset, sequence));
  if (const std::vector<std::string> &losses = dataset.notes.losses; !losses.empty())
    lines.push_back(losses.front() + (losses.size() > 1
                                          ? strFormat("; likewise in {} more",
                                                      formatCount(std::ssize(losses) - 1, "file"))
                                          : ""));
  if (count == 1)
    return lines;

  const std::vector<double> shares = dataset.shares();
  std::vector<double> passes;
  for (size_t i = 0; drawn && dataset.isBlend() && i < count; ++i)
    passes.push_back(shares[i] * static_cast<double>(*drawn) /
                     static_cast<double>(dataset.strands[i].sampleCount(sequence)));
  const auto rounded = [](double value) { return strFormat("{:.2f}", value); };

  constexpr size_t maxLines = 8;
  const size_t shown = count <= maxLines ? count : maxLines - 1;
  for (size_t i = 0; i < shown; ++i) {
    const Dataset::Source &source = dataset.sources[i];
    lines.push_back(strFormat("  {}: {}{}{}", describe(source),
                              formatCount(source.content.tokenCount(), "token"),
                              dataset.isBlend() ? strFormat(", {}%", rounded(100 * shares[i])) : "",
                              passes.empty() ? "" : strFormat(", {} passes", rounded(passes[i]))));
  }
  if (shown < count) {
    lines.push_back(strFormat("  and {} more", formatCount(static_cast<int64_t>(count - shown))));
    if (!passes.empty()) {
      const auto [fewest, most] = std::ranges::minmax(std::span(passes).subspan(shown));
      lines.back() += strFormat(", with {} to {} passes", rounded(fewest), rounded(most));
    }
  }
  return lines;
}

} // namespace gptc
