#include "base/host.h"

#include <sched.h>

#include <algorithm>
#include <ranges>
#include <sstream>
#include <thread>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"

namespace millrace {
namespace {

/// The number after `key` at the start of a line, or 0.
std::uint64_t field(const std::string& text, const std::string& key) {
  std::istringstream lines(text);
  for (std::string line, word; std::getline(lines, line);) {
    std::istringstream words(line);
    std::uint64_t value = 0;
    if (words >> word >> value && word == key) return value;
  }
  return 0;
}

/// The number that a file starts with. Limits that are off read "max" or -1, and give nothing.
std::optional<std::uint64_t> number_in(const Path& path) {
  std::int64_t value = 0;
  if (std::istringstream(read_system_file(path)) >> value && value >= 0) return value;
  return std::nullopt;
}

/// The folders of this process's cgroup and all its ancestors, under cgroup v1 or v2. Inside a
/// container the deeper ones may not exist, and the mount's root is the container's own group.
std::vector<Path> cgroup_folders(const Path& root, const std::string& controller) {
  std::vector<Path> folders;
  std::istringstream lines(read_system_file(root / "proc/self/cgroup"));
  for (std::string id, controllers, group; std::getline(lines, id, ':') &&
                                           std::getline(lines, controllers, ':') &&
                                           std::getline(lines, group);) {
    const bool listed = ("," + controllers + ",").find("," + controller + ",") != std::string::npos;
    if (!listed && !controllers.empty()) continue;
    Path folder = root / "sys/fs/cgroup" / (listed ? controller : "");
    folders.push_back(folder);
    for (const Path& part : Path(group).relative_path()) folders.push_back(folder /= part);
  }
  return folders;
}

std::optional<MemoryBudget> room_in_cgroup(const Path& folder) {
  const bool v2 = entry_exists(folder / "memory.max");
  const auto limit = number_in(folder / (v2 ? "memory.max" : "memory.limit_in_bytes"));
  const auto usage = number_in(folder / (v2 ? "memory.current" : "memory.usage_in_bytes"));
  if (!limit || !usage) return std::nullopt;
  const std::string stat = read_system_file(folder / "memory.stat");
  const std::string prefix = v2 ? "" : "total_";
  const std::uint64_t cache =
      field(stat, prefix + "active_file") + field(stat, prefix + "inactive_file");
  const std::uint64_t held = *usage - std::min(*usage, cache);
  return MemoryBudget{*limit - std::min(*limit, held), "left under the cgroup's memory limit",
                      *limit};
}

std::optional<std::uint64_t> cores_in_cgroup(const Path& folder) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  std::istringstream(read_system_file(folder / "cpu.max") +
                     read_system_file(folder / "cpu.cfs_quota_us") +
                     read_system_file(folder / "cpu.cfs_period_us")) >>
      quota >> period;
  if (quota <= 0 || period <= 0) return std::nullopt;
  return ceil_div(quota, period);
}

}  // namespace

MemoryBudget available_memory(const Path& root) {
  const Path meminfo = root / "proc/meminfo";
  const std::string text = read_system_file(meminfo);
  MemoryBudget budget{field(text, "MemAvailable:") * kKiB, "free on this host",
                      field(text, "MemTotal:") * kKiB};
  if (budget.bytes == 0) fail(Kind::kFailed, "{} gives no MemAvailable.", meminfo.native());
  for (const Path& folder : cgroup_folders(root, "memory")) {
    if (const auto room = room_in_cgroup(folder); room && room->bytes < budget.bytes)
      budget = *room;
  }
  return budget;
}

int available_cores(const Path& root) {
  cpu_set_t mask;
  std::uint64_t cores = sched_getaffinity(0, sizeof mask, &mask) == 0
                            ? CPU_COUNT(&mask)
                            : std::max(1U, std::thread::hardware_concurrency());
  for (const Path& folder : cgroup_folders(root, "cpu")) {
    cores = std::min(cores, cores_in_cgroup(folder).value_or(cores));
  }
  return static_cast<int>(cores);
}

std::uint64_t out_of_memory_kills(const Path& root) {
  const std::vector<Path> folders = cgroup_folders(root, "memory");
  for (const Path& folder : std::views::reverse(folders)) {
    for (const char* const name : {"memory.events", "memory.oom_control"}) {
      if (const std::string text = read_system_file(folder / name); !text.empty())
        return field(text, "oom_kill");
    }
  }
  return field(read_system_file(root / "proc/vmstat"), "oom_kill");
}

ProcessMemory process_memory() {
  const std::string status = read_system_file("/proc/self/status");
  return {.resident = field(status, "VmRSS:") * kKiB,
          .own = field(status, "RssAnon:") * kKiB,
          .shared = field(status, "RssShmem:") * kKiB};
}

}  // namespace millrace
