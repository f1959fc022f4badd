// Puts the stages in the order of the tokenizers library: added tokens, normalization, the added
// tokens that are normalized, splitting, merging.
#include "support/base/Digest.h"
#include "support/text/bpe/AddedTokens.h"
#include "support/text/bpe/Cuts.h"
#include "support/text/bpe/Merger.h"
#include "support/text/bpe/Nfc.h"

namespace gptc::bpe {

namespace {

/// Checkpoints record this, so what goes in, and in which order, must not change.
uint64_t fingerprintOf(const Definition &definition) {
  Digest digest;
  const auto addIds = [&](const auto &ids) {
    digest.add(ids.size());
    for (const int32_t id : ids)
      digest.add(id);
  };
  digest.add("bpe").add(definition.bytesOf.size());
  for (const std::string &bytes : definition.bytesOf)
    digest.add(bytes);
  addIds(definition.idOfByte);
  digest.add(definition.wholeWords.size()).add(definition.merges.size());
  for (const Merge &merge : definition.merges)
    digest.add(merge.left).add(merge.right);
  digest.add(definition.unknown).add(definition.fusesUnknown).add(definition.nfc);
  for (const Split &split : definition.splits)
    digest.add(split.pattern).add(split.keepsMatches).add(split.keepsGaps).add(split.prefixesSpace);
  for (const AddedToken &token : definition.added) {
    digest.add(token.id).add(token.singleWord).add(token.stripsLeft).add(token.stripsRight);
    digest.add(token.normalized);
  }
  addIds(definition.prefix);
  addIds(definition.suffix);
  return digest.add(definition.endOfDocument.value_or(-1)).value();
}

Definition normalizeAddedTokens(Definition definition) {
  for (AddedToken &token : definition.added)
    if (token.normalized && definition.nfc)
      token.content = toNfc(token.content);
  return definition;
}

AddedTokens selectTokens(std::vector<AddedToken> tokens, bool normalized) {
  std::erase_if(tokens, [=](const AddedToken &token) { return token.normalized != normalized; });
  return AddedTokens(std::move(tokens));
}

class BpeCodec final : public Codec {
public:
  BpeCodec(Definition given, NamedFiles files)
      : definition(normalizeAddedTokens(std::move(given))), files(std::move(files)),
        rawTokens(selectTokens(definition.added, false)),
        normalizedTokens(selectTokens(definition.added, true)),
        splitter(definition.splits, definition.origin), merger(definition),
        cuts(definition, splitter) {
    kind = "bpe";
    size = std::ssize(definition.bytesOf);
    fingerprint = fingerprintOf(definition);
    endOfDocument = definition.endOfDocument;
    prefix = definition.prefix;
    suffix = definition.suffix;
    const std::vector<Split> &splits = definition.splits;
    isQwen2 = definition.nfc && splits.size() == 2 && splits[0].pattern == qwen2Pattern &&
              splits[0].keepsGaps && splits[0].keepsMatches && splits[1].pattern.empty() &&
              !splits[1].prefixesSpace && definition.wholeWords.empty() && definition.unknown < 0;
  }

  std::unique_ptr<Encoder> makeEncoder() const override { return std::make_unique<Stages>(*this); }
  std::string decode(int64_t token) const override { return definition.bytesOf.at(token); }
  size_t lastCut(std::string_view text, size_t from) const override {
    return cuts.last(text, from);
  }
  NamedFiles huggingFaceFiles() const override { return files; }

private:
  struct Stages final : Encoder {
    explicit Stages(const BpeCodec &codec)
        : codec(codec), splitter(codec.splitter), merger(codec.merger) {}

    void encode(std::string_view text, const TextLocation &location,
                std::vector<int32_t> &ids) override {
      using Stage = Splitter::Worker::Visit;
      requireUtf8(text, location);
      const Stage merge = [&](std::string_view piece) { merger.encode(piece, ids); };
      const Stage split = [&](std::string_view part) { splitter.split(part, merge); };
      codec.rawTokens.extract(text, ids, [&](std::string_view part) {
        const std::string normalized = codec.definition.nfc ? toNfc(part) : "";
        codec.normalizedTokens.extract(codec.definition.nfc ? normalized : part, ids, split);
      });
    }

    const BpeCodec &codec;
    Splitter::Worker splitter;
    Merger::Worker merger;
  };

  Definition definition;
  NamedFiles files;
  AddedTokens rawTokens, normalizedTokens;
  Splitter splitter;
  Merger merger;
  Cuts cuts;
};

} // namespace

std::shared_ptr<const Codec> makeCodec(Definition definition, NamedFiles files) {
  return std::make_shared<BpeCodec>(std::move(definition), std::move(files));
}

} // namespace gptc::bpe
