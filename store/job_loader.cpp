#include "store/job_loader.h"

#include <fcntl.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "job/subject.h"

namespace millrace {
namespace {

void adopt_into(LoadedJob& job, std::string_view name, UniqueFd fd) {
  job.shared.descriptors[std::string(name)] = fd.get();
  job.owned[std::string(name)] = std::move(fd);
}

}  // namespace

Mapping create_own(LoadedJob& job, std::string_view name, std::uint64_t bytes,
                   const std::stop_token& stop) {
  adopt_into(job, name, {});  // An earlier one's memory goes first.
  adopt_into(job, name, create_segment(std::string(Topology::kind_of(name)), bytes, stop));
  job.segment_bytes[std::string(name)] = bytes;
  return {job.shared.descriptor(name), Access::kWrite};
}

JobLoader::JobLoader(const JobConfig& config, const Dataset& dataset, const JobInputs& inputs,
                     const MemoryPlan& plan, LoadedJob& job, std::stop_token stop)
    : config_(&config),
      dataset_(&dataset),
      subject_(&subject_of(config, dataset)),
      inputs_(&inputs),
      plan_(&plan),
      job_(&job),
      stop_(std::move(stop)),
      topology_(job.shared.shape.topology()),
      parts_(parts_of(topology_, dataset)),
      facts_(facts_of(config, *subject_, inputs)) {}

void JobLoader::initial_model(InputFile file) {
  adopt(std::string(kInitialModel), share_file(file));
  job_->shared.fingerprint["--init-from model"] = sampled_digest_of(file, stop_);
  const SafetensorsFile first(std::move(file));
  first.verify();
  trained_ = trained_nodes_of(first);
  if (first.has(kTrainedLinks)) trained_links_ = {first.read_integers(kTrainedLinks)};
  trained_until_ = read_model_card(card_of(first)).trained_until.value_or(kAlways);
  // A model of links trains on no label, and keeps the record of the model that it started from.
  if (config_->on_links() && trained_.size() > 0) facts_.card[kTrainedNodes] = trained_.text();
}

void JobLoader::share_facts() {
  const std::string text = serialize(facts_);
  const Mapping out = create_own(*job_, kFacts, text.size(), stop_);
  std::ranges::copy(text, out.as<char>().begin());
  job_->segment_bytes.erase(std::string(kFacts));  // The plan counts it with the trainers.
}

void JobLoader::sample_files() {
  const DatasetShape& shape = subject_->shape;
  Fingerprint& digests = job_->shared.fingerprint;
  digests["counts"] = fmt::format("{} {} {} {} {}", shape.nodes, shape.edges, shape.feature_dim,
                                  shape.classes, fmt::join(shape.splits, " "));
  std::vector<std::string_view> names;
  for (std::size_t r = 0; const Topology::Relation& relation : topology_.relations) {
    digests[Topology::name_of(arrays::kNeighbors.file, relation.name)] =
        sampled_digest_of(parts_.relations[r++]->neighbors(), stop_);
    names.push_back(relation.name);
  }
  for (std::size_t table = 0; table < parts_.tables.size(); ++table) {
    const Dataset& part = *parts_.tables[table];
    digests[name_for(arrays::kFeatureTable.file, table)] =
        part.features() ? sampled_digest_of(*part.features(), stop_) : "none";
    if (part.columns())
      digests[name_for(arrays::kColumnTable.file, table)] =
          sampled_digest_of(*part.columns(), stop_);
    names.push_back(topology_.tables[table].name);
  }
  if (!topology_.typed()) return;
  const std::string all = fmt::format("{}\n{}", fmt::join(names, "\n"), topology_.target);
  digests["types, relations or target"] = digest_of(std::as_bytes(std::span(all)));
}

void JobLoader::adopt(const std::string& name, UniqueFd fd) {
  adopt_into(*job_, name, std::move(fd));
}

UniqueFd JobLoader::share_file(const InputFile& file) {
  UniqueFd copy(fcntl(file.fd(), F_DUPFD_CLOEXEC, 0));
  if (copy.get() < 0) fail_errno(Kind::kFailed, "share", file.path().native());
  return copy;
}

void JobLoader::share(const JobArray& array, const Dataset& part, ArraySet loaded) {
  in_memory(array.name, array.bytes, [&](const Mapping& out, Contents& /*contents*/) {
    loaded.set(*array.spec, out.bytes(), nullptr);
    loaded.read(part, *array.spec, stop_);
    loaded.derive(*array.spec, stop_);
  });
}

const JobLoader::Contents& JobLoader::get(const std::string& name,
                                          const std::function<Contents()>& load) {
  std::shared_ptr<SharedArray>& shared = job_->arrays[name];
  if (!shared) shared = std::make_shared<SharedArray>();
  const Contents& contents = shared->get(stop_, load);
  job_->shared.descriptors[name] = contents.fd.get();
  job_->segment_bytes[name] = contents.bytes;
  if (!contents.digest.empty()) job_->shared.fingerprint[name] = contents.digest;
  return contents;
}

const JobLoader::Contents& JobLoader::in_memory(
    const std::string& name, std::uint64_t bytes,
    const std::function<void(const Mapping&, Contents&)>& fill) {
  return get(name, [&] {
    Contents contents{
        create_segment(std::string(Topology::kind_of(name)), bytes, stop_), bytes, {}};
    const Mapping memory(contents.fd.get(), Access::kWrite);
    fill(memory, contents);
    contents.digest = digest_of(memory.bytes(), stop_);
    return contents;
  });
}

}  // namespace millrace
