#include "services/api/job_state.h"

#include <map>

#include "tests/support/errors.h"
#include "tests/support/messages.h"

namespace millrace {
namespace {

TEST(JobState, EveryEventInEveryStateLeadsWhereTheDiagramSaysOrChangesNothing) {
  // By their first letters, from queued, loading and running. "-" is an illegal move.
  const std::map<std::string, std::string> moves{{"assigned {}", "l--"},
                                                 {"planned {}", "-l-"},
                                                 {"placed {}", "-l-"},
                                                 {"loaded {}", "-r-"},
                                                 {"epoch {}", "--r"},
                                                 {"saved {}", "--r"},
                                                 {"predicted {}", "--r"},
                                                 {"rebalanced {}", "--r"},
                                                 {"checkpointed {}", "--r"},
                                                 {"resumed: 1", "--r"},
                                                 {"restarted {}", "-lr"},
                                                 {"process {}", "-lr"},
                                                 {"warning: 'w'", "-lr"},
                                                 {"output: 'o'", "-lr"},
                                                 {"cancelling {}", "-lr"},
                                                 {"requeued {}", "-qq"},
                                                 {"ended { state: JOB_STATE_SUCCEEDED }", "--s"},
                                                 {"ended { state: JOB_STATE_FAILED }", "fff"},
                                                 {"ended { state: JOB_STATE_CANCELLED }", "ccc"},
                                                 {"ended { state: JOB_STATE_QUEUED }", "---"},
                                                 {"", "---"}};
  for (const auto& [text, expected] : moves) {
    std::string reached;
    for (int state = v1::JOB_STATE_QUEUED; state <= v1::JobState_MAX; ++state) {
      v1::Job job;
      job.set_state(static_cast<v1::JobState>(state));
      const std::string before = job.SerializeAsString();
      const bool moved = apply_event(parsed<v1::JobEvent>(text), job);
      reached += moved ? name_of(job.state())[0] : '-';
      EXPECT_TRUE(moved || job.SerializeAsString() == before) << text;
    }
    EXPECT_EQ(reached, expected + "---") << text;
  }
}

}  // namespace
}  // namespace millrace
