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
  if (const std::optional<SentencePiece> &form = definition.sentencePiece) {
    digest.add(form->prepends).add(form->replaces).add(static_cast<int>(form->scheme));
    digest.add(form->splitsAtSpaces);
    addIds(form->idOfCharacter);
  }
  return digest.add(definition.endOfDocument.value_or(-1)).value();
}

Definition normalizeAddedTokens(Definition definition) {
  for (AddedToken &token : definition.added)
    if (token.normalized && definition.nfc)
      token.content = toNfc(token.content);
    else if (token.normalized && definition.sentencePiece)
      token.content = definition.sentencePiece->normalize(token.content);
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
        seams(definition.sentencePiece ? std::optional<Seams>(definition) : std::nullopt),
        cuts(definition, splitter, seams) {
    kind = "bpe";
    size = std::ssize(definition.bytesOf);
    fingerprint = fingerprintOf(definition);
    endOfDocument = definition.endOfDocument;
    endName = definition.endName;
    marksSpaces = definition.sentencePiece.has_value();
    stripsFirstSpace = marksSpaces && definition.sentencePiece->stripsFirstSpace;
    for (const AddedToken &token : definition.added)
      if (marksSpaces && token.normalized)
        normalizedText[token.id] = withSpaces(token.content);
    prefix = definition.prefix;
    suffix = definition.suffix;
    const std::vector<Split> &splits = definition.splits;
    isQwen2 = definition.nfc && splits.size() == 2 && splits[0].pattern == qwen2Pattern &&
              splits[0].keepsGaps && splits[0].keepsMatches && splits[1].pattern.empty() &&
              !splits[1].prefixesSpace && definition.wholeWords.empty() && definition.unknown < 0;
  }

  std::unique_ptr<Encoder> makeEncoder() const override {
    if (marksSpaces)
      return std::make_unique<SentencePieceStages>(*this);
    return std::make_unique<ByteLevelStages>(*this);
  }
  std::string decode(int64_t token) const override {
    const auto found = normalizedText.find(token);
    return found == normalizedText.end() ? definition.bytesOf.at(token) : found->second;
  }
  bool isFallbackByte(int32_t token) const override {
    return marksSpaces && std::ranges::count(definition.idOfByte, token) != 0;
  }
  size_t lastCut(std::string_view text, size_t from) const override {
    return cuts.last(text, from);
  }
  NamedFiles huggingFaceFiles() const override { return files; }

private:
  using Stage = Splitter::Worker::Visit;

  struct ByteLevelStages final : Encoder {
    explicit ByteLevelStages(const BpeCodec &codec)
        : codec(codec), splitter(codec.splitter), merger(codec.merger) {}

    void encode(std::string_view text, const TextLocation &location, bool,
                std::vector<int32_t> &ids) override {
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

  struct SentencePieceStages final : Encoder {
    explicit SentencePieceStages(const BpeCodec &codec) : codec(codec), merger(codec.merger) {}

    void encode(std::string_view text, const TextLocation &location, bool opens,
                std::vector<int32_t> &ids) override {
      using enum SentencePiece::Scheme;
      requireUtf8(text, location);
      const SentencePiece &form = *codec.definition.sentencePiece;
      // Every later stretch follows an added token's id.
      const auto isFirst = [&, start = ids.size()] { return ids.size() == start; };
      const auto startsStretch = [&] { return opens || !isFirst(); };
      const Stage merge = [&](std::string_view piece) { merger.encode(piece, ids); };
      const Stage split = [&](std::string_view part) {
        std::string spaced = withSpaces(part);
        if (spaced.front() != ' ' && startsStretch() &&
            (form.scheme == Always || (form.scheme == First && isFirst())))
          spaced.insert(0, 1, ' ');
        codec.seams->split(spaced, merge);
      };
      codec.rawTokens.extract(text, ids, [&](std::string_view part) {
        // Only normalized tokens can see the marks, so without them the spaces stay.
        if (!codec.normalizedText.empty())
          codec.normalizedTokens.extract(form.normalize(part, startsStretch()), ids, split);
        else if (form.prepends && startsStretch())
          split(std::string(" ").append(part));
        else
          split(part);
      });
    }

    const BpeCodec &codec;
    Merger::Worker merger;
  };

  Definition definition;
  NamedFiles files;
  AddedTokens rawTokens, normalizedTokens;
  Splitter splitter;
  Merger merger;
  std::optional<Seams> seams;
  Cuts cuts;
  /// In SentencePiece's BPE, the normalized added tokens, which decode with the space that they
  /// take.
  std::map<int64_t, std::string> normalizedText;
};

} // namespace

std::shared_ptr<const Codec> makeCodec(Definition definition, NamedFiles files) {
  return std::make_shared<BpeCodec>(std::move(definition), std::move(files));
}

} // namespace gptc::bpe
