// Only the areas are SVG, stretched over the plot. Labels and lines are HTML placed in percent, so
// they keep their size on a narrow screen.
#include "PlanCharts.h"

#include "support/base/Format.h"
#include "support/base/Utf8.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/raw_ostream.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace gptc {
namespace {

/// The SVG's coordinates. Each unit across is one bin of time.
constexpr int plotWidth = 600, plotHeight = 1000;
constexpr int binsPerTooltip = 6;
/// A budget of more than this many times the plan would flatten the chart, so it is left off.
constexpr int farBudget = 4;

struct Bin {
  int64_t peak = 0;
  std::string_view phase;
};

/// Bytes from the bottom of the plot to its top.
struct Scale {
  double top;

  long y(int64_t bytes) const { return std::lround(plotHeight * (1 - bytes / top)); }
  std::string at(int64_t bytes) const {
    return strFormat(" style='bottom:{}'", formatPercent(bytes, top, 2));
  }
};

} // namespace

/// Each bin gets the peak of the samples that touch it, and the last such sample's phase.
static std::vector<Bin> makeBins(const MemoryChart &chart) {
  const auto binAt = [&](double seconds) {
    return static_cast<int>(std::min(seconds / chart.seconds * plotWidth, plotWidth - 1.0));
  };
  std::vector<Bin> bins(plotWidth);
  for (size_t index = 0; index < chart.samples.size(); ++index) {
    const MemoryChart::Sample &sample = chart.samples[index];
    const int last =
        binAt(index + 1 < chart.samples.size() ? chart.samples[index + 1].seconds : chart.seconds);
    for (int bin = binAt(sample.seconds); bin <= last; ++bin)
      bins[bin] = {std::max(bins[bin].peak, sample.bytes), sample.phase};
  }
  return bins;
}

static std::string tooltip(const MemoryChart::Band &band) {
  return strFormat("<title>{}: {}</title>", escapeHtml(band.name), formatBytes(band.bytes));
}

static std::string drawAreas(const MemoryChart &chart, const std::vector<Bin> &bins, Scale scale) {
  std::string svg =
      strFormat("<svg role='img' aria-label='{}' viewBox='0 0 {} {}' preserveAspectRatio='none'>\n",
                escapeHtml(chart.description), plotWidth, plotHeight);
  int64_t base = 0;
  for (const MemoryChart::Band &band : chart.bands) {
    const long bottom = scale.y(base), top = scale.y(base += band.bytes);
    if (top < bottom)
      svg += strFormat("<rect class='{}' y='{}' width='{}' height='{}'>{}</rect>\n", band.cssClass,
                       top, plotWidth, bottom - top, tooltip(band));
  }

  const long floor = scale.y(base);
  svg += strFormat("<path class='{}' d='M0 {}", chart.scratch.cssClass, floor);
  long previous = floor;
  for (int x = 0; x < plotWidth; ++x)
    if (const long y = scale.y(base + bins[x].peak); y != previous)
      svg += strFormat("H{}V{}", x, previous = y);
  svg += strFormat("H{}V{}Z'/>\n", plotWidth, floor);

  for (int x = 0; x < plotWidth; x += binsPerTooltip) {
    const Bin &bin = *std::ranges::max_element(bins.begin() + x, bins.begin() + x + binsPerTooltip,
                                               {}, &Bin::peak);
    svg += strFormat("<rect class='probe' x='{}' width='{}' height='{}'><title>{}, {}: {} live, of "
                     "which {} is scratch</title></rect>\n",
                     x, binsPerTooltip, floor, formatDuration(chart.seconds * x / plotWidth),
                     escapeHtml(bin.phase), formatBytes(base + bin.peak), formatBytes(bin.peak));
  }
  return svg + "</svg>\n";
}

static std::string drawPhases(const std::vector<Bin> &bins) {
  std::string html = "<div class='phases'>";
  for (auto first = bins.begin(); first != bins.end();) {
    const auto end =
        std::find_if(first, bins.end(), [&](const Bin &bin) { return bin.phase != first->phase; });
    const std::string name = escapeHtml(first->phase);
    html += strFormat("<div style='flex:{}'><span title='{}'><b>{}</b></span></div>", end - first,
                      name, name);
    first = end;
  }
  return html + "</div>\n";
}

static std::string drawByteAxis(Scale scale) {
  const auto step = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(scale.top / 6)));
  std::string html;
  for (int64_t tick = 0; tick <= static_cast<int64_t>(scale.top / step); ++tick)
    html += strFormat("<div class='level'{}><span>{}</span></div>\n", scale.at(tick * step),
                      tick ? formatBytes(tick * step) : "0");
  return html;
}

static std::string drawTimeAxis(double seconds) {
  const double least = seconds / 5, decade = std::pow(10, std::floor(std::log10(least)));
  double step = 10 * decade;
  for (const int multiple : {5, 2})
    if (multiple * decade >= least)
      step = multiple * decade;
  const bool brief = seconds < 1;
  std::string html;
  // A label at the very end would hang out of the chart.
  for (int tick = 0; tick * step < 0.97 * seconds; ++tick)
    html += strFormat("<span class='tick' style='left:{}'>{:g}{}</span>",
                      formatPercent(tick * step, seconds, 2), tick * step * (brief ? 1e3 : 1),
                      tick == 0 ? ""
                      : brief   ? " ms"
                                : " s");
  return html + "\n";
}

static std::string drawLegend(const MemoryChart &chart) {
  std::vector<MemoryChart::Band> bands = chart.bands;
  bands.push_back(chart.scratch);
  std::string html = "<div class='legend'>";
  for (const MemoryChart::Band &band : bands)
    if (band.bytes > 0)
      html += strFormat("<span><i class='swatch {}'></i>{}</span>", band.cssClass,
                        escapeHtml(band.name));
  return html + "</div>\n";
}

std::string MemoryChart::render() const {
  int64_t total = scratch.bytes;
  for (const Band &band : bands)
    total += band.bytes;
  const bool budgetShown = budget && *budget / farBudget <= total;
  // The room on top is for the budget's label.
  const Scale scale{1.14 * std::max({total, budgetShown ? *budget : 0, int64_t{1}})};
  const std::vector<Bin> bins = makeBins(*this);

  std::string html =
      strFormat("<div class='plot'>\n{}{}{}{}", drawByteAxis(scale), drawAreas(*this, bins, scale),
                drawPhases(bins), drawTimeAxis(seconds));
  if (budgetShown)
    html += strFormat("<div class='budget{}{}><span>budget {}</span></div>\n",
                      total > *budget ? " over'" : "'", scale.at(std::max<int64_t>(*budget, 0)),
                      formatBytes(*budget));
  else if (budget)
    html +=
        strFormat("<div class='budget far'><span>↑ budget {}</span></div>\n", formatBytes(*budget));
  return strFormat("{}</div>\n{}", html, drawLegend(*this));
}

std::string escapeHtml(std::string_view text) {
  std::string escaped;
  llvm::raw_string_ostream out(escaped);
  llvm::printHTMLEscaped(text, out);
  return repairUtf8(escaped);
}

std::string formatPercent(double part, double whole, int digits) {
  return strFormat("{:.{}f}%", whole > 0 ? 100 * part / whole : 0, digits);
}

} // namespace gptc
