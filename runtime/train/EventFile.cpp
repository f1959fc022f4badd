// The few protobuf messages that scalars and texts need, in TFRecord frames.
#include "runtime/train/EventFile.h"

#include "support/base/Crc32c.h"
#include "support/base/Format.h"
#include "support/base/Stopwatch.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>

namespace gptc {

namespace fs = std::filesystem;

namespace {

// Each field's number and wire type.
constexpr char eventWallTime = 0x09, eventStep = 0x10, eventFileVersion = 0x1A, eventSummary = 0x2A,
               eventSessionLog = 0x3A, summaryValue = 0x0A, valueTag = 0x0A, valueSimple = 0x15,
               valueTensor = 0x42, valueMetadata = 0x4A, tensorString = 0x42;
constexpr std::string_view sessionStart = "\x08\x01", tensorOfStrings = "\x08\x07",
                           ofTextPlugin = "\x0A\x06\x0A\x04text";

/// Returns a file name that sorts after the existing event files, even if the clock has gone back.
/// Readers take the files in name order.
fs::path nextFile(const fs::path &folder) {
  constexpr std::string_view prefix = "events.out.tfevents.";
  auto seconds = static_cast<int64_t>(secondsSinceEpoch());
  for (const fs::path &entry : listFolder(folder)) {
    const std::string name = entry.filename();
    uint32_t earlier = 0;
    if (name.starts_with(prefix))
      std::from_chars(&name[prefix.size()], name.data() + name.size(), earlier);
    seconds = std::max(seconds, earlier + int64_t{1});
  }
  return folder / strFormat("{}{}.gptc", prefix, seconds);
}

template <typename Number>
void appendFixed(std::string &bytes, Number number) {
  bytes.append(reinterpret_cast<const char *>(&number), sizeof number);
}

void appendVarint(std::string &bytes, uint64_t number) {
  for (; number >= 0x80; number >>= 7)
    bytes += static_cast<char>(number | 0x80);
  bytes += static_cast<char>(number);
}

void appendField(std::string &bytes, char tag, std::string_view contents) {
  bytes += tag;
  appendVarint(bytes, contents.size());
  bytes += contents;
}

uint32_t maskedChecksum(std::string_view bytes) {
  return std::rotr(crc32c(bytes), 15) + 0xA282EAD8;
}

} // namespace

EventFile::EventFile(const fs::path &folder, int64_t firstStep) : file(nextFile(folder)) {
  for (std::string *buffer : {&summary, &record})
    buffer->reserve(4096);
  writeEvent(0, eventFileVersion, "brain.Event:2");
  writeEvent(firstStep, eventSessionLog, sessionStart);
}

void EventFile::write(int64_t step, std::span<const Scalar> scalars) {
  summary.clear();
  for (const auto &[tag, value] : scalars) {
    if (!std::isfinite(value))
      continue;
    summary += summaryValue;
    appendVarint(summary, 2 + tag.size() + 1 + sizeof(float));
    appendField(summary, valueTag, tag);
    summary += valueSimple;
    appendFixed(summary, static_cast<float>(value));
  }
  writeEvent(step, eventSummary, summary);
}

void EventFile::writeText(int64_t step, std::string_view tag, std::string_view markdown) {
  std::string tensor(tensorOfStrings), value;
  appendField(tensor, tensorString, markdown);
  appendField(value, valueTag, tag);
  appendField(value, valueTensor, tensor);
  appendField(value, valueMetadata, ofTextPlugin);
  summary.clear();
  appendField(summary, summaryValue, value);
  writeEvent(step, eventSummary, summary);
}

void EventFile::writeEvent(int64_t step, char tag, std::string_view contents) {
  constexpr size_t lengthBytes = 8, headerBytes = 12;
  record.assign(headerBytes, '\0');
  record += eventWallTime;
  appendFixed(record, secondsSinceEpoch());
  record += eventStep;
  appendVarint(record, step);
  appendField(record, tag, contents);

  const uint64_t length = record.size() - headerBytes;
  std::memcpy(record.data(), &length, lengthBytes);
  const uint32_t lengthChecksum = maskedChecksum({record.data(), lengthBytes});
  std::memcpy(&record[lengthBytes], &lengthChecksum, sizeof lengthChecksum);
  appendFixed(record, maskedChecksum({&record[headerBytes], length}));
  file.write(record);
}

} // namespace gptc
