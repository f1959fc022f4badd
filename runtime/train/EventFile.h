// Writes scalars and texts for TensorBoard.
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
  /// Starts a new event file in `folder`. The file tells readers to discard what earlier files hold
  /// for `firstStep` and later steps.
  EventFile(const std::filesystem::path &folder, int64_t firstStep);

  /// Writes one event, omitting the values that are not finite. Allocates nothing.
  void write(int64_t step, std::span<const Scalar> scalars);
  /// Writes Markdown for TensorBoard's tab of texts.
  void writeText(int64_t step, std::string_view tag, std::string_view markdown);
  void sync() { file.sync(); }

private:
  /// Writes an event whose field `tag` holds `contents`, in a TFRecord frame.
  void writeEvent(int64_t step, char tag, std::string_view contents);

  OutputFile file;
  std::string summary, record;
};

} // namespace gptc
