// The chart of memory over a step, as HTML and SVG that stretch to any width without a script.
// Its style is in PlanPage.html.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gptc {

struct MemoryChart {
  struct Band {
    std::string name, cssClass;
    int64_t bytes = 0;
  };
  /// A sample's value lasts until the next sample begins.
  struct Sample {
    double seconds = 0;
    std::string phase;
    int64_t bytes = 0;
  };

  std::string description; ///< For screen readers.
  std::vector<Band> bands; ///< Memory that is held throughout, from the bottom up.
  /// The scratch memory, drawn above `bands`; `bytes` is its reserved size.
  Band scratch;
  std::vector<Sample> samples; ///< The live scratch. Times start at 0 and never decrease.
  double seconds = 0;          ///< When the last sample ends; positive.
  std::optional<int64_t> budget;

  /// A stacked area chart. Its size does not grow with the samples, and it loses no peak.
  std::string render() const;
};

/// Text that is safe in an element or a quoted attribute, and valid UTF-8.
std::string escapeHtml(std::string_view text);
/// "12.3%", for people and for CSS. A share of nothing is 0%.
std::string formatPercent(double part, double whole, int digits = 1);

} // namespace gptc
