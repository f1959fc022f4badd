// Counts and summarises a set's sources.
#include "support/data/Dataset.h"

#include "support/base/Format.h"

#include <cmath>

namespace gptc {

void Dataset::join(int64_t sequence, bool pack) {
  strands.assign(isBlend() ? sources.size() : 1, {});
  for (size_t i = 0; i < sources.size(); ++i)
    strands[isBlend() ? i : 0].append(sources[i].content);
  if (isChat())
    for (Strand &strand : strands)
      strand.arrange(sequence, pack);
}

std::vector<double> Dataset::shares() const {
  if (!isBlend())
    return {1};
  double sum = 0;
  for (const Source &source : sources)
    sum += *source.weight;
  std::vector<double> shares;
  shares.reserve(sources.size());
  for (const Source &source : sources)
    shares.push_back(*source.weight / sum);
  return shares;
}

int64_t Dataset::tokenCount() const {
  int64_t count = 0;
  for (const Source &source : sources)
    count += source.content.tokenCount();
  return count;
}

int64_t Dataset::sampleCount(int64_t sequence) const {
  int64_t count = 0;
  for (const Strand &strand : strands)
    count += strand.sampleCount(sequence);
  return count;
}

int64_t Dataset::recordCount() const {
  int64_t count = 0;
  for (const Source &source : sources)
    count += std::ssize(source.content.records);
  return count;
}

double Dataset::padding(int64_t sequence) const {
  return 1 -
         static_cast<double>(tokenCount()) / static_cast<double>(sampleCount(sequence) * sequence);
}

std::string Dataset::fingerprint() const {
  const int64_t thinning = (tokenCount() - 1) / (1 << 22) + 1;
  const std::vector<double> fractions = shares();
  Digest digest;
  for (size_t i = 0; i < strands.size(); ++i) {
    // Rounded, so that weights of 30 and 70 hash like 0.3 and 0.7.
    digest.add(std::llround(fractions[i] * 0x1p32)).add(strands[i].tokens.size());
    strands[i].addTo(digest, thinning);
  }
  return strFormat("{:0>16x}", digest.value());
}

std::string Dataset::wholeFingerprint() const {
  constexpr int64_t maxBytesRead = 256 << 20;
  std::vector<const TokenFile *> files;
  int64_t unread = 0;
  for (const Source &source : sources) {
    for (const Tokens::Piece &piece : source.content.tokens.parts()) {
      files.push_back(piece.file.get());
      unread += piece.file->isHashKnown() ? 0 : piece.file->bytes();
    }
  }
  Digest sizes, bytes;
  for (const TokenFile *file : files) {
    sizes.add(file->bytes()).add(file->isHashKnown());
    if (file->isHashKnown() || unread <= maxBytesRead)
      bytes.add(file->hash());
  }
  return strFormat("{:x}-{:x}", sizes.value(), bytes.value());
}

} // namespace gptc
