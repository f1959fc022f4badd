// Models that are named as on the Hugging Face hub: `org/name` or `org/name@revision`.
#pragma once

#include <filesystem>
#include <string>

namespace gptc {

/// Whether `written`, which may be a path from the folder `base`, is a hub name. An existing path
/// is not one. Nor is a name without a revision whose first part is a local folder, so that a
/// mistyped `runs/a` is not sent to the hub.
bool isHubName(const std::string &written, const std::filesystem::path &base = {});

enum class HubFiles { WithWeights, WithoutWeights };

struct HubSnapshot {
  std::filesystem::path folder; ///< In the hub's cache.
  std::string commit;
};

/// Downloads the files that the cache lacks. Throws `InputError` and `RunError`.
HubSnapshot downloadFromHub(const std::string &name, HubFiles files);

/// Whether the cache's `folder` holds the hub's `name`, at any revision.
bool isSnapshotOf(const std::string &name, const std::filesystem::path &folder);

/// The snapshot's folder if `written` is a hub name, and otherwise `written` itself.
std::filesystem::path localPathOf(const std::string &written, HubFiles files);

} // namespace gptc
