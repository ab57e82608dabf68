#pragma once

#include <functional>

#include "millrace/v1/node_service.pb.h"
#include "services/node/file_store.h"
#include "services/node/node_settings.h"

namespace millrace {

/// What an answer needs of its node agent.
struct SurveyContext {
  NodeSettings settings;
  const FileStore* files = nullptr;
  int cores = 1;
  std::function<void()> on_gpus;  ///< Called before the GPUs' driver is used.
};

/// Answers a survey or a request for a plan, with a refusal if need be. `memory` is that part of a
/// survey. It opens the job's dataset, which may take any time.
v1::JoinRequest::Answer answer(const v1::JoinResponse& question, const v1::Survey& memory,
                               const SurveyContext& node);

}  // namespace millrace
