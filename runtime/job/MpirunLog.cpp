// What ranks print does not pass through here: mpirun copies that straight to its own streams.
#include "runtime/job/MpirunLog.h"

#include "support/base/Format.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <sys/mman.h>

namespace gptc {

static constexpr const char *variable = "OPAL_OUTPUT_STDERR_FD";

static bool onlySaysThatARankEnded(const std::string &paragraph) {
  const auto phrases = {"non-zero exit code", "non-zero status", "exited on signal"};
  return std::ranges::any_of(
      phrases, [&](const char *phrase) { return paragraph.find(phrase) != std::string::npos; });
}

MpirunLog::MpirunLog() : file(::memfd_create("mpirun", 0)) {
  if (file.get() >= 0)
    ::setenv(variable, std::to_string(file.get()).c_str(), 1);
}

void MpirunLog::detach() { ::unsetenv(variable); }

void MpirunLog::report() const {
  if (file.get() < 0)
    return;
  std::istringstream lines(readFile(strFormat("/proc/self/fd/{}", file.get())));
  std::vector<std::string> paragraphs(1);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("-----"))
      paragraphs.emplace_back();
    else
      paragraphs.back() += line + "\n";
  }
  for (const std::string &paragraph : paragraphs)
    if (!paragraph.empty() && !onlySaysThatARankEnded(paragraph))
      printTo(stderr, "mpirun: {}", paragraph);
}

} // namespace gptc
