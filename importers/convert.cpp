#include "importers/convert.h"

#include <deque>

#include "base/text.h"
#include "engine/dataset/typed_layout.h"
#include "importers/io/holes.h"
#include "importers/writers/features.h"
#include "importers/writers/manifest.h"
#include "importers/writers/staging.h"

namespace millrace::importers {
namespace {

namespace fs = std::filesystem;

/// Copies one folder: a plain dataset, or a part of a typed one.
class FolderConverter {
 public:
  FolderConverter(std::shared_ptr<const Dataset> dataset, const ImportOptions& options,
                  const Work& work, Report& report)
      : dataset_(std::move(dataset)), work_(&work), shape_(dataset_->shape) {
    if (dataset_->has_features()) {
      sources_.emplace_back(StoredFeatures{dataset_});
      bytes_ = features_.emplace(sources_, options, work, report).bytes(shape_.nodes);
    }
    for (const fs::directory_entry& entry : fs::directory_iterator(dataset_->folder)) {
      const std::string name = entry.path().filename();
      if (features_ && (name == "feat.bin" || name == "columns.bin" || name == "meta.txt" ||
                        name == "manifest.json"))
        continue;
      if (belongs_to_dataset(name)) {
        bytes_ += bytes_outside_holes(InputFile(others_.emplace_back(entry.path())));
      } else {
        report.note("not used", "{}, which is no part of a dataset", excerpt(name));
      }
    }
  }

  std::uint64_t bytes() const { return bytes_; }

  /// Returns the copy's shape.
  DatasetShape write(const Path& folder) {
    for (const Path& other : others_) copy_file(other, folder / other.filename(), *work_);
    if (!features_) return shape_;
    const FeatureMetadata metadata = features_->write(shape_.nodes, nullptr, folder);
    shape_.feature_type = metadata.type;
    carry_manifest(dataset_->folder, folder, shape_, metadata);
    return shape_;
  }

 private:
  std::shared_ptr<const Dataset> dataset_;
  const Work* work_;
  DatasetShape shape_;
  std::vector<FeatureSource> sources_;
  std::optional<FeatureWriter> features_;
  std::vector<Path> others_;
  std::uint64_t bytes_ = 0;
};

void convert_typed(const std::shared_ptr<const Dataset>& whole, const ImportOptions& options,
                   const Work& work, Report& report) {
  const Schema& schema = whole->schema();
  std::vector<Path> folders;
  std::deque<FolderConverter> parts;
  std::uint64_t bytes = 0;
  const auto add = [&](const Path& folder, std::shared_ptr<const Dataset> part) {
    folders.push_back(folder);
    bytes += parts.emplace_back(std::move(part), options, work, report).bytes();
  };
  const auto copy = [&](const Path& folder) {
    add(folder, std::make_shared<Dataset>(whole->folder / folder, Path(), DatasetShape()));
  };
  for (std::size_t table = 0; table < schema.tables.size(); ++table)
    add(table_folder(schema, table), {whole, &whole->tables[table]});
  for (std::size_t place = 0; place < schema.relations.size(); ++place)
    copy(relation_folder(place));
  for (std::size_t place = 0; place < schema.targets.size(); ++place) copy(target_folder(place));

  const auto staged = stage_dataset(options.out, bytes, /*typed=*/true);
  for (std::size_t place = 0; place < parts.size(); ++place) {
    const Path folder = staged->path() / folders[place];
    create_folder(folder);
    const DatasetShape shape = parts[place].write(folder);
    if (!entry_exists(folder / "meta.txt")) write_meta(folder, shape);
  }
  write_atomically(staged->path() / "manifest.json", typed_manifest(schema));
  commit_dataset(*staged,
                 {.nodes = std::min(whole->shape.nodes, kMaxNodes), .edges = whole->shape.edges});
}

}  // namespace

Report convert_dataset(const Path& folder, const Destination& out, FeatureType type,
                       std::optional<float> fill, const Work& work) {
  check_destination(out, folder);
  const auto dataset = std::make_shared<const Dataset>(open_dataset(folder));
  if (!dataset->has_features() && std::ranges::none_of(dataset->tables, &Dataset::has_features))
    fail(Kind::kInvalid, "{} has no feat.bin, so there is nothing to convert.", folder.native());
  Report report;
  ImportOptions options;
  options.out = out;
  options.feature_type = type;
  options.fill = fill;
  if (dataset->typed()) {
    report.note("features", "to {}, in every table", name_of(type));
    convert_typed(dataset, options, work, report);
    return report;
  }
  report.note("features", "from {} to {}", name_of(dataset->shape.feature_type), name_of(type));
  FolderConverter converter(dataset, options, work, report);
  const auto staged = stage_dataset(out, converter.bytes());
  commit_dataset(*staged, converter.write(staged->path()));
  return report;
}

}  // namespace millrace::importers
