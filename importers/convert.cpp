#include "importers/convert.h"

#include "base/text.h"
#include "importers/io/holes.h"
#include "importers/writers/features.h"
#include "importers/writers/manifest.h"
#include "importers/writers/staging.h"

namespace millrace::importers {
namespace {

namespace fs = std::filesystem;

}  // namespace

Report convert_dataset(const Path& folder, const Destination& out, FeatureType type,
                       std::optional<float> fill, const Work& work) {
  check_destination(out, folder);
  const auto dataset = std::make_shared<const Dataset>(open_dataset(folder));
  if (!dataset->has_features())
    fail(Kind::kInvalid, "{} has no feat.bin, so there is nothing to convert.", folder.native());
  Report report;
  report.note("features", "from {} to {}", name_of(dataset->shape.feature_type), name_of(type));
  ImportOptions options;
  options.feature_type = type;
  options.fill = fill;
  const std::vector<FeatureSource> sources{StoredFeatures{dataset}};
  FeatureWriter features(sources, options, work, report);
  DatasetShape shape = dataset->shape;
  std::vector<Path> others;
  std::uint64_t bytes = features.bytes(shape.nodes);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name == "feat.bin" || name == "columns.bin" || name == "meta.txt" ||
        name == "manifest.json")
      continue;
    if (belongs_to_dataset(name)) {
      bytes += bytes_outside_holes(InputFile(others.emplace_back(entry.path())));
    } else {
      report.note("not used", "{}, which is no part of a dataset", excerpt(name));
    }
  }
  const auto staged = stage_dataset(out, bytes);

  shape.feature_type = type;
  const FeatureMetadata metadata = features.write(shape.nodes, nullptr, staged->path());
  for (const Path& other : others) copy_file(other, staged->path() / other.filename(), work);
  carry_manifest(folder, staged->path(), shape, metadata);
  commit_dataset(*staged, shape);
  return report;
}

}  // namespace millrace::importers
