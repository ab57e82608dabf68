#include "shm/segment.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "tests/support/errors.h"
#include "worker/runner/fork.h"

namespace millrace {
namespace {

TEST(Segment, IsReservedInFullAndHasNoName) {
  const std::uint64_t bytes = 2 * kHugePage + 5000;
  const UniqueFd fd = create_segment("test", bytes);
  struct stat status{};
  ASSERT_EQ(fstat(fd.get(), &status), 0);
  EXPECT_GE(static_cast<std::uint64_t>(status.st_blocks) * 512, bytes);
  EXPECT_EQ(status.st_nlink, 0U);
  EXPECT_NE(ftruncate(fd.get(), 0), 0) << "shrinking it would give its readers a bus error";
}

TEST(Segment, AnotherProcessWritesThroughTheInheritedDescriptor) {
  const UniqueFd fd = create_segment("test", kHugePage + 8);
  EXPECT_TRUE(Fork([&] { Mapping(fd.get(), Access::kWrite).as<int>().back() = 42; }).succeeded());
  const Mapping mine(fd.get(), Access::kRead);
  EXPECT_EQ(mine.as<int>().back(), 42);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(mine.bytes().data()) % kHugePage, 0U);
}

TEST(Segment, MayBeEmpty) {
  EXPECT_TRUE(Mapping(create_segment("test", 0).get(), Access::kRead).bytes().empty());
}

}  // namespace
}  // namespace millrace
