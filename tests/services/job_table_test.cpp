#include "services/coordinator/job_table.h"

#include <google/protobuf/text_format.h>

#include "services/common/messages.h"
#include "tests/support/errors.h"

namespace millrace {
namespace {

class JobTableTest : public testing::Test {
 protected:
  void SetUp() override {
    v1::Job job;
    job.set_id("j");
    job.set_state(v1::JOB_STATE_QUEUED);
    jobs.add(job);
  }

  bool record(const std::string& text) {
    v1::JobEvent event;
    EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &event));
    return jobs.record("j", event);
  }

  JobTable jobs;
};

TEST_F(JobTableTest, AJobMovesOnlyForwards) {
  EXPECT_FALSE(record("loaded {}"));
  EXPECT_FALSE(record("ended { state: JOB_STATE_SUCCEEDED }"));
  EXPECT_TRUE(record("planned {}"));
  EXPECT_FALSE(record("planned {}"));
  EXPECT_FALSE(record("epoch {}"));
  EXPECT_TRUE(record("loaded {}"));
  EXPECT_FALSE(record("ended { state: JOB_STATE_QUEUED }"));
  EXPECT_EQ(jobs.get("j").state(), v1::JOB_STATE_RUNNING);
}

TEST_F(JobTableTest, TheFirstEndingStands) {
  EXPECT_TRUE(jobs.record("j", ending_with({Kind::kFailed, "first"})));
  EXPECT_FALSE(jobs.record("j", ending_with({Kind::kFailed, "second"})));
  EXPECT_FALSE(jobs.record("j", ending_with({Kind::kCancelled, ""})));
  EXPECT_EQ(jobs.get("j").failure().message(), "first");
}

TEST_F(JobTableTest, AWatcherThatIsFarBehindGetsEveryEventBeforeTheFinalState) {
  for (int i = 0; i < 2500; ++i) record("warning: 'w'");
  record("ended { state: JOB_STATE_CANCELLED }");
  JobTable::Cursor cursor;
  std::uint64_t seen = 0;
  for (bool ended = false; !ended;) {
    const v1::WatchJobResponse news = jobs.next("j", cursor, {}).value();
    for (const v1::JobEvent& event : news.events()) ASSERT_EQ(event.sequence(), ++seen);
    ended = is_final(news.job().state());
  }
  EXPECT_EQ(seen, 2501U);
  EXPECT_FALSE(jobs.next("j", cursor, {}));
}

}  // namespace
}  // namespace millrace
