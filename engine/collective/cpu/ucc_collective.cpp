#include <ucc/api/ucc.h>

#include <exception>
#include <future>

#include "base/error.h"
#include "engine/collective/collective.h"

namespace millrace {
namespace {

class UccCollective final : public Collective {
 public:
  explicit UccCollective(const Group& members) : Collective(members) {
    ucc_lib_config_h library_config = nullptr;
    check(ucc_lib_config_read(nullptr, nullptr, &library_config), "read its settings");
    ucc_lib_params_t library_params{};
    library_params.mask = UCC_LIB_PARAM_FIELD_THREAD_MODE;
    library_params.thread_mode = UCC_THREAD_SINGLE;
    const ucc_status_t started = ucc_init(&library_params, library_config, &library_);
    ucc_lib_config_release(library_config);
    check(started, "start");

    ucc_context_config_h context_config = nullptr;
    check(ucc_context_config_read(library_, nullptr, &context_config), "read its settings");
    ucc_context_params_t context_params{};
    context_params.mask = UCC_CONTEXT_PARAM_FIELD_OOB;
    context_params.oob = out_of_band();
    const ucc_status_t created =
        ucc_context_create(library_, &context_params, context_config, &context_);
    ucc_context_config_release(context_config);
    check(created, "create a context");

    // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): UCC reads only masked fields.
    ucc_team_params_t team_params{};
    team_params.mask =
        UCC_TEAM_PARAM_FIELD_EP | UCC_TEAM_PARAM_FIELD_EP_RANGE | UCC_TEAM_PARAM_FIELD_OOB;
    team_params.ep = group().rank;
    team_params.ep_range = UCC_COLLECTIVE_EP_RANGE_CONTIG;
    team_params.oob = out_of_band();
    check(ucc_team_create_post(&context_, 1, &team_params, &team_), "form a team");
    complete([&] { return ucc_team_create_test(team_); }, "form a team");
  }

  void sum_gradient(std::span<float> values) override {
    reduce(values.data(), values.size(), UCC_DT_FLOAT32);
    call_the_roll();
  }

  void sum(std::span<double> values) override {
    reduce(values.data(), values.size(), UCC_DT_FLOAT64);
    call_the_roll();
  }

  void sum_rows(std::span<float> values) override { sum_gradient(values); }

  void leave() override {
    complete([&] { return ucc_team_destroy(team_); }, "leave its team");
    check(ucc_context_destroy(context_), "close its context");
    check(ucc_finalize(library_), "shut down");
  }

 private:
  /// When a send to a dead peer fails, UCC 1.8 skips the rest of the sum and reports success. So a
  /// sum counts only once every rank has answered after it, with a number that no stale buffer has.
  void call_the_roll() {
    std::uint64_t answers = ++roll_calls_;
    reduce(&answers, 1, UCC_DT_UINT64);
    if (answers != roll_calls_ * group().size)
      fail(Kind::kTimeout, "UCC could not complete an all-reduce: another trainer has gone.");
  }

  void reduce(void* values, std::size_t count, ucc_datatype_t type) {
    // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the type is set below.
    ucc_coll_args_t args{};
    args.mask = UCC_COLL_ARGS_FIELD_FLAGS;
    args.flags = UCC_COLL_ARGS_FLAG_IN_PLACE;
    args.coll_type = UCC_COLL_TYPE_ALLREDUCE;
    args.op = UCC_OP_SUM;
    args.dst.info = {values, count, type, UCC_MEMORY_TYPE_HOST};
    args.src.info = args.dst.info;
    ucc_coll_req_h request = nullptr;
    check(ucc_collective_init(&args, &request, team_), "prepare an all-reduce");
    check(ucc_collective_post(request), "start an all-reduce");
    complete([&] { return ucc_collective_test(request); }, "complete an all-reduce");
    check(ucc_collective_finalize(request), "complete an all-reduce");
  }

  /// Once there is a context, what goes wrong is between the ranks.
  void check(ucc_status_t status, std::string_view action) const {
    if (rendezvous_failure_) std::rethrow_exception(rendezvous_failure_);
    if (status != UCC_OK)
      fail(context_ ? Kind::kTimeout : Kind::kFailed, "UCC could not {}: {}", action,
           ucc_status_string(status));
  }

  void attend(std::string_view action) override {
    for (int i = 0; i < 64; ++i) check(ucc_context_progress(context_), action);
  }

  template <class Test>
  void complete(const Test& test, std::string_view action) {
    ucc_status_t status = UCC_INPROGRESS;
    await([&] { return (status = test()) != UCC_INPROGRESS; }, action);
    check(status, action);
  }

  /// It runs on a thread of its own, so that UCC goes on serving the other ranks meanwhile: over
  /// TCP, one that is closing a connection waits for this one's answer. UCC has one at a time.
  static ucc_status_t start_allgather(void* mine, void* all, std::size_t size, void* self,
                                      void** request) {
    auto& team = *static_cast<UccCollective*>(self);
    *request = self;
    return team.parking_errors([&] {
      team.gathering_ = std::async(
          std::launch::async,
          [&group = team.group(), all, part = std::string(static_cast<char*>(mine), size)] {
            auto* next = static_cast<char*>(all);
            const auto parts = group.allgather(part);
            for (int rank = 0; rank < group.size; ++rank) {
              if (parts.at(rank).size() != part.size())
                fail(Kind::kFailed, "the trainers are out of step");
              next = std::ranges::copy(parts[rank], next).out;
            }
          });
    });
  }

  static ucc_status_t test_allgather(void* self) {
    auto& team = *static_cast<UccCollective*>(self);
    if (team.gathering_.valid() &&
        team.gathering_.wait_for(std::chrono::microseconds(500)) == std::future_status::timeout)
      return UCC_INPROGRESS;
    return team.parking_errors([&] {
      if (team.gathering_.valid()) team.gathering_.get();
    });
  }

  /// UCC's bootstrap calls back through C, so an exception is parked until `check`.
  template <class Step>
  ucc_status_t parking_errors(const Step& step) {
    try {
      step();
    } catch (...) {
      rendezvous_failure_ = std::current_exception();
    }
    return rendezvous_failure_ ? UCC_ERR_NO_MESSAGE : UCC_OK;
  }

  ucc_oob_coll_t out_of_band() {
    return {.allgather = start_allgather,
            .req_test = test_allgather,
            .req_free = [](void* /*request*/) { return UCC_OK; },
            .coll_info = this,
            .n_oob_eps = static_cast<std::uint32_t>(group().size),
            .oob_ep = static_cast<std::uint32_t>(group().rank)};
  }

  std::uint64_t roll_calls_ = 0;
  std::exception_ptr rendezvous_failure_;
  std::future<void> gathering_;
  ucc_lib_h library_ = nullptr;
  ucc_context_h context_ = nullptr;
  ucc_team_h team_ = nullptr;
};

}  // namespace

std::unique_ptr<Collective> make_ucc_collective(const Group& group) {
  if (group.size == 1) return std::make_unique<Collective>(group);  // UCC forms no team of one.
  return std::make_unique<UccCollective>(group);
}

std::string ucc_version() {
  return ucc_get_version_string();
}

}  // namespace millrace
