// Plain text, JSON Lines, token files and their cache.
#include "support/text/TokenWriter.h"
#include "test/unit/support/Testing.h"
#include "test/unit/support/text/Toy.h"

#include <fstream>
#include <sys/stat.h>
#include <thread>

namespace gptc {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

class TextFilesTest : public FolderTest {
protected:
  Tokenizer toy(const Toy &parts = {}) { return Tokenizer::load(write("toy.json", parts.json())); }
  std::string read(const char *name, const std::string &bytes, const TextOptions &options = {}) {
    return decodeAll(Tokenizer::bytes(),
                     tokenizeFile({write(name, bytes), options}, Tokenizer::bytes(), 2, 16));
  }
  static fs::path cached(const fs::path &text, const TextOptions &options = {}) {
    return cachedTokenFile(text, Tokenizer::bytes(), options).file;
  }
  static ino_t inodeOf(const fs::path &file) {
    struct stat status{};
    ::stat(file.c_str(), &status);
    return status.st_ino;
  }
  /// Keeps the file's size, inode and modification time.
  static void overwrite(const fs::path &file, int64_t offset, char byte) {
    const auto time = fs::last_write_time(file);
    std::fstream(file).seekp(offset).put(byte);
    fs::last_write_time(file, time);
  }
};

TEST_F(TextFilesTest, JsonLinesAreReadAsPeopleSaveThem) {
  EXPECT_EQ(read("a.NDJSON", "\xEF\xBB\xBF{\"text\":\"a\\ud83d\\ude00\"}\r\n \r\n\n"
                             "{\"meta\":{\"text\":[1]},\"text\":\"b\"}"),
            "a😀\nb\n");
  EXPECT_EQ(read("a.json", R"({"text":1,"body":"b"})", {"body", false}), "b");
  EXPECT_EQ(read("a.txt", "{\"text\":1}\r\n", {"text", true}), "{\"text\":1}\r\n\n");
}

TEST_F(TextFilesTest, TheFirstBadLineIsNamed) {
  const std::pair<std::string, const char *> cases[] = {
      {R"({"body":"a"})", "there is no field 'text', only 'body'"},
      {R"({"text":null})", "the field 'text' must be a string, but is null"},
      {R"({"text":["a"]})", "the field 'text' must be a string, but is an array"},
      {R"({"text":"a","text":"b"})", "'text' is given twice"},
      {R"([{"text":"a"}])", "expected a JSON object on each line, found an array"},
      {R"({"text":"a"}{"text":"b"})", "invalid JSON at column 13"},
      {"{\"text\":\"a\"}\r{\"text\":\"b\"}", "lines end with a carriage return alone"},
      {R"({"text":"\ud83d"})", "invalid JSON"},
      {"{\"text\":\"\xE9\"}", "invalid UTF-8 at byte 9"},
      {"{\"text\":\"a\"}\0b"s, "the line has a zero byte"}};
  for (const auto &each : cases)
    EXPECT_REFUSED(
        read("a.jsonl", "{\"text\":\"a\"}\n\n{\"text\":\"b\"}\n" + each.first + "\n?\n?"),
        "a.jsonl:4: "s + each.second);
}

TEST_F(TextFilesTest, WhatIsNotTextIsRefused) {
  EXPECT_REFUSED(read("a.txt", "\xFF\xFEz\0"s), "UTF-16");
  EXPECT_REFUSED(read("a.jsonl", "\x28\xB5\x2F\xFD"), "compressed with zstd");
  for (const char *start : {"BZh11AY&SY", "BZh91AY&SY"})
    EXPECT_REFUSED(read("a.txt", start), "compressed with bzip2");
  EXPECT_REFUSED(read("a.txt", "\xFF\xFF\xFF\xFF"), "an Arrow stream");
  EXPECT_REFUSED(read("a.txt", tokenFileHeader(9, 0)), "a token file");
  EXPECT_REFUSED(read("a.bin", "abc"), "a token file's name");
  EXPECT_REFUSED(read("a.data", "{\"text\":\"a\"}\n"), "looks like JSON Lines");
  EXPECT_REFUSED(tokenizeFile({write("a.txt", "a\0b\0"s), {}}, toy()), "byte 1 is zero");
  const fs::path latin = write("a.txt", "\xEF\xBB\xBFone two three f\xF6ur f\xEDve");
  EXPECT_REFUSED(tokenizeFile({latin, {}}, toy(), 3, 4), "a.txt: invalid UTF-8 at byte 18");
}

TEST_F(TextFilesTest, ChunksAndThreadsChangeNoId) {
  Toy parts;
  parts.top = R"("post_processor":{"type":"RobertaProcessing","cls":["",1],"sep":["",2]},)";
  std::string text;
  for (int i = 0; i < 3000; ++i)
    text += strFormat("abc's  é漢😀{}.\r\n\n", i);
  const fs::path file = write("a.txt", text);
  for (const Tokenizer &tokenizer : {toy(parts), Tokenizer::bytes(), charactersOf({&file, 1}, {})})
    for (const size_t chunkBytes : {1, 50, 1000})
      EXPECT_TRUE(tokenizeFile({file, {}}, tokenizer, 3, chunkBytes) == tokenizer.encode(text, ""));
  EXPECT_TRUE(tokenizeFile({write("empty.txt", ""), {"text", true}}, toy(parts)).empty());
}

TEST_F(TextFilesTest, AnAlphabetHasTheDocumentsAndTheirEnd) {
  const fs::path file = write("a.jsonl", R"({"text":"b\u00e9"})");
  const Tokenizer ended = charactersOf({&file, 1}, {});
  EXPECT_EQ(decodeAll(ended, std::vector{0, 1, 2}), "\nbé");
  EXPECT_EQ(ended.size(), 3);
  EXPECT_REFUSED(cachedTokenFile(file, charactersOf({&file, 1}, {"text", false}), {}),
                 "its alphabet has no newline");
}

TEST_F(TextFilesTest, WideIdsAndLargeCountsSurvive) {
  const std::vector ids{65535, 65536, 128000};
  TokenWriter writer(folder / "a.bin", 128256);
  writer.append(ids);
  EXPECT_FALSE(fs::exists(folder / "a.bin"));
  fs::rename(writer.finish(), folder / "a.bin");
  EXPECT_EQ(readFile(folder / "a.bin"),
            bytesOf(std::vector{20240801, 7, 3}) + std::string(1012, '\0') + bytesOf(ids));
  EXPECT_EQ(tokenFileHeader(65536, (1LL << 32) + 5).substr(0, 24),
            bytesOf(std::vector{20240520, 1, 0, 0, 5, 1}));
}

TEST_F(TextFilesTest, TheCacheKnowsTheTextTheTokenizerAndTheOptions) {
  const fs::path text = write("a.jsonl", R"({"text":"ab","body":"c"})"), first = cached(text);
  EXPECT_EQ(readFile(first).substr(1024), "a\0b\0\n\0"s);
  const ino_t inode = inodeOf(first);
  EXPECT_EQ(inodeOf(cached(write("copy.jsonl", readFile(text)))), inode);
  EXPECT_EQ(readFile(cached(text, {"body", {}})).substr(1024), "c\0\n\0"s);
  EXPECT_EQ(readFile(cached(text, {"text", false})).substr(1024), "a\0b\0"s);
  EXPECT_EQ(readFile(cachedTokenFile(text, toy(), {}).file).substr(1024),
            bytesOf(std::vector<uint16_t>{257, Toy::end}));
  overwrite(text, 9, 'z');
  EXPECT_EQ(readFile(cached(text)).substr(1024), "z\0b\0\n\0"s);
}

TEST_F(TextFilesTest, AnEditOrDamageIsNoticedInFilesWhoseHashIsRemembered) {
  constexpr int64_t size = 16 << 20, middle = 1024 + size;
  const fs::path text = write("a.txt", std::string(size, 'a'));
  overwrite(cached(text), middle, 'z');
  EXPECT_EQ(MappedFile(cached(text)).bytes()[middle], 'a');
  for (int use = 0; use < 2; ++use)
    EXPECT_EQ(charactersOf({&text, 1}, {}).size(), 1);
  overwrite(text, size / 2, 'b');
  EXPECT_EQ(charactersOf({&text, 1}, {}).size(), 2);
  EXPECT_EQ(MappedFile(cached(text)).bytes()[middle], 'b');
}

TEST_F(TextFilesTest, ATruncatedCacheFileIsWrittenAgainByOneOfManyRanks) {
  const fs::path text = write("a.txt", std::string(1 << 20, 'a')), tokens = cached(text);
  fs::resize_file(tokens, 2000);
  std::vector<std::optional<MappedFile>> held(4); // So that no inode is used again.
  std::vector<ino_t> inodes(held.size());
  {
    std::vector<std::jthread> ranks;
    ranks.reserve(held.size());
    for (size_t rank = 0; rank < held.size(); ++rank)
      ranks.emplace_back([&, rank] {
        held[rank].emplace(cached(text));
        inodes[rank] = inodeOf(tokens);
      });
  }
  EXPECT_EQ(fs::file_size(tokens), 1024 + (2 << 20));
  EXPECT_EQ(inodes, std::vector(held.size(), inodeOf(tokens)));
}

} // namespace
} // namespace gptc
