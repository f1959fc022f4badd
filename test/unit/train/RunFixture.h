// Drives the fake program through the executable's command line.
#pragma once

#include "runtime/app/CommandLine.h"
#include "support/base/Format.h"
#include "support/config/Config.h"
#include "support/config/Settings.h"
#include "support/tensors/Safetensors.h"
#include "test/unit/support/Testing.h"
#include "test/unit/train/FakeProgram.h"

#include <sstream>

namespace gptc {

using Words = std::vector<std::string>;
using Numbers = std::vector<double>;

class RunFixture : public FolderTest {
protected:
  RunFixture() {
    std::string text;
    for (int i = 0; i < 40; ++i)
      text += "abcdé";
    write("text.txt", text);
    compile();
  }

  /// Four sequences a step, three steps, at a constant rate of 1.
  void compile(int microBatch = 4, Words assignments = {}) {
    assignments.push_back(strFormat("train.micro_batch={}", microBatch));
    const auto file = write("config.json", R"({
        "model": {"model_type": "gpt2", "vocab_size": 5}, "target": {"kind": "cpu"},
        "data": {"train": "text.txt"}, "optimizer": {"lr": 1, "schedule": "constant"},
        "train": {"seq_len": 4, "global_batch": 4, "steps": 3}})");
    program = &makeFakeProgram(Config::load(file, assignments).toJson(), microBatch);
  }

  /// Returns what the command printed.
  std::string command(const Words &arguments) {
    {
      const std::unique_ptr<std::FILE, int (*)(std::FILE *)> output(
          std::fopen((folder / "output").c_str(), "w"), std::fclose);
      runCommand(*program, "model", arguments, output.get());
    }
    return readFile(folder / "output");
  }

  std::string train(const std::string &run, const Words &assignments = {}) {
    Words arguments{"--out", folder / run};
    for (const std::string &assignment : assignments)
      arguments.push_back("--set=" + assignment);
    return command(arguments);
  }

  std::string assign(const char *key, const char *name) {
    return strFormat("{}={}", key, folder / name);
  }

  std::string tokenFile(const char *key, const std::vector<uint16_t> &ids) {
    return strFormat("{}={}", key, write(strFormat("{}.bin", key), bytesOf(ids)));
  }

  /// The field from each record that has it, with -1 for null.
  Numbers metric(const std::string &run, const char *field) {
    Numbers values;
    std::istringstream lines(readFile(folder / run / "metrics.jsonl"));
    for (std::string line; std::getline(lines, line);) {
      const Settings record = parseSettings(line, "metrics");
      if (const auto found = record.find(field); found != record.end())
        values.push_back(isNull(found->second) ? -1 : std::stod(printValue(found->second)));
    }
    return values;
  }

  std::vector<float> tensor(const std::string &file, const std::string &name) {
    const SafetensorsReader reader(folder / file);
    std::vector<float> values(reader.tensors().at(name).bytes.size() / sizeof(float));
    reader.read(name, values);
    return values;
  }

  bool exists(const char *name) { return std::filesystem::exists(folder / name); }

  const Program *program = nullptr;
};

} // namespace gptc
