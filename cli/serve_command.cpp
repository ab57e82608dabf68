#include <absl/strings/str_split.h>

#include <deque>
#include <thread>

#include "base/version.h"
#include "cli/commands.h"
#include "cli/service_process.h"
#include "services/api/job_state.h"
#include "services/program/service_flags.h"
#include "services/telemetry/logging.h"

namespace millrace {
namespace {

using Words = std::vector<std::string>;

template <class Flags>
std::vector<CLI::Option*> add_flags(Flags& flags, CLI::App& command) {
  const auto others = std::ssize(command.get_options());
  flags.add_to(command);
  const std::vector<CLI::Option*> all = command.get_options();
  return {all.begin() + others, all.end()};
}

/// `words`, and those of the options that were given, for a child that has the same flags.
Words passed_on(Words words, const std::vector<CLI::Option*>& options) {
  for (const CLI::Option* const option : options) {
    if (option->count() == 0 || option->check_lname("listen")) continue;
    words.push_back(option->get_name() + "=" + option->results().back());
  }
  return words;
}

class Service {
 public:
  Service(Words coordinator, Words node, std::string listen)
      : coordinator_words_(std::move(coordinator)),
        node_words_(std::move(node)),
        listen_(std::move(listen)) {
    start_coordinator();
    node_.start(node_arguments(), {{kTokenVariable, local_token_}});
  }

  const std::string& address() const { return listen_; }

  /// Starts again whichever has died. Returns false if one was told to stop.
  bool poll() {
    const std::optional<ExitStatus> coordinator = coordinator_.status();
    const std::optional<ExitStatus> node = node_.status();
    if ((coordinator && coordinator->ok()) || (node && node->ok())) return false;
    if (const std::optional<Error> death = coordinator_.death()) {
      allow_restart(*death);
      try {
        start_coordinator();
      } catch (const Error&) {
        if (!coordinator_.was_killed()) throw;
      }
    }
    if (const std::optional<Error> death = node_.death()) {
      allow_restart(*death);
      node_.launch(node_arguments(), {{kTokenVariable, local_token_}});
    }
    return true;
  }

  /// The coordinator goes first, since it takes the jobs' models before it queues them again.
  void stop(std::chrono::seconds grace) {
    coordinator_.stop(stop_timeout(grace) + std::chrono::seconds(2));
    node_.stop(kGraceAfterFailure + std::chrono::seconds(2));
  }

 private:
  /// A later coordinator takes the ports that the first was given.
  void start_coordinator() {
    Words words = coordinator_words_;
    words.insert(words.end(), {"--listen=" + listen_, "--local-listen=" + local_listen_});
    std::tie(listen_, local_listen_) = std::pair<std::string, std::string>(
        absl::StrSplit(coordinator_.start(words, {{kLocalTokenVariable, local_token_}}), ' '));
  }

  Words node_arguments() const {
    Words words = node_words_;
    words.push_back("--coordinator=" + local_listen_);
    return words;
  }

  void allow_restart(const Error& death) {
    constexpr std::size_t kMostDeathsInAMinute = 10;
    deaths_.push_back(Clock::now());
    while (deaths_.front() < deaths_.back() - std::chrono::minutes(1)) deaths_.pop_front();
    if (deaths_.size() > kMostDeathsInAMinute)
      fail(Kind::kFailed,
           "{} That makes {} deaths in a minute, so the service stops. Its jobs stay queued.",
           death.what(), deaths_.size());
    log_always(fmt::format("{} Starting it again.", death.what()));
  }

  Words coordinator_words_;
  Words node_words_;
  std::string listen_;
  std::string local_listen_ = "127.0.0.1:0";
  std::string local_token_ = random_hex(32);
  ServiceProcess coordinator_{"coordinator"};
  ServiceProcess node_{"node"};
  std::deque<Deadline> deaths_;
};

struct ServeFlags {
  CoordinatorFlags coordinator;
  NodeFlags node;
  std::string metrics_listen;
  std::string node_metrics_listen;
  LogFlags log;
  std::vector<CLI::Option*> coordinator_options;
  std::vector<CLI::Option*> node_options;
};

/// Runs a coordinator and a node agent until `interrupt`, and starts either again if it dies.
int serve(const ServeFlags& flags, const std::stop_token& interrupt) {
  flags.log.start("millrace");
  flags.coordinator.endpoint();  // So that a refusal comes before anything is started.
  const auto [metrics, node_metrics] =
      metrics_addresses(flags.metrics_listen, flags.node_metrics_listen);
  Words coordinator = passed_on(flags.log.words(), flags.coordinator_options);
  coordinator.push_back("--metrics-listen=" + metrics.text());
  Words node = passed_on(flags.log.words(), flags.node_options);
  node.insert(node.end(),
              {"--metrics-listen=" + node_metrics.text(), "--state=" + flags.coordinator.state});
  log_always(fmt::format("millrace {}", full_version()));
  Service service(coordinator, node, flags.coordinator.listen);
  log_always("ready for jobs on " + service.address());
  while (!interrupt.stop_requested() && service.poll())
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  log_always("stopping. Running jobs make a checkpoint, and go back to the queue.");
  service.stop(std::chrono::seconds(flags.coordinator.stop_seconds));
  return 0;
}

}  // namespace

void add_serve_command(CLI::App& app, Commands& commands) {
  CLI::App& command =
      *app.add_subcommand("serve", "Run a coordinator and a node agent, and take jobs over gRPC")
           ->group(kServiceGroup);
  const auto flags = std::make_shared<ServeFlags>();
  flags->coordinator_options = add_flags(flags->coordinator, command);
  command
      .add_option("--metrics-listen", flags->metrics_listen,
                  "The coordinator's /metrics; the others use the same host [127.0.0.1:0]")
      ->type_name("HOST:PORT");
  flags->log.add_to(command);
  flags->node_options = add_flags(flags->node, command);
  command.add_option("--node-metrics-listen", flags->node_metrics_listen, "Its /metrics")
      ->type_name("HOST:PORT")
      ->group("Node");
  commands[&command] = [flags](const std::stop_token& interrupt) {
    return serve(*flags, interrupt);
  };
}

}  // namespace millrace
