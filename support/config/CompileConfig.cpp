#include "support/config/CompileConfig.h"

#include "support/config/Config.h"

namespace gptc {

bool CompileConfig::hasValue(KeyName key) const { return config.has(key); }
bool CompileConfig::holdsWord(KeyName key, std::string_view word) const {
  return config.is(key, word);
}

int64_t CompileConfig::operator[](CompileKey<int64_t> key) const { return config[key]; }
double CompileConfig::operator[](CompileKey<double> key) const { return config[key]; }
bool CompileConfig::operator[](CompileKey<bool> key) const { return config[key]; }
std::string CompileConfig::operator[](CompileKey<std::string> key) const { return config[key]; }
Numbers CompileConfig::operator[](CompileKey<Numbers> key) const { return config[key]; }
Strings CompileConfig::operator[](CompileKey<Strings> key) const { return config[key]; }
NamedIntegers CompileConfig::operator[](CompileKey<NamedIntegers> key) const { return config[key]; }

std::string CompileConfig::fileOf(const keys::GraphKeys &graph) const {
  return config.has(graph.file) ? config[graph.file] : std::string(graph.source);
}

void CompileConfig::withTeacher(const std::function<void(CompileConfig)> &use) const {
  use(config.teacher());
}

} // namespace gptc
