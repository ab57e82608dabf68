#include "services/coordinator/services.h"

#include <absl/cleanup/cleanup.h>
#include <spdlog/spdlog.h>

#include <string>
#include <thread>

#include "artifacts/checkpoint_folder.h"
#include "artifacts/model_card.h"
#include "engine/nn/safetensors.h"
#include "millrace/v1/node_service.grpc.pb.h"
#include "services/api/job_state.h"
#include "services/coordinator/cluster.h"
#include "services/rpc/file_chunks.h"
#include "services/rpc/rpc.h"

namespace millrace {
namespace {

/// Serves the node agents' streams, takes their jobs' files, and gives them back.
class NodeService final : public v1::NodeService::Service {
 public:
  NodeService(Cluster& cluster, const JobTable& jobs, const Artifacts& artifacts, std::string token)
      : cluster_(&cluster), jobs_(&jobs), artifacts_(&artifacts), token_(std::move(token)) {}

  grpc::Status Join(grpc::ServerContext* context,
                    grpc::ServerReaderWriter<v1::JoinResponse, v1::JoinRequest>* stream) override {
    return serve_call(*context, token_, [&] {
      v1::JoinRequest message;
      if (!stream->Read(&message)) return;
      const std::shared_ptr<NodeLink> node =
          cluster_->join(message.hello(), context->peer(), [context] { context->TryCancel(); });
      std::jthread writer;
      bool dropped = false;
      const absl::Cleanup leave = [&] { cluster_->leave(*node, dropped); };
      writer = std::jthread([&] { node->outbox().pump(*stream); });
      try {
        while (stream->Read(&message)) cluster_->receive(*node, message);
      } catch (...) {
        // What cannot be stored must not go on: the node agent stops its jobs, and joins again.
        spdlog::error("dropping node {}: {}", node->name(), current_error().what());
        dropped = true;
        context->TryCancel();
      }
    });
  }

  grpc::Status Upload(grpc::ServerContext* context, grpc::ServerReader<v1::UploadRequest>* stream,
                      v1::UploadResponse* /*response*/) override {
    return serve_call(*context, token_, [&] {
      v1::UploadRequest head;
      if (!stream->Read(&head)) fail(Kind::kInvalid, "the upload is empty.");
      const v1::Job job = job_of(head);
      const std::string& name = head.artifact().name();
      artifacts_->store(job.id(), name, [&](const OutputFile& file) {
        if (std::cmp_not_equal(receive_chunks<v1::UploadRequest>(*stream, file),
                               head.artifact().size_bytes()))
          fail(Kind::kTimeout, "{} was cut short on its way.", name);
        file.sync();
        job_of(head);
      });
      if (const std::optional<std::uint64_t> steps = checkpoint_steps(name)) {
        prune_checkpoints(artifacts_->folder_of(job.id()), *steps,
                          std::max<std::int64_t>(1, job.spec().keep_checkpoints()));
      }
    });
  }

  grpc::Status Fetch(grpc::ServerContext* context, const v1::FetchRequest* request,
                     grpc::ServerWriter<v1::FetchResponse>* stream) override {
    return serve_call(*context, token_, [&] {
      const InputFile file = artifacts_->open(jobs_->get(request->job_id()).id(), request->name());
      if (!send_chunks<v1::FetchResponse>(file, *stream))
        fail(Kind::kTimeout, "the stream was closed before the file's end.");
    });
  }

  grpc::Status GetModelCard(grpc::ServerContext* context, const v1::GetModelCardRequest* request,
                            v1::GetModelCardResponse* response) override {
    return serve_call(*context, token_, [&] {
      const SafetensorsFile model(artifacts_->open(jobs_->get(request->job_id()).id(), kModelFile));
      const Metadata card = card_of(model).metadata;
      response->mutable_metadata()->insert(card.begin(), card.end());
    });
  }

 private:
  /// Refuses the file unless it is of the job's latest attempt.
  v1::Job job_of(const v1::UploadRequest& head) const {
    v1::Job job = jobs_->get(head.job_id());
    // A job that is queued again can still use the work of the attempt that was cut short.
    const bool wanted =
        checkpoint_steps(head.artifact().name()) ? !is_final(job.state()) : is_active(job.state());
    if (!wanted || job.attempt() != head.attempt())
      fail(Kind::kNotNow, "job {} is no longer this node's.", job.id());
    return job;
  }

  Cluster* cluster_;
  const JobTable* jobs_;
  const Artifacts* artifacts_;
  std::string token_;
};

}  // namespace

std::unique_ptr<grpc::Service> make_node_service(Cluster& cluster, const JobTable& jobs,
                                                 const Artifacts& artifacts, std::string token) {
  return std::make_unique<NodeService>(cluster, jobs, artifacts, std::move(token));
}

}  // namespace millrace
