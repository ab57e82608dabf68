#include "store/shared_array.h"

#include <future>
#include <latch>

#include "base/error.h"
#include "tests/support/errors.h"

namespace millrace {
namespace {

TEST(SharedArray, AJobThatWaitsForOneThatIsCancelledLoadsItItselfAndNoLaterJobDoes) {
  SharedArray array;
  std::latch loading(1);
  std::latch cancelled(1);
  std::future<void> first = std::async(std::launch::async, [&] {
    array.get({}, [&]() -> SharedArray::Contents {
      loading.count_down();
      cancelled.wait();
      fail(Kind::kCancelled, "interrupted");
    });
  });
  loading.wait();
  const auto load = [&](std::uint64_t bytes, const std::stop_token& stop) {
    return array.get(stop, [&] { return SharedArray::Contents{{}, bytes, {}}; }).bytes;
  };
  std::future<std::uint64_t> second = std::async(std::launch::async, load, 2, std::stop_token());
  // NOLINTNEXTLINE(misc-const-correctness): request_stop is not const everywhere.
  std::stop_source impatient;
  impatient.request_stop();
  EXPECT_THROW(load(3, impatient.get_token()), Error);
  cancelled.count_down();
  EXPECT_THROW(first.get(), Error);
  EXPECT_EQ(second.get(), 2U);
  EXPECT_EQ(load(4, {}), 2U);
}

}  // namespace
}  // namespace millrace
