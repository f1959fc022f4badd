// Calls gptc's Python package, which does what needs the field's libraries: chat templates, the
// hub, and tables. `gptc` tells this process and its children where the package is.
#pragma once

#include "support/system/Files.h"

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

namespace gptc {

/// `packages` is the folder that holds the package.
void offerPython(const std::string &interpreter, const std::filesystem::path &packages);

/// The package's own folder, if one was offered.
std::optional<std::filesystem::path> findPythonPackage();

/// Runs one of the package's commands, and returns its reply. `need` starts the message for when
/// there is no Python, such as "reading a.parquet". Throws `InputError` and `RunError`.
nlohmann::json callPython(const char *command, const nlohmann::json &request,
                          const std::string &need);

/// A command that runs beside this process until its input ends, as it does if this one dies.
class BackgroundPython {
public:
  /// Throws as `callPython` does, if the command cannot be started.
  BackgroundPython(const char *command, const nlohmann::json &request, const std::string &need);
  BackgroundPython(const BackgroundPython &) = delete;
  BackgroundPython &operator=(const BackgroundPython &) = delete;
  /// Ends the command's input, and waits for it.
  ~BackgroundPython();

  void tell(std::string_view text) const;

private:
  std::optional<Descriptor> input;
  int child = 0;
};

/// Replaces this process with a command that uses the terminal. Throws as `callPython` does.
[[noreturn]] void becomePython(const char *command, const nlohmann::json &request,
                               const std::string &need);

} // namespace gptc
