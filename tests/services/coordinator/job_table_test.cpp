#include "services/coordinator/job_table.h"

#include <future>

#include "services/api/job_state.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"
#include "tests/support/messages.h"

namespace millrace {
namespace {

class JobTableTest : public testing::Test {
 protected:
  void SetUp() override {
    reopen();
    for (const std::string id : {"a", "b", "c"}) jobs->add(parsed<v1::Job>("id: '" + id + "'"), {});
  }

  void reopen() {
    jobs.reset();
    jobs = std::make_unique<JobTable>(dir / "jobs.db", 3);
  }

  bool record(const std::string& id, const std::string& event) const {
    return jobs->record(id, parsed<v1::JobEvent>(event));
  }

  std::string queue() const {
    std::string ids;
    for (auto next = jobs->next_queued(0); next; next = jobs->next_queued(next->number))
      ids += next->job.id();
    return ids;
  }

  TempDir dir;
  std::unique_ptr<JobTable> jobs;
};

TEST_F(JobTableTest, TheFirstEndingStandsAndARefusedEventIsNotStored) {
  EXPECT_TRUE(jobs->record("a", ending_with({Kind::kFailed, "first"})));
  EXPECT_FALSE(jobs->record("a", ending_with({Kind::kFailed, "second"})));
  reopen();
  EXPECT_EQ(jobs->get("a").failure().message(), "first");
  EXPECT_EQ(jobs->history("a", 0, 10).events_size(), 1);
}

TEST_F(JobTableTest, AnInterruptedJobGetsItsPlaceBackEvenInAFullQueue) {
  record("a", "assigned {}");
  record("b", "assigned {}");
  jobs->add(parsed<v1::Job>("id: 'd'"), {});
  jobs->add(parsed<v1::Job>("id: 'e'"), {});
  record("b", "requeued {}");
  record("a", "requeued {}");
  EXPECT_EQ(queue(), "abcde");
  reopen();
  EXPECT_EQ(queue(), "abcde");
  EXPECT_EQ(jobs->get("c").waiting_for(), "its turn, behind 2 jobs");
}

TEST_F(JobTableTest, AJobThatChangesItsStateMeanwhileIsListedAndCountedOnce) {
  auto moving = std::async(std::launch::async, [&] {
    for (int turn = 0; turn < 100; ++turn)
      record("a", turn % 2 == 0 ? "assigned {}" : "requeued {}");
  });
  while (moving.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    const JobTable::Page page =
        jobs->list({v1::JOB_STATE_QUEUED, v1::JOB_STATE_LOADING}, INT64_MAX, 10);
    ASSERT_EQ(page.total, 3);
    ASSERT_EQ(page.jobs.size(), 3);
  }
}

TEST_F(JobTableTest, NoPredictionIsLeftWithoutItsModel) {
  const auto predict = [&](const std::string& id) {
    jobs->add(parsed<v1::Job>("id: '" + id + "' spec { prediction { job_id: 'a' } }"), {});
  };
  int removals = 0;
  const auto remove_files = [&] {
    ++removals;
    EXPECT_THROW(predict("meanwhile"), Error);
  };
  const auto erase = [&] { jobs->erase("a", remove_files); };
  EXPECT_THROW(erase(), Error);
  jobs->record("a", ending_with({Kind::kCancelled, "stopped"}));
  predict("p");
  EXPECT_THROW(erase(), Error);
  reopen();
  EXPECT_THROW(erase(), Error);
  EXPECT_EQ(removals, 0);
  jobs->record("p", ending_with({Kind::kCancelled, "stopped"}));
  erase();
  EXPECT_EQ(removals, 1);
  EXPECT_THROW(predict("q"), Error);
  EXPECT_EQ(queue(), "bc");
}

TEST_F(JobTableTest, ProgressIsStoredWithEachEventAndDeletingAJobTakesItsEvents) {
  record("c", "assigned {}");
  jobs->set_progress("c", parsed<v1::Progress>("steps: 7"));
  record("c", "ended { state: JOB_STATE_CANCELLED }");
  jobs->set_progress("c", parsed<v1::Progress>("steps: 8"));
  EXPECT_EQ(jobs->get("c").progress().steps(), 7U);
  jobs->erase("c", [] {});
  EXPECT_EQ(jobs->counts()[v1::JOB_STATE_CANCELLED], 0U);
  EXPECT_THAT(JobStore(dir / "jobs.db").events(3, 0, 10), testing::IsEmpty());
}

}  // namespace
}  // namespace millrace
