#include "base/host.h"

#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace millrace {
namespace {

class Host : public testing::Test {
 protected:
  void SetUp() override {
    write_text(root / "proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 8000 kB\n");
  }

  TempDir root;
};

TEST_F(Host, WithoutLimitsTheBudgetIsTheHostsAvailableMemory) {
  write_text(root / "proc/self/cgroup", "0::/\n");
  write_text(root / "sys/fs/cgroup/memory.max", "max\n");
  write_text(root / "sys/fs/cgroup/memory.current", "5\n");
  EXPECT_EQ(available_memory(root.path()).bytes, 8000U * 1024);
}

TEST_F(Host, AnAncestorsLimitCountsAndPageCacheIsFree) {
  write_text(root / "proc/self/cgroup", "0::/pod/container\n");
  write_text(root / "sys/fs/cgroup/pod/container/memory.max", "max\n");
  write_text(root / "sys/fs/cgroup/pod/memory.max", "1000\n");
  write_text(root / "sys/fs/cgroup/pod/memory.current", "900\n");
  write_text(root / "sys/fs/cgroup/pod/memory.stat",
             "anon 400\ninactive_file 300\nactive_file 200\n");
  const MemoryBudget budget = available_memory(root.path());
  EXPECT_EQ(budget.bytes, 600U);
  EXPECT_THAT(budget.source, testing::HasSubstr("cgroup"));
}

TEST_F(Host, AVersionOneContainerSeesItsLimitAtTheMountsRoot) {
  write_text(root / "proc/self/cgroup", "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n");
  write_text(root / "sys/fs/cgroup/memory/memory.limit_in_bytes", "1000\n");
  write_text(root / "sys/fs/cgroup/memory/memory.usage_in_bytes", "300\n");
  write_text(root / "sys/fs/cgroup/memory/memory.stat", "total_inactive_file 100\n");
  write_text(root / "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  write_text(root / "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(available_memory(root.path()).bytes, 800U);
  EXPECT_EQ(available_cores(root.path()), 1);
}

TEST_F(Host, CoresFollowTheQuota) {
  const int unlimited = available_cores(root.path());
  write_text(root / "proc/self/cgroup", "0::/\n");
  write_text(root / "sys/fs/cgroup/cpu.max", "max 100000\n");
  EXPECT_EQ(available_cores(root.path()), unlimited);
  write_text(root / "sys/fs/cgroup/cpu.max", "100000 100000\n");
  EXPECT_EQ(available_cores(root.path()), 1);
}

}  // namespace
}  // namespace millrace
