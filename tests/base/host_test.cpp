#include "base/host.h"

#include "base/clock.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace millrace {
namespace {

class HostLimits : public testing::Test {
 protected:
  void SetUp() override {
    write_text(root / "proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 8000 kB\n");
  }

  TempDir root;
};

TEST_F(HostLimits, WithoutLimitsTheBudgetIsTheHostsAvailableMemory) {
  write_text(root / "proc/self/cgroup", "0::/\n");
  write_text(root / "sys/fs/cgroup/memory.max", "max\n");
  write_text(root / "sys/fs/cgroup/memory.current", "5\n");
  EXPECT_EQ(available_memory(root.path()).bytes, 8000U * 1024);
}

TEST_F(HostLimits, KillsForLackOfMemoryAreCountedInTheNearestCgroupOrElseOnTheHost) {
  write_text(root / "proc/vmstat", "pgfault 3\noom_kill 7\n");
  EXPECT_EQ(out_of_memory_kills(root.path()), 7U);
  write_text(root / "proc/self/cgroup", "0::/pod/container\n");
  write_text(root / "sys/fs/cgroup/pod/memory.events", "oom 9\noom_kill 5\n");
  write_text(root / "sys/fs/cgroup/pod/container/memory.events", "oom 9\noom_kill 2\n");
  EXPECT_EQ(out_of_memory_kills(root.path()), 2U);
  write_text(root / "proc/self/cgroup", "4:memory:/docker/abc\n");
  write_text(root / "sys/fs/cgroup/memory/memory.oom_control", "oom_kill_disable 0\noom_kill 4\n");
  EXPECT_EQ(out_of_memory_kills(root.path()), 4U);
}

TEST(StallClock, TimeInWhichTheObserverDidNotLookHardlyCounts) {
  const auto at = [](int tenths) { return Deadline(std::chrono::milliseconds(100 * tenths)); };
  StallClock clock;
  EXPECT_EQ(clock.poll(false, at(10)), 0);
  EXPECT_DOUBLE_EQ(clock.poll(false, at(12)), 0.2);
  EXPECT_DOUBLE_EQ(clock.poll(false, at(9000)), 0.7);
  EXPECT_EQ(clock.poll(true, at(9001)), 0);
}

TEST_F(HostLimits, AnAncestorsLimitCountsAndPageCacheIsFree) {
  write_text(root / "proc/self/cgroup", "0::/pod/container\n");
  write_text(root / "sys/fs/cgroup/pod/container/memory.max", "max\n");
  write_text(root / "sys/fs/cgroup/pod/memory.max", "1000\n");
  write_text(root / "sys/fs/cgroup/pod/memory.current", "900\n");
  write_text(root / "sys/fs/cgroup/pod/memory.stat",
             "anon 400\ninactive_file 300\nactive_file 200\n");
  const MemoryBudget budget = available_memory(root.path());
  EXPECT_EQ(budget.bytes, 600U);
  EXPECT_EQ(budget.limit, 1000U);
  EXPECT_THAT(budget.source, testing::HasSubstr("cgroup"));
}

TEST_F(HostLimits, AVersionOneContainerSeesItsLimitAtTheMountsRoot) {
  write_text(root / "proc/self/cgroup", "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n");
  write_text(root / "sys/fs/cgroup/memory/memory.limit_in_bytes", "1000\n");
  write_text(root / "sys/fs/cgroup/memory/memory.usage_in_bytes", "300\n");
  write_text(root / "sys/fs/cgroup/memory/memory.stat", "total_inactive_file 100\n");
  write_text(root / "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  write_text(root / "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(available_memory(root.path()).bytes, 800U);
  EXPECT_EQ(available_cores(root.path()), 1);
}

TEST_F(HostLimits, CoresFollowTheQuota) {
  const int unlimited = available_cores(root.path());
  write_text(root / "proc/self/cgroup", "0::/\n");
  write_text(root / "sys/fs/cgroup/cpu.max", "max 100000\n");
  EXPECT_EQ(available_cores(root.path()), unlimited);
  write_text(root / "sys/fs/cgroup/cpu.max", "100000 100000\n");
  EXPECT_EQ(available_cores(root.path()), 1);
}

}  // namespace
}  // namespace millrace
