#include "ScheduleChart.h"

#include "support/base/Format.h"

#include <algorithm>

namespace gptc {

std::string ScheduleChart::render() const {
  struct Kind {
    const char *key, *name, *color;
  };
  // The colours are those of the kinds of memory.
  constexpr Kind kinds[] = {{"forward", "forward", "parameters"},
                            {"backward", "backward", "scratch"},
                            {"weights", "weight gradients", "gradients"},
                            {"update", "update", "optimizer"}};
  constexpr double width = 4000;
  constexpr int64_t rowHeight = 10;
  const double scale = width / std::ranges::max(bars, {}, &Bar::end).end;
  const int64_t stages = std::ranges::max(bars, {}, &Bar::stage).stage + 1;

  std::string paths, legend;
  for (const Kind &kind : kinds) {
    std::string path;
    for (const Bar &bar : bars) {
      // A hair of each bar is left out, so that its neighbours can be told from it.
      const double length = (bar.end - bar.start) * scale;
      if (bar.kind == kind.key)
        path += strFormat("M{:.1f} {}h{:.1f}v{}H{:.1f}z", bar.start * scale, bar.stage * rowHeight,
                          length - std::min(2.0, length / 8), rowHeight - 1, bar.start * scale);
    }
    if (path.empty())
      continue;
    paths += strFormat("<path class='{}' d='{}'><title>{}</title></path>\n", kind.color, path,
                       kind.name);
    legend += strFormat("<span><i class='swatch {}'></i>{}</span>", kind.color, kind.name);
  }
  return strFormat(
      "<svg class='schedule' viewBox='0 0 {} {}' preserveAspectRatio='none' role='img' "
      "aria-label='When each stage runs its tasks' style='height:{}px'>\n{}</svg>\n"
      "<div class='legend'>{}</div>\n",
      width, stages * rowHeight, std::min<int64_t>(stages * 22, 400), paths, legend);
}

} // namespace gptc
