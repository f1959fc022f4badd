// Token files are read as what they are, or refused as what they are.
#include "support/base/Random.h"
#include "support/system/Machine.h"
#include "test/unit/support/data/DataFixture.h"

namespace gptc {
namespace {

using namespace std::string_literals;
using Formats = DataFixture;

TEST_F(Formats, LargeIdsSurvive) {
  const Ids narrow{1, 32768, 65535, 0, 7}, wide{65535, 65536, 128000, 0, 7};
  write("bare.bin", bare(narrow));
  write("gpt2.bin", llmc(narrow));
  write("llama.bin", llmcHeader(20240801, 7, 5) + bytesOf(wide));
  EXPECT_EQ(idsOf(loadIds("bare.bin").train), narrow);
  EXPECT_EQ(idsOf(loadIds("gpt2.bin").train), narrow);
  EXPECT_EQ(idsOf(loadIds("llama.bin").train), wide);
}

TEST_F(Formats, IdsMustBeInTheVocabulary) {
  write("a.bin", bare({1, 2, 65535, 4, 5}));
  write("b.bin", llmcHeader(20240801, 7, 5) + bytesOf(Ids{1, -1, 3, 4, 5}));
  EXPECT_REFUSED(load("a.bin", {"model.vocab_size=65535"}),
                 "a.bin: token 65535 at index 2 (byte offset 4)");
  EXPECT_REFUSED(loadIds("b.bin"), "token 4294967295 at index 1 (byte offset 1028)");
  EXPECT_REFUSED(load("a.bin"), "set 'model.vocab_size'");
}

TEST_F(Formats, AHeaderMustAgreeWithItsFile) {
  const std::string good = llmc(counting(0, 10));
  const std::pair<std::string, const char *> cases[] = {
      {good.substr(0, 500), "header takes 1,024 bytes"},
      {good.substr(0, good.size() - 1), "is truncated"},
      {good + good, "with one header"},
      {withNumber(good, 4, 7), "goes with version 1, but offset 4 has 7"},
      {withNumber(good, 8, -10), "counts -10 tokens"},
      {withNumber(good, 8, 0), "counts 0 tokens"},
      {llmcHeader(20240520, 1, 10) + bytesOf(counting(0, 10)), "but 40 bytes follow"},
      {llmcHeader(20240801, 7, 10) + bare(counting(0, 10)), "is truncated"},
      {withNumber(good, 0, __builtin_bswap32(20240520)), "big-endian"},
      {withNumber(good, 0, 0), "its magic number is 0"},
      {llmcHeader(20240326, 3, 1024) + good, "its magic number is 20240326"}};
  for (const auto &[bytes, words] : cases) {
    write("a.bin", bytes);
    EXPECT_REFUSED(loadIds("a.bin"), words);
  }
}

TEST_F(Formats, OtherFormatsAreRefusedUnderAnyName) {
  const std::pair<std::string, const char *> cases[] = {{"\x93NUMPY\x01", "NumPy array"},
                                                        {"PK\x03\x04", "PyTorch's .pt"},
                                                        {"\x1F\x8B\x08", "gzip"},
                                                        {"\x28\xB5\x2F\xFD", "zstd"},
                                                        {"PAR1\x15", "Parquet"},
                                                        {"\x80\x04\x95", "pickle"},
                                                        {"MMIDIDX\0\0"s, "Megatron index"},
                                                        {"\x10\0\0\0\0\0\0\0{\""s, "safetensors"}};
  for (auto [bytes, words] : cases) {
    bytes.resize(200, 'a');
    for (const char *name : {"a.bin", "a.txt"}) {
      write(name, bytes);
      EXPECT_REFUSED(loadIds(name, {"data.tokenizer=byte"}), words);
    }
  }
  write("a.data", std::string(200, '\xFF'));
  EXPECT_REFUSED(loadIds("a.data", {"data.tokenizer=byte"}), "Arrow");
}

TEST_F(Formats, OnlyBareUint16IdsPassAsThem) {
  Ids large(600, 41);
  large[7] = 128000;
  const std::pair<std::string, const char *> cases[] = {
      {"abc", "odd number of bytes"},
      {bytesOf(Ids(20, 3)), "32-bit or 64-bit"},
      {bytesOf(large), "32-bit or 64-bit"},
      {bytesOf(large).substr(0, 2398), "32-bit or 64-bit"},
      {bytesOf(std::vector<int64_t>(100, 50256)), "32-bit or 64-bit"},
      {bytesOf(std::vector<float>(100, 41)), "32-bit or 64-bit"},
      {"Once upon a time there was a café, and in it a 猫.\r\n", "seems to be text"},
      {"\xFF\xFE" + bare(Ids(40, 'a')), "seems to be text"}};
  for (const auto &[bytes, words] : cases) {
    write("a.bin", bytes);
    EXPECT_REFUSED(loadIds("a.bin"), words);
  }
}

TEST_F(Formats, RandomIdsAreNeitherRefusedNorTakenForText) {
  uint64_t draw = 0;
  for (const int32_t vocabulary : {2, 5, 65, 256, 1000, 32000, 50257})
    for (const size_t size : {16, 33, 3000}) {
      Ids ids(size);
      for (int32_t &id : ids)
        id = mix64(++draw) % vocabulary;
      write("a.bin", bare(ids));
      EXPECT_EQ(idsOf(loadIds("a.bin").train), ids);
      write("a.tokens", bare(ids));
      if (size == 3000 && vocabulary > 2)
        EXPECT_REFUSED(loadIds("a.tokens", {"data.tokenizer=byte"}), "seems to hold token ids");
    }
}

TEST_F(Formats, AFewIdsAmongPaddingAreNotTakenForWideOnes) {
  Ids ids(100);
  ids[0] = ids[50] = 41;
  write("a.bin", bare(ids));
  EXPECT_EQ(idsOf(loadIds("a.bin").train), ids);
}

TEST_F(Formats, AHeaderIsKnownUnderAnyName) {
  write("shard.txt", llmc(counting(0, 10)));
  EXPECT_EQ(idsOf(loadIds("shard.txt", {"data.tokenizer=byte"}).train), counting(0, 10));
}

TEST_F(Formats, AHugeFileStaysOutOfMemoryAndIsCheckedAheadOrAsItIsRead) {
  constexpr int64_t size = 5'000'000'000, checked = 1 << 27;
  const auto nineAt = [&](const char *name, int64_t offset) {
    std::fstream(folder / name).seekp(offset).put(9);
  };
  writeSparse("small.bin", "", 2 * checked, "");
  nineAt("small.bin", 2 * 77'777'777);
  EXPECT_REFUSED(load("small.bin", {"model.vocab_size=9"}), "token 9 at index 77777777");

  writeSparse("huge.bin", withNumber(llmcHeader(20240520, 1, 0), 16, size), 1024 + 2 * size,
              bare({8}));
  nineAt("huge.bin", 1024 + 2 * (size - 3'000'000));
  const int64_t before = residentBytes();
  const Tokens tokens = load("huge.bin", {"model.vocab_size=9"}).train.strands[0].tokens;
  Ids ids(3000);
  for (int64_t first = 0; first < size - 4'000'000; first += 1'000'000)
    tokens.read(first, ids);
  EXPECT_LT(residentBytes() - before, 4 << 20);
  tokens.read(size - 3000, ids);
  EXPECT_EQ(ids.back(), 8);
  EXPECT_REFUSED(tokens.read(size - 3'000'001, ids), "token 9 at index 4997000000");
}

} // namespace
} // namespace gptc
