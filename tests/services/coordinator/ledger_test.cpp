#include "services/coordinator/ledger.h"

#include "tests/support/errors.h"

namespace millrace {
namespace {

using testing::Optional;
using testing::StartsWith;

TEST(Ledger, ASharedArrayCountsOnceAndUntilItsLastJobEnds) {
  Ledger ledger;
  ledger.set("a", {.own_bytes = 10, .shared = {{"graph", 100}}});
  ledger.set("b", {.own_bytes = 20, .shared = {{"graph", 100}, {"features", 500}}});
  EXPECT_EQ(ledger.total().bytes(), 630U);
  EXPECT_EQ(ledger.added_by({.own_bytes = 1, .shared = {{"graph", 100}, {"other", 7}}}), 8U);
  ledger.drop("a");
  EXPECT_EQ(ledger.total().bytes(), 620U);
}

TEST(Ledger, AJobFitsToTheLastByteCoreAndPortAndElseIsToldWhatItLacks) {
  Ledger ledger;
  ledger.set("a", {3, 2, 600, {}});
  const Offer offer{4, 4, 1000, 900};
  EXPECT_EQ(ledger.lacking({1, 2, 400, {}}, offer, "n"), std::nullopt);
  EXPECT_THAT(ledger.lacking({1, 2, 401, {}}, offer, "n"),
              Optional(StartsWith("401 B of memory: node n has 400 B")));
  EXPECT_THAT(ledger.lacking({2, 2, 400, {}}, offer, "n"),
              Optional(StartsWith("2 cores: node n has 1")));
  EXPECT_THAT(ledger.lacking({1, 3, 400, {}}, offer, "n"),
              Optional(StartsWith("3 ports for metrics")));
}

TEST(Ledger, MemoryThatOtherProgramsHaveTakenIsNotFree) {
  EXPECT_THAT(Ledger().lacking({1, 2, 400, {}}, {4, 4, 1000, 300}, "n"),
              Optional(StartsWith("400 B of memory: node n has 300 B")));
}

}  // namespace
}  // namespace millrace
