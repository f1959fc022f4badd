// Every rank derives the address independently, from environment variables that all ranks share.
#include "runtime/job/RendezvousAddress.h"

#include "support/base/Digest.h"
#include "support/base/Error.h"

#include <sstream>

namespace gptc {

static std::optional<int> namedPort(const Launcher &launcher) {
  const std::optional<int> port = environmentNumber("MASTER_PORT", 1, 65535);
  if (!port || launcher.kind != Launcher::Kind::Torchrun)
    return port;
  // torchrun's own store listens on that port, and a second torchrun is often given the next one.
  if (launcher.onOneMachine() && environmentText("TORCHELASTIC_RUN_ID"))
    return std::nullopt;
  return *port < 65535 ? *port + 1 : *port - 1;
}

/// The addresses in "123.0;tcp://10.0.0.1,10.1.0.1:4567", at which Open MPI 4's mpirun is found.
static std::vector<std::string> mpirunHosts(const Launcher &launcher) {
  constexpr std::string_view scheme = "tcp://";
  const std::string uri = environmentText("OMPI_MCA_orte_hnp_uri").value_or("");
  const size_t found = uri.find(scheme);
  if (found == std::string::npos ||
      (launcher.rank == 0 && environmentText("OMPI_MCA_orte_local_daemon_uri") != uri))
    return {};
  const size_t start = found + scheme.size();
  std::istringstream list(uri.substr(start, uri.find(':', start) - start));
  std::vector<std::string> hosts;
  for (std::string host; std::getline(list, host, ',');)
    hosts.push_back(host);
  return hosts;
}

static std::vector<std::string> firstRankHosts(const Launcher &launcher) {
  if (const std::optional<std::string> host = environmentText("MASTER_ADDR"))
    return {*host};
  // Use the Slurm step's node list only under srun. Under another launcher, the step runs that
  // launcher's daemons, and may not include the first host.
  const bool step = launcher.kind == Launcher::Kind::Slurm;
  for (const char *name : {step ? "SLURM_STEP_NODELIST" : "SLURM_JOB_NODELIST", "SLURM_NODELIST"})
    if (const std::optional<std::string> list = environmentText(name))
      return {firstSlurmHost(*list)};
  return mpirunHosts(launcher);
}

RendezvousAddress findRendezvousAddress(const Launcher &launcher) {
  const std::optional<int> port = namedPort(launcher);
  if (launcher.onOneMachine())
    return port ? RendezvousAddress{{"127.0.0.1"}, *port} : RendezvousAddress{};

  const std::vector<std::string> hosts = firstRankHosts(launcher);
  if (hosts.empty())
    throw InputError("the ranks cannot find each other; set MASTER_ADDR to rank 0's machine on"
                     " every rank (with mpirun, -x MASTER_ADDR=HOST)");
  const std::string &host = hosts.front();
  // The default port lies below Linux's range of ephemeral ports.
  const int derived = 20000 + static_cast<int>(Digest().add(launcher.jobName).value() % 9000);
  return {hosts, port.value_or(derived),
          host == "localhost" || host == "::1" || host.starts_with("127.")};
}

std::string firstSlurmHost(std::string_view list) {
  std::string host;
  bool inBrackets = false, skipping = false;
  for (const char character : list) {
    if (character == '[' || character == ']') {
      inBrackets = character == '[';
      skipping = false;
    } else if (inBrackets && (character == ',' || character == '-')) {
      skipping = true;
    } else if (character == ',') {
      break;
    } else if (!skipping) {
      host += character;
    }
  }
  return host;
}

} // namespace gptc
