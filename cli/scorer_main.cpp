// millrace-scorer, which `millrace serve-model` hands over to.

#include <malloc.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include "base/host.h"
#include "base/signals.h"
#include "cli/commands.h"
#include "cli/program.h"
#include "millrace/v1/score_service.grpc.pb.h"
#include "services/program/flags.h"
#include "services/program/service_flags.h"
#include "services/rpc/generated_token.h"
#include "services/scorer/score_server.h"
#include "services/telemetry/logging.h"

namespace millrace {
namespace {

constexpr std::string_view kAnybody = "read the model's scores, and load another";

struct ScorerFlags {
  std::string run;
  std::string dataset;
  std::string listen = "127.0.0.1:7480";
  std::string http;
  std::string metrics_listen = "127.0.0.1:0";
  ModelKeeper::Settings keeper{{}, {}, available_cores()};
  std::size_t most_waiting = 128;
  SecurityFlags security;
  LogFlags log;

  void add_to(CLI::App& command) {
    const auto text = [&](const char* name, std::string& to, const char* type, const char* help) {
      return command.add_option(name, to, help)->type_name(type)->capture_default_str();
    };
    text("RUN", run, "", "A run's folder, or its model.safetensors")->required();
    text("--dataset", dataset, "DIR", "Another graph, with the same columns [the run's]");
    text("--listen", listen, "HOST:PORT", "Where to serve gRPC");
    text("--http", http, "HOST:PORT", "Where to serve JSON over HTTP too");
    text("--metrics-listen", metrics_listen, "HOST:PORT", "Where to serve /metrics");
    text("--data-root", keeper.data_root, "DIR",
         "A call may load runs and datasets only from below this folder [the current one]");
    decimal(
        command.add_option("--workers", keeper.workers, "Requests to score at once [the cores]"))
        ->check(CLI::Range(1, 256).description(""))
        ->type_name("N");
    decimal(
        command.add_option("--max-waiting", most_waiting, "Requests that may wait for a worker"))
        ->check(CLI::Range(0, 512).description(""))
        ->type_name("N")
        ->capture_default_str();
    sized(command.add_option("--memory-limit", keeper.memory_limit,
                             "The memory for the model, and for the next while it loads"));
    security.add_for_server(command);
    log.add_to(command);
  }
};

void serve(ScorerFlags flags) {
  Endpoint listen = flags.security.server_endpoint(flags.listen, "--listen", kAnybody);
  std::optional<Endpoint> http;
  if (!flags.http.empty()) http = flags.security.server_endpoint(flags.http, "--http", kAnybody);
  const bool makes_token = listen.token.empty() && !flags.security.insecure;
  if (makes_token) listen.token = random_hex(64);
  warn_of_weak_security(listen, kAnybody);
  flags.keeper.source = {flags.run, flags.dataset};
  if (!flags.keeper.data_root.empty()) data_root_from(flags.keeper.data_root);

  ModelKeeper models(flags.keeper);
  ScoreServer server(models, flags.keeper.workers, flags.most_waiting);
  std::stop_source stop;  // NOLINT(misc-const-correctness): request_stop is not const everywhere.
  const SignalWatcher signals({SIGINT, SIGTERM, SIGHUP}, [&](int signal) {
    signal == SIGHUP ? models.request_reload() : static_cast<void>(stop.request_stop());
  });
  const auto ready = [&](const std::string& /*host*/) {
    return readiness(models.is_ready(), "the model is loading, or the server is stopping");
  };
  const MetricsServer metrics("scorer", parse_address(flags.metrics_listen, "--metrics-listen"), {},
                              std::bind_front(&ScoreServer::collect, &server),
                              {{"/readyz", ready}});
  // They listen first, so that a port that is taken shows at once. Early requests wait.
  std::optional<HttpServer> json;
  if (http) {
    within([&] { return "cannot listen on --http " + flags.http; },
           [&] { json.emplace(*http, make_http_api(server, listen.token)); });
  }
  enable_health_and_reflection();
  const auto service = make_score_service(server, listen.token);
  const RpcServer rpc(listen, {service.get()});
  rpc.set_serving(v1::ScoreService::service_full_name(), false);
  std::optional<GeneratedToken> made;
  if (makes_token) {
    umask(S_IRWXG | S_IRWXO);
    spdlog::info("the token is in {}", made.emplace(rpc.address(), listen.token).file().native());
  }
  // On a thread of its own, since that lowers its priority.
  std::async(std::launch::async, [&] {
    models.run(stop.get_token(), [&] {
      rpc.set_serving(v1::ScoreService::service_full_name(), true);
      spdlog::info("ready to score on {}{}, with metrics on {}", rpc.address().text(),
                   json ? " and over HTTP on " + json->address().text() : "",
                   metrics.process().metrics_address());
    });
  }).get();
  rpc.set_serving(v1::ScoreService::service_full_name(), false);
}

int run(int argc, char** argv) {
  block_signals({SIGINT, SIGTERM, SIGHUP});
  std::signal(SIGPIPE, SIG_IGN);
  CLI::App app("", "millrace");
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  ScorerFlags flags;
  flags.add_to(kServeModelCommand.add_to(*app.require_subcommand(1)));
  if (!parse(app, argc, argv)) return 0;
  raise_file_limit();
  // Each connection has a thread, and each arena keeps as much as its largest answer took.
  mallopt(M_ARENA_MAX, flags.keeper.workers + 1);  // NOLINT(concurrency-mt-unsafe)
  flags.log.start("millrace-scorer");
  try {
    serve(std::move(flags));
  } catch (const Error& error) {
    if (error.kind() != Kind::kCancelled) throw;
  }
  return 0;
}

}  // namespace
}  // namespace millrace

int main(int argc, char** argv) {
  try {
    return millrace::run(argc, argv);
  } catch (...) {
    return millrace::log_current_error();
  }
}
