// Writes scalars for TensorBoard.
#pragma once

#include "support/system/Files.h"

#include <span>

namespace gptc {

struct Scalar {
  std::string_view tag; ///< Shorter than 100 bytes.
  double value;
};

class EventFile {
public:
  /// Starts a new file in `folder`, which tells readers to forget what earlier ones say of
  /// `firstStep` and later.
  EventFile(const std::filesystem::path &folder, int64_t firstStep);

  /// One event, without the values that are not finite. Allocates nothing.
  void write(int64_t step, std::span<const Scalar> scalars);
  void sync() { file.sync(); }

private:
  /// Wraps `contents`, as the event's field `tag`, and frames the event.
  void writeEvent(int64_t step, char tag, std::string_view contents);

  OutputFile file;
  std::string summary, record;
};

} // namespace gptc
