#include "services/coordinator/disk_waits.h"

#include <gtest/gtest.h>

#include "base/arithmetic.h"

namespace millrace {
namespace {

TEST(DiskWaits, AJobTriesAgainOnceSpaceIsFreedOrAfterAPauseThatDoubles) {
  using std::chrono::seconds;
  const Deadline start = Clock::now();
  DiskWaits waits;
  EXPECT_FALSE(waits.lacking("job", {}, start));
  waits.begin("job", "no room\nMore.", {{"", kMiB}}, start);
  EXPECT_EQ(waits.lacking("job", {{"", 0}, {"node", kMiB}}, start + seconds(59)),
            "room on a disk: no room");
  EXPECT_FALSE(waits.lacking("job", {{"", kMiB}, {"node", kMiB}}, start + seconds(59)));

  waits.begin("job", "no room", {{"", 0}}, start);
  EXPECT_TRUE(waits.lacking("job", {{"", 0}}, start + seconds(119)));
  EXPECT_FALSE(waits.lacking("job", {{"", 0}}, start + seconds(120)));
}

}  // namespace
}  // namespace millrace
