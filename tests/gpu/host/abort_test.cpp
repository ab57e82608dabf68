// The real NcclCollective, over an NCCL that follows a script.

#include <gtest/gtest.h>
#include <nccl.h>

#include <thread>

#include "engine/collective/collective.h"
#include "tests/gpu/host/runtime.h"
#include "tests/support/errors.h"

namespace {

std::function<void()> on_abort;

}  // namespace

// Every call succeeds, as NCCL's do on a rank whose peer's aborted kernel has sent it rubbish.
// NOLINTBEGIN(readability-*,misc-unused-parameters)
ncclResult_t ncclGetUniqueId(ncclUniqueId*) {
  return ncclSuccess;
}
ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int, ncclUniqueId, int, ncclConfig_t*) {
  *comm = reinterpret_cast<ncclComm_t>(comm);
  return ncclSuccess;
}
ncclResult_t ncclAllReduce(const void*, void*, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t,
                           cudaStream_t) {
  return ncclSuccess;
}
ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t* error) {
  return *error = ncclSuccess;
}
ncclResult_t ncclCommAbort(ncclComm_t) {
  if (on_abort) std::exchange(on_abort, {})();
  return ncclSuccess;
}
ncclResult_t ncclCommFinalize(ncclComm_t) {
  return ncclSuccess;
}
ncclResult_t ncclCommDestroy(ncclComm_t) {
  return ncclSuccess;
}
ncclResult_t ncclGetVersion(int*) {
  return ncclSuccess;
}
const char* ncclGetLastError(ncclComm_t) {
  return "";
}
const char* ncclGetErrorString(ncclResult_t) {
  return "";
}
// NOLINTEND(readability-*,misc-unused-parameters)

namespace millrace {
namespace {

using namespace std::chrono_literals;

/// Two trainers, each with a sum under way.
class NcclAbort : public testing::Test {
 protected:
  void start(std::chrono::milliseconds notice = 0ms) {
    select_gpu({0});
    for (int rank = 0; rank < 2; ++rank) {
      trainers.push_back(make_nccl_collective(
          {.rank = rank,
           .size = 2,
           .allgather = [](const std::string& own) { return std::vector(2, own); },
           .abandoned = [this] { return stopped; },
           .timeout = 50ms,
           .announce_abort = [this] { announced = true; },
           .abort_announced = [this] { return announced; },
           .notice = notice}));
    }
    for (const auto& trainer : trainers) trainer->sum_gradient(gradient);
  }

  bool stopped = false;
  bool announced = false;
  std::vector<float> gradient{1, 2};
  std::vector<std::unique_ptr<Collective>> trainers;
};

TEST_F(NcclAbort, ASumThatEndsOnceAPeerHasBegunToAbortIsNotTakenForWhole) {
  start();
  bool ran = false;
  on_abort = [&] {
    EXPECT_TRUE(throws(Kind::kTimeout, [&] { trainers[0]->await_sums(); }));
    EXPECT_TRUE(throws(Kind::kTimeout, [&] { trainers[0]->await([] { return true; }, "score"); }));
    EXPECT_FALSE(trainers[0]->abort());
    ran = true;
  };
  trainers[1]->abort();
  EXPECT_TRUE(ran);
}

TEST_F(NcclAbort, ASumThatWasSeenToEndBeforeThatStaysWhole) {
  start();
  trainers[0]->await_sums();
  trainers[1]->abort();
  EXPECT_TRUE(trainers[0]->abort());
}

TEST_F(NcclAbort, NoSumIsTakenForWholeOnceTheJobHasBeenStopped) {
  start();
  stopped = true;
  EXPECT_TRUE(throws(Kind::kCancelled, [&] { trainers[0]->await_sums(); }));
  EXPECT_FALSE(trainers[0]->abort());
}

TEST_F(NcclAbort, ASumIsCutShortOnlyOnceOtherHostsHaveHadTheirNotice) {
  start(30ms);
  gpu::stall(gpu::Stream::kReduce, true);
  const auto before = std::chrono::steady_clock::now();
  on_abort = [&] { EXPECT_GE(std::chrono::steady_clock::now() - before, 30ms); };
  EXPECT_FALSE(trainers[1]->abort());
  EXPECT_FALSE(on_abort);
  gpu::stall(gpu::Stream::kReduce, false);
}

}  // namespace
}  // namespace millrace
