#include "worker/shared_embeddings.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "job/shapes.h"

namespace millrace {
namespace {

bool are_finite(std::span<const float> values) {
  // A sum is quicker than a search that may end early.
  return std::isfinite(std::reduce(values.begin(), values.end(), 0.0));
}

}  // namespace

SharedEmbeddings::SharedEmbeddings(const JobConfig& config, const SharedJob& job, int rank)
    : config_(&config),
      job_(&job),
      rank_(rank),
      shape_(model_shape(config, job.shape)),
      memory_(job.map(kEmbeddings)),
      ids_(job.map(kNodeIds)),
      table_(Embeddings::in(memory_.as<float>(), shape_.topology)),
      gradient_(shape_.topology,
                most_row_gradients(batch_bounds(config, job.shape), config.batches_per_step)) {
  if (all_trainers(config) > 1)
    sum_.emplace(shape_.topology,
                 most_row_gradients(batch_bounds(config, job.shape), config.batches_per_step));
}

std::vector<EmbeddedTable> SharedEmbeddings::tables_in(std::span<float> values) const {
  std::vector<EmbeddedTable> all;
  for (std::uint32_t place = 0; place < shape_.topology.tables.size(); ++place) {
    const Topology::Table& table = shape_.topology.tables[place];
    if (table.learned == 0) continue;
    const std::uint64_t first = shape_.topology.embeddings_before(place);
    all.push_back({&shape_, config_->seed, place,
                   ids_.as<std::uint64_t>().subspan(first, table.rows),
                   &values[first * table.learned], table.learned});
  }
  return all;
}

void SharedEmbeddings::start(const SafetensorsFile* initial) {
  if (rank_ != 0) return;
  std::ranges::fill(table_.squares, 0.0F);
  for (const EmbeddedTable& table : tables_in(table_.values)) {
    if (initial) {
      load_embeddings(*initial, job_->map_graphs().views, table);
    } else {
      draw_embeddings(table);
    }
  }
}

/// The trainers list their rows to one another, and then sum one matrix of all those rows. Each
/// value of that is summed by one rank, so all get the same bits.
void SharedEmbeddings::sum_gradients(Collective& collective, int rank,
                                     const std::function<void()>& on_last_sum) {
  if (!sum_) return;
  const std::span mine = gradient_.rows();
  std::vector<double> counts(all_trainers(*config_));
  counts[rank] = static_cast<double>(mine.size());
  collective.sum(counts);
  const auto before = [&](std::ptrdiff_t end) {
    return static_cast<std::ptrdiff_t>(std::accumulate(counts.begin(), counts.begin() + end, 0.0));
  };
  std::vector<double> rows(before(std::ssize(counts)));
  if (rows.empty()) return;
  std::ranges::copy(mine, rows.begin() + before(rank));
  collective.sum(rows);
  for (const double row : rows) sum_->include(static_cast<std::uint32_t>(row));
  sum_->add(mine, 0, gradient_.values().data(), table_.width);
  on_last_sum();
  collective.sum_rows(sum_->values());
}

void SharedEmbeddings::update(double rate_share) {
  const double rate = config_->embedding_lr * rate_share;
  if (sum_) {
    table_.update(*sum_, rate, rank_, config_->trainers);
    sum_->clear();
  } else {
    table_.update(gradient_, rate, 0, 1);
  }
  gradient_.clear();
}

bool SharedEmbeddings::keep() {
  if (rank_ != 0) return true;
  if (!are_finite(table_.values)) return false;
  std::ranges::copy(table_.values, table_.best.begin());
  return true;
}

void SharedEmbeddings::restore() {
  if (rank_ == 0) std::ranges::copy(table_.best, table_.values.begin());
}

std::map<std::string, std::span<float>> SharedEmbeddings::arrays() const {
  if (!exist() || rank_ != 0) return {};
  return {{"embeddings", table_.values},
          {"best_embeddings", table_.best},
          {"adagrad_square", table_.squares}};
}

bool SharedEmbeddings::add_arrays(LearnerArrays& arrays) const {
  for (const auto& [name, values] : this->arrays()) arrays[name] = values;
  return are_finite(table_.values) && are_finite(table_.squares);
}

void SharedEmbeddings::load_arrays(const LearnerArrays& arrays) {
  for (const auto& [name, values] : this->arrays()) {
    const auto found = arrays.find(name);
    if (found == arrays.end() || found->second.size() != values.size())
      fail(Kind::kInvalid, "the checkpoint has no {} of this model's size.", name);
    std::ranges::copy(found->second, values.begin());
  }
}

SavedEmbeddings SharedEmbeddings::saved() const {
  SavedEmbeddings saved;
  for (const EmbeddedTable& table : tables_in(table_.best)) saved.add(table);
  return saved;
}

}  // namespace millrace
