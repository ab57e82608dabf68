#include "services/coordinator/attempt.h"

#include "tests/support/coordinator.h"

namespace millrace {
namespace {

/// A job that has loaded its data on the hosts "h0" and "h1".
class AttemptTest : public testing::Test {
 protected:
  static constexpr const char* kOwnFault =
      "fault { reason: 'it crashed' cause: CAUSE_OWN rollback: true }";

  void start(const std::string& more = "") {
    const v1::JobSpec spec = small_spec("hosts: 2 samplers: 1 " + more);
    queue_job(jobs, "job", spec);
    std::vector<Attempt::Part> parts;
    for (Member& host : hosts) {
      host.link = std::make_shared<NodeLink>(fmt::format("h{}", parts.size()),
                                             v1::JoinRequest::Hello(), Clock::duration(), [] {});
      parts.push_back({&host, JobPlacer("job", spec, 2, small_survey())});
      host.ledger.set("job", parts.back().placer.claim());
    }
    v1::JobEvent assigned;
    *assigned.mutable_assigned()->mutable_spec() = parts[0].placer.order().spec();
    jobs.record("job", assigned);
    attempt.emplace(jobs.get("job"), std::move(parts), jobs, v1::Process(), /*may_requeue=*/true);
    report(0, "event { loaded {} }");
  }

  void report(int host, const std::string& text) {
    attempt->on_report(*hosts.at(host).link, parsed<v1::JoinRequest::Report>(text));
  }

  void get_ready() {
    for (const int host : {0, 1}) report(host, "ready {}");
  }

  void end(int host, const std::string& state) {
    report(host, "event { ended { state: JOB_STATE_" + state + " } }");
  }

  /// All that a host has been sent. Nothing more reaches it.
  std::vector<v1::JoinResponse> messages_to(int host) {
    struct Stream {
      std::vector<v1::JoinResponse> messages;
      // NOLINTNEXTLINE(readability-identifier-naming): it is gRPC's name.
      void Write(const v1::JoinResponse& message) { messages.push_back(message); }
    } stream;
    hosts.at(host).link->outbox().close();
    hosts.at(host).link->outbox().pump(stream);
    return stream.messages;
  }

  /// Their kinds, as in "begin stop ".
  std::string orders_to(int host) {
    std::string kinds;
    for (const v1::JoinResponse& message : messages_to(host)) {
      kinds += v1::JoinResponse::descriptor()->FindFieldByNumber(message.message_case())->name();
      kinds += ' ';
    }
    return kinds;
  }

  JobTable jobs{{}, 1};
  std::array<Member, 2> hosts;
  std::optional<Attempt> attempt;
};

TEST_F(AttemptTest, BeginsOnceAllAreReadyAtTheFirstHostsCheckpoint) {
  start();
  report(1, "ready { steps: 3 }");
  EXPECT_EQ(orders_to(0), "");
  report(0, "ready { steps: 40 }");
  const std::vector<v1::JoinResponse> sent = messages_to(1);
  ASSERT_EQ(sent.size(), 1U);
  EXPECT_EQ(sent[0].begin().steps(), 40U);
}

TEST_F(AttemptTest, CopiesOfTheDatasetThatDifferFailTheJobBeforeItBegins) {
  start();
  report(0, "ready { fingerprint { key: 'labels' value: 'a' } }");
  report(1, "ready { fingerprint { key: 'labels' value: 'b' } }");
  end(0, "CANCELLED");
  EXPECT_FALSE(attempt->outcome());
  end(1, "CANCELLED");
  EXPECT_EQ(orders_to(1), "stop ");
  EXPECT_THAT(attempt->outcome().value().ended().failure().message(),
              testing::HasSubstr("on h0 and on h1 differ in their labels"));
}

TEST_F(AttemptTest, AFaultRollsAllBackAndThoseThatFollowFromItAreNotCounted) {
  start();
  get_ready();
  report(1, kOwnFault);
  report(0, "fault { reason: 'its peer has gone' cause: CAUSE_NETWORK rollback: true }");
  get_ready();
  EXPECT_EQ(jobs.get("job").restarts(), 1U);
  EXPECT_EQ(orders_to(0), "begin restart begin ");
}

TEST_F(AttemptTest, TheThirdCrashSinceTheLastCheckpointFailsTheJob) {
  start();
  for (int crash = 1; crash <= 5; ++crash) {
    get_ready();
    if (crash == 3) report(0, "event { checkpointed { steps: 10 } }");
    report(1, kOwnFault);
  }
  for (const int host : {0, 1}) end(host, "CANCELLED");
  EXPECT_EQ(jobs.get("job").restarts(), 4U);
  EXPECT_THAT(attempt->outcome().value().ended().failure().message(),
              testing::StartsWith("on h1, it crashed\nThat makes 3 such faults"));
}

TEST_F(AttemptTest, AFaultPastMaxRestartsFailsTheJob) {
  start("max_restarts: 1");
  get_ready();
  for (int fault = 0; fault < 2; ++fault) report(0, "fault { reason: 'a sampler died' }");
  EXPECT_EQ(orders_to(0), "begin restart stop ");
}

TEST_F(AttemptTest, ALostHostStopsTheOthersAndQueuesTheJobAgain) {
  start();
  get_ready();
  attempt->on_node_gone(*hosts[1].link, parsed<v1::JobEvent::Requeued>("node_lost: true"));
  EXPECT_FALSE(attempt->outcome());
  end(0, "CANCELLED");
  EXPECT_EQ(orders_to(0), "begin stop ");
  EXPECT_TRUE(attempt->outcome().value().requeued().node_lost());
}

TEST_F(AttemptTest, TheFirstHostsSuccessOutranksAnothersFailure) {
  start();
  get_ready();
  end(1, "FAILED");
  end(0, "SUCCEEDED");
  EXPECT_EQ(attempt->outcome().value().ended().state(), v1::JOB_STATE_SUCCEEDED);
}

TEST_F(AttemptTest, ARendezvousReachesAllOnceEveryRankHasSentItsPartInRankOrder) {
  start("trainers: 2");
  get_ready();
  for (const auto& [host, rank] : {std::pair(1, 1), {0, 1}, {1, 0}, {0, 0}}) {
    attempt->on_rendezvous(*hosts.at(host).link, parsed<v1::Rendezvous>(fmt::format(
                                                     "rank: {1} parts: 'h{0}r{1}'", host, rank)));
  }
  EXPECT_EQ(orders_to(0), "begin rendezvous ");
  EXPECT_THAT(messages_to(1).at(1).rendezvous().parts(),
              testing::ElementsAre("h0r0", "h0r1", "h1r0", "h1r1"));
}

TEST_F(AttemptTest, WorkIsSummedOverTheHostsAndOnlyTheFirstsEpochsAreTheJobs) {
  start();
  const std::uint64_t events = jobs.get("job").last_sequence();
  report(0, "progress { trainers { batches: 5 } } event { epoch { epoch: 1 } }");
  report(1, "progress { trainers { batches: 4 } } event { epoch { epoch: 1 } }");
  EXPECT_EQ(jobs.get("job").progress().trainers().batches(), 9U);
  EXPECT_EQ(jobs.get("job").last_sequence(), events + 1);
}

}  // namespace
}  // namespace millrace
