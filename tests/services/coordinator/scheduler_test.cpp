#include "services/coordinator/scheduler.h"

#include <list>

#include "base/version.h"
#include "tests/support/coordinator.h"
#include "tests/support/files.h"

namespace millrace {
namespace {

/// A node agent that gives the same answer to every survey, and runs nothing.
class ScriptedAgent {
 public:
  ScriptedAgent(Cluster& cluster, const std::string& name, v1::JoinRequest::Answer answer)
      : answer_(std::move(answer)),
        link_(cluster.join(
            parsed<v1::JoinRequest::Hello>(fmt::format(
                "version: '{}' name: '{}' cores: 4 spans_hosts: true", version(), name)),
            "ipv4:127.0.0.1:1", [] {})),
        pump_([this] { link_->outbox().pump(*this); }) {}
  ~ScriptedAgent() { link_->close(); }

  NodeLink& link() const { return *link_; }

  void Write(const v1::JoinResponse& message) {  // NOLINT(readability-identifier-naming)
    answer_.set_question(message.question());
    if (message.has_survey()) link_->on_answer(answer_);
  }

 private:
  v1::JoinRequest::Answer answer_;
  std::shared_ptr<NodeLink> link_;
  std::jthread pump_;
};

class SchedulerTest : public testing::Test {
 protected:
  void join(const std::string& name, const std::string& survey = "") {
    v1::JoinRequest::Answer answer;
    *answer.mutable_survey() = small_survey(survey);
    agents.emplace_back(cluster, name, answer);
  }

  void submit(const std::string& id, const std::string& spec) {
    queue_job(jobs, id, small_spec(spec));
    cluster.notify();
  }

  /// Has a job on the first agent end.
  void stop(const std::string& id) {
    cluster.cancel(id);
    cluster.receive(agents.front().link(),
                    parsed<v1::JoinRequest>("report { job_id: '" + id +
                                            "' event { ended { state: JOB_STATE_CANCELLED } } }"));
  }

  /// The test's own timeout ends this wait if the scheduler never gets there.
  v1::Job await(const std::string& id, const std::function<bool(const v1::Job&)>& done) const {
    while (!done(jobs.get(id))) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return jobs.get(id);
  }

  v1::Job await_start(const std::string& id) const {
    return await(id, [](const v1::Job& job) { return job.state() != v1::JOB_STATE_QUEUED; });
  }

  void await_reason(const std::string& id, const std::string& words) const {
    const v1::Job found = await(id, [&](const v1::Job& job) {
      return job.state() != v1::JOB_STATE_QUEUED ||
             job.waiting_for().find(words) != std::string::npos;
    });
    EXPECT_EQ(found.state(), v1::JOB_STATE_QUEUED) << id;
  }

  TempDir dir;
  JobTable jobs{{}, 10};
  Artifacts artifacts{dir / "jobs"};
  NodeRegistry registry;
  Cluster cluster{{.data_root = {}, .most_queued = 10, .node_timeout = std::chrono::hours(1)},
                  jobs,
                  artifacts,
                  registry,
                  {}};
  std::list<ScriptedAgent> agents;
  Scheduler scheduler{cluster, jobs};
};

TEST_F(SchedulerTest, ASmallJobThatWouldFitDoesNotOvertakeALargeOneThatWaits) {
  submit("first", "threads: 2");
  submit("large", "threads: 4");
  submit("small", "threads: 2");
  await_reason("first", "a node: none is ready");
  join("only");
  await_reason("large", "core");
  EXPECT_EQ(jobs.get("first").node(), "only");
  EXPECT_EQ(jobs.get("small").state(), v1::JOB_STATE_QUEUED);
  stop("first");
  await_reason("small", "core");
  EXPECT_EQ(jobs.get("large").node(), "only");
  stop("large");
  EXPECT_EQ(await_start("small").node(), "only");
}

TEST_F(SchedulerTest, AJobThatWaitsForMoreHostsHoldsNobodyUp) {
  join("a");
  submit("wide", "hosts: 2 threads: 2");
  submit("later", "threads: 2");
  EXPECT_EQ(await_start("later").node(), "a");
  await_reason("wide", "2 nodes that can run it, and has 1");
  join("b");
  EXPECT_THAT(await_start("wide").nodes(), testing::UnorderedElementsAre("a", "b"));
}

TEST_F(SchedulerTest, AnAgentThatHasTheDatasetLoadedComesFirstAndThenAnIdleOne) {
  join("a");
  join("b");
  join("loaded", "loaded { dataset: 'graph' }");
  for (const auto& [id, agent] :
       {std::pair("first", "loaded"), {"second", "loaded"}, {"third", "a"}, {"fourth", "b"}}) {
    submit(id, "threads: 2");
    EXPECT_EQ(await_start(id).node(), agent);
  }
}

TEST_F(SchedulerTest, AJobThatItsAgentRefusesFailsWithTheAgentsReason) {
  agents.emplace_back(
      cluster, "only",
      parsed<v1::JoinRequest::Answer>("failure { kind: KIND_INVALID message: 'no such graph' }"));
  submit("job", "");
  EXPECT_EQ(await_start("job").failure().message(), "no such graph");
}

}  // namespace
}  // namespace millrace
