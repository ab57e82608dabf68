#include "importers/convert.h"

#include "base/text.h"
#include "importers/io/holes.h"
#include "importers/sources/gnnlab.h"
#include "importers/writers/feature_file.h"
#include "importers/writers/manifest.h"
#include "importers/writers/staging.h"

namespace millrace::importers {
namespace {

namespace fs = std::filesystem;

}  // namespace

Report convert_dataset(const Path& folder, const Destination& out, FeatureType type,
                       std::optional<float> fill, const Work& work) {
  check_destination(out, folder);
  const Dataset dataset = open_dataset(folder);
  if (!dataset.features)
    fail(Kind::kInvalid, "{} has no feat.bin, so there is nothing to convert.", folder.native());
  const Array features = feature_array(dataset);
  Report report;
  report.note("features", "from {} to {}", name_of(dataset.shape.feature_type), name_of(type));
  std::vector<Path> others;
  std::uint64_t bytes = bytes_to_copy(features, type);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name == "feat.bin" || name == "meta.txt" || name == "manifest.json") continue;
    if (belongs_to_dataset(name)) {
      bytes += bytes_outside_holes(InputFile(others.emplace_back(entry.path())));
    } else {
      report.note("not used", "{}, which is no part of a dataset", excerpt(name));
    }
  }
  const auto staged = stage_dataset(out, bytes);

  DatasetShape shape = dataset.shape;
  shape.feature_type = type;
  work.progress->begin("converting the features");
  FeatureFile file(staged->path(), shape.nodes, shape.feature_dim, type, fill);
  copy_matrix(features, file, staged->path() / "unpacked", work);
  file.sync();
  if (fill) report.note("features", "{} filled with {}", counted(file.filled(), "NaN"), *fill);
  for (const Path& other : others) copy_file(other, staged->path() / other.filename(), work);
  carry_manifest(folder, staged->path(), shape);
  commit_dataset(*staged, shape);
  return report;
}

}  // namespace millrace::importers
