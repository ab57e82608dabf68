#pragma once

#include <condition_variable>
#include <future>
#include <mutex>

#include "scoring/served_model.h"
#include "services/telemetry/metrics.h"

namespace millrace {

/// Holds the model that serves, and replaces it only with one that has loaded. Any thread may call.
class ModelKeeper {
 public:
  struct Settings {
    ModelSource source;
    std::string data_root;  ///< As the flag has it.
    int workers = 1;
    std::optional<std::uint64_t> memory_limit = {};
  };

  explicit ModelKeeper(Settings settings) : settings_(std::move(settings)) {}

  /// Loads the first model, calls `on_ready`, and then loads each that is asked for, until `stop`.
  /// Throws what the first load does.
  void run(const std::stop_token& stop, const std::function<void()>& on_ready);

  /// Waits for the first model. A request that holds one keeps it alive.
  std::shared_ptr<ServedModel> current();
  bool is_ready() const;

  /// Asks for the same paths to be read again, after any load that is under way.
  void request_reload();
  /// Returns once the new model serves, or throws why it does not. An empty path stays as it is.
  void reload(const std::string& run, const std::string& dataset);

  void collect(Scrape& scrape) const;

 private:
  struct Order {
    ModelSource source;
    std::promise<void> done = {};
  };

  void load(const ModelSource& source, const std::stop_token& stop);
  void carry_out(Order& order, const std::stop_token& stop);
  void drop_old();

  Settings settings_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::shared_ptr<ServedModel> model_;
  std::shared_ptr<ServedModel> old_;  ///< Only the loading thread uses it.
  std::optional<Order> order_;
  bool signalled_ = false;
  bool loading_ = true;
  bool ended_ = false;
  std::uint64_t reloads_ = 0;
  std::uint64_t failed_reloads_ = 0;
  bool last_failed_ = false;
  std::time_t loaded_at_ = 0;
};

}  // namespace millrace
