// The chart of a pipeline's schedule, as SVG that stretches to any width. Its style is in
// PlanPage.html.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gptc {

struct ScheduleChart {
  struct Bar {
    int64_t stage;
    std::string kind; ///< "forward", "backward", "weights" or "update".
    double start, end;
  };

  std::vector<Bar> bars;

  /// A row for each stage, with time going right.
  std::string render() const;
};

} // namespace gptc
