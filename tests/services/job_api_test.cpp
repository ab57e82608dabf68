#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/child_process.h"
#include "engine/dataset/generate.h"
#include "millrace/v1/job_service.grpc.pb.h"
#include "services/common/rpc.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace millrace {
namespace {

/// A real coordinator and node, and a client that has only the generated stub.
class JobApi : public testing::Test {
 protected:
  void SetUp() override {
    generate_dataset({.nodes = 500}, dir / "graph", {});
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
    const UniqueFd ready(ends[0]);
    const Environment secret{{kTokenVariable, token}};
    coordinator.emplace(Command{MILLRACE_BIN "/millrace-coordinator",
                                {"--ready-fd", std::to_string(ends[1])},
                                secret,
                                {ends[1]}});
    close(ends[1]);
    std::array<char, 100> address{};
    ASSERT_GT(read(ready.get(), address.data(), address.size() - 1), 0);
    node.emplace(
        Command{MILLRACE_BIN "/millrace-node", {"--coordinator", address.data()}, secret, {}});
    stub = v1::JobService::NewStub(open_channel(parse_address(address.data(), "")));
  }

  std::unique_ptr<grpc::ClientContext> call() const {
    auto context = std::make_unique<grpc::ClientContext>();
    add_token(*context, token);
    context->set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(60));
    return context;
  }

  v1::SubmitJobRequest request(const std::string& out, std::int64_t epochs) const {
    v1::SubmitJobRequest submission;
    submission.mutable_spec()->set_dataset((dir / "graph").native());
    submission.mutable_spec()->set_out_dir((dir / out).native());
    submission.mutable_spec()->set_epochs(epochs);
    return submission;
  }

  grpc::StatusCode code_of(const v1::SubmitJobRequest& submission) const {
    v1::SubmitJobResponse response;
    return stub->SubmitJob(call().get(), submission, &response).error_code();
  }

  std::string submit(const std::string& out, std::int64_t epochs) const {
    v1::SubmitJobResponse response;
    check_status(stub->SubmitJob(call().get(), request(out, epochs), &response));
    return response.job().id();
  }

  grpc::StatusCode cancel(const std::string& id) const {
    v1::CancelJobRequest cancellation;
    cancellation.set_job_id(id);
    v1::CancelJobResponse response;
    return stub->CancelJob(call().get(), cancellation, &response).error_code();
  }

  /// The whole stream, as one message.
  v1::WatchJobResponse watch(const std::string& id, std::uint64_t after = 0) const {
    v1::WatchJobRequest watching;
    watching.set_job_id(id);
    watching.set_after_sequence(after);
    const auto context = call();
    const auto stream = stub->WatchJob(context.get(), watching);
    v1::WatchJobResponse all;
    for (v1::WatchJobResponse news; stream->Read(&news);) all.MergeFrom(news);
    check_status(stream->Finish());
    return all;
  }

  TempDir dir;
  std::string token = "secret";
  std::optional<ChildProcess> coordinator;
  std::optional<ChildProcess> node;
  std::unique_ptr<v1::JobService::Stub> stub;
};

TEST_F(JobApi, JobsRunInTurnAndCancellingSomeDisturbsNoOther) {
  const std::string running = submit("a", 1'000'000);
  const std::string queued = submit("b", 1);
  const std::string last = submit("c", 3);
  EXPECT_EQ(cancel(queued), grpc::OK);
  EXPECT_EQ(watch(queued).job().state(), v1::JOB_STATE_CANCELLED);
  EXPECT_EQ(cancel(running), grpc::OK);
  EXPECT_EQ(watch(running).job().state(), v1::JOB_STATE_CANCELLED);

  const v1::WatchJobResponse whole = watch(last);
  EXPECT_EQ(whole.job().state(), v1::JOB_STATE_SUCCEEDED);
  EXPECT_EQ(std::ranges::count_if(whole.events(), &v1::JobEvent::has_epoch), 3);
  EXPECT_TRUE(entry_exists(dir / "c/model.safetensors"));
  EXPECT_FALSE(entry_exists(dir / "b"));

  EXPECT_EQ(cancel(last), grpc::OK);
  const v1::WatchJobResponse resumed = watch(last, 4);
  EXPECT_EQ(resumed.job().state(), v1::JOB_STATE_SUCCEEDED);
  EXPECT_EQ(resumed.events_size(), whole.events_size() - 4);
}

TEST_F(JobApi, StatusCodesSayWhyACallWasRefused) {
  EXPECT_EQ(code_of(request("a", 0)), grpc::INVALID_ARGUMENT);
  v1::SubmitJobRequest large = request("a", 1);
  large.mutable_spec()->set_memory_limit_bytes(1000);
  EXPECT_EQ(code_of(large), grpc::RESOURCE_EXHAUSTED);
  EXPECT_EQ(cancel("nothing"), grpc::NOT_FOUND);
  for (const char* const wrong : {"", "secreT"}) {
    token = wrong;
    EXPECT_EQ(code_of(request("a", 1)), grpc::UNAUTHENTICATED);
  }
}

TEST_F(JobApi, BothServicesStopCleanlyOnSigterm) {
  const std::string id = submit("a", 1'000'000);
  const Deadline deadline = Clock::now() + std::chrono::seconds(30);
  node.value().signal(SIGTERM);
  // It fails if the signal overtakes it on its way to the node.
  EXPECT_THAT(watch(id).job().state(),
              testing::AnyOf(v1::JOB_STATE_CANCELLED, v1::JOB_STATE_FAILED));
  EXPECT_TRUE(node.value().wait(deadline).value().ok());
  coordinator.value().signal(SIGTERM);
  EXPECT_TRUE(coordinator.value().wait(deadline).value().ok());
}

}  // namespace
}  // namespace millrace
