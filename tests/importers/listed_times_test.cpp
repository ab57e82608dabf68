#include <gtest/gtest.h>

#include "base/arithmetic.h"
#include "importers/sources/columns.h"
#include "importers/times/time_reader.h"
#include "tests/support/files.h"

namespace millrace::importers {
namespace {

std::optional<ListedTimes> times_in(const std::string& text, TimeUnit unit) {
  const TempDir folder;
  write_text(folder / "list.csv", text);
  Progress progress;
  return read_listed_times(open_table(open_input(folder / "list.csv"), {}, kMiB), unit, {},
                           {&progress, {}, 1, kMiB});
}

TEST(ListedTimes, AreFoundByNameAndReadInTheDatasetsUnit) {
  const ListedTimes dates =
      times_in("id,date\n7,1970-01-03\n7,1970-01-02\n", TimeUnit::kMicroseconds)
          .value_or(ListedTimes());
  EXPECT_EQ(dates.columns, std::vector<std::size_t>{1});
  EXPECT_EQ(dates.times, (std::vector{2 * kDay, kDay}));
  EXPECT_EQ(times_in("id,time\n7,1700000000\n", TimeUnit::kTicks).value_or(ListedTimes()).times,
            std::vector<Time>{1'700'000'000});
  EXPECT_FALSE(times_in("id,age\n7,30\n", TimeUnit::kTicks));
}

TEST(ListedTimes, AreRefusedInTheOtherUnit) {
  EXPECT_THROW(times_in("id,date\n7,2024-01-31\n", TimeUnit::kTicks), Error);
  EXPECT_THROW(times_in("id,time\n7,12\n", TimeUnit::kMicroseconds), Error);
}

}  // namespace
}  // namespace millrace::importers
