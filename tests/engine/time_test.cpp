#include "engine/graph/time.h"

#include <gtest/gtest.h>

#include "tests/support/errors.h"

namespace millrace {
namespace {

Time read_instant(const char* text) {
  return parse_time(text, TimeUnit::kMicroseconds, "--at");
}

TEST(ParseTime, ReadsEachSpellingOfOneInstantAlike) {
  constexpr Time kInstant = 1'709'209'800 * kSecond;
  for (const char* const text :
       {"2024-02-29T12:30:00Z", "2024-02-29 12:30", " 2024-02-29t12:30:00z ",
        "2024-2-29 12:30:00.0", "2024-02-29T14:00:00+01:30", "2024-02-29T07:30-0500",
        "2024-03-01T00:30+12"})
    EXPECT_EQ(read_instant(text), kInstant) << text;
  EXPECT_EQ(read_instant("2024-02-29T12:30:00.25Z"), kInstant + 250'000);
  EXPECT_EQ(read_instant("1969-12-31"), -kDay);
}

TEST(ParseTime, RefusesWhatIsNoDateWithItsYearFirst) {
  for (const char* const text :
       {"", "2023-02-29", "2024-13-01", "31-01-2024", "2024-01-31Z", "2024-01-31T24:00",
        "2024-01-31T12:60", "2024-01-31T12", "1700000000"})
    EXPECT_TRUE(throws(Kind::kInvalid, [&] { read_instant(text); }, {"--at"})) << text;
}

}  // namespace
}  // namespace millrace
