// Damages small files at random and imports them. Each must give a sound dataset, or a refusal and
// no dataset.

#include <gtest/gtest.h>
#include <zip.h>

#include "base/arithmetic.h"
#include "importers/import.h"
#include "importers/sources/recognise.h"
#include "store/dataset_check.h"
#include "tests/support/files.h"
#include "tests/support/fuzzer.h"

namespace millrace::importers {
namespace {

template <class T>
std::string npy(std::string_view type, std::string_view shape, const std::vector<T>& values,
                bool fortran = false) {
  const std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}\n", type,
                  fortran ? "True" : "False", shape);
  return fmt::format(
      "\x93NUMPY\x01{0}{1}{0}{2}{3}", '\0', static_cast<char>(header.size()), header,
      std::string_view(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)));
}

void write_zip(const Path& path, const Files& members) {
  zip_t* const zip = zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  for (const auto& [name, bytes] : members) {
    zip_file_add(zip, name.c_str(), zip_source_buffer(zip, bytes.data(), bytes.size(), 0), 0);
  }
  ASSERT_EQ(zip_close(zip), 0);
}

class Fuzz : public testing::Test {
 protected:
  /// Each sample is a folder's files or, if `zipped`, an archive's members.
  void run(const std::vector<Files>& samples, bool zipped = false) {
    fuzzer_.run(samples, [&](const Files& files) { return attempt(files, zipped); });
  }

 private:
  std::string attempt(const Files& files, bool zipped) {
    const TempDir folder;
    ImportOptions options;
    options.source = folder / "in";
    options.out.folder = folder / "out";
    if (zipped) {
      write_zip(options.source, files);
    } else {
      for (const auto& [name, bytes] : files) write_text(folder / "in" / name, bytes);
    }
    options.undirected = fuzzer_.below(2) == 0;
    if (fuzzer_.below(2) == 0) options.fill = 0;
    Progress progress;
    try {
      Report unused;
      const Parts parts = find_parts(open_source(options, unused), options, unused);
      if (parts.nodes && parts.nodes->number > 10'000 && parts.nodes->number <= kMaxNodes)
        return "valid, but slow";
      import_dataset(options, {&progress, {}, 1, kMiB});
    } catch (const Error& error) {
      EXPECT_TRUE(error.kind() == Kind::kInvalid || error.kind() == Kind::kNoRoom) << error.what();
      EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1)
          << error.what();
      return error.what();
    }
    EXPECT_EQ(check_dataset(open_dataset(options.out.folder), {}).errors,
              std::vector<std::string>());
    return "";
  }

  Fuzzer fuzzer_;
};

TEST_F(Fuzz, EdgeLists) {
  run({{{"edges",
         "# Undirected graph\n# Nodes: 4 Edges: 3\n# "
         "FromNodeId\tToNodeId\n1\t20\n20\t300\n123456789012\t1\n"}},
       {{"edges", "% sym posweighted\n1 2 0.5 99\n2 3 1.5 99\n3 1 2 99\n"}},
       {{"edges",
         "My graph;;\r\nSource;Target;Weight\r\n\"a;b\";c;0,5\r\n;;\r\nc;\"d \"\"e\"\"\";2\r\n"}},
       {{"edges", "a b {'weight': 1.5}\nb c {'k': 'x', 'weight': np.float64(2.0)}\nc a {}\n"}},
       {{"edges", "1::11::5::978300760\n2::11::3::978301968\n"}},
       {{"edges", "Source,Target,Type\n\"a \",007,Undirected\n+1,a,Undirected\n"}},
       {{"edges/day=1/0", "src,dst\n1,2\n"}, {"edges/day=2/0", "src,dst\n3,1\n"}},
       {{"edges-1", "src,dst\n1,2\n2,3\n"}, {"edges-2", "src,dst\n3,1\n"}}});
}

TEST_F(Fuzz, Times) {
  run({{{"edges", "src,dst,time\n1,2,1289241911.72836\n2,3,1289241942\n3,1,1.289243140e+09\n"}},
       {{"edges", "src,dst,ts\n1,2,46116860184\n2,1,-7\n2,3,0\n3,1,5\n"}},
       {{"edges", "src,dst,date,time\n1,2,31/12/2024,1:30 PM\n2,1,01/02/2024,\\N\n"}},
       {{"edges",
         "src,dst,weight,timestamp\n1,2,2,2024-12-31T13:30:00.5+05:30\n2,1,3,1950-05-13\n"}}});
}

TEST_F(Fuzz, NodeTables) {
  const std::string edges = "0 1\n1 2\n2 3\n";
  run({{{"edges", edges},
        {"nodes", "id,a,b,label,split\n2,1.5,\"[1, 2]\",x,train\n0,,\"[3, 4]\",y,test\n3,2,,x,\n"}},
       {{"edges", edges},
        {"nodes",
         "id,on,at,cost,zip,ok\n0,31/12/2024,2024-12-31T13:30:00.5+05:30,\"$1,200.50\",02134,true\n"
         "1,1.2.2024 1:30 PM,\"Dec 31st, 2024\",($4),NA,\n"}},
       {{"edges", edges},
        {"labels", "1\n0\nnan\n1\n"},
        {"train", "0\n1\n"},
        {"test", "false\nfalse\nfalse\ntrue\n"}},
       {{"edges", edges},
        {"node_ids", "3\n2\n1\n0\n"},
        {"a.content", "0\t1\t0\tx\n1\t0\t1\ty\n2\t1\t1\tx\n"}}});
}

TEST_F(Fuzz, MatrixMarketAndOgb) {
  run({{{"a.mtx",
         "%%MatrixMarket matrix coordinate real symmetric\n% A comment\n4 4 3\n2 1 0.5\n3 1 -1\n4 "
         "4 2e0\n"}},
       {{"raw/edge.csv", "0,1\n1,2\n"},
        {"raw/num-node-list.csv", "3\n"},
        {"raw/num-edge-list.csv", "2\n"},
        {"raw/node-feat.csv", "1,2\n3,4\n5,6\n"},
        {"raw/node-label.csv", "0\n1\n0\n"},
        {"split/a/train.csv", "0\n"},
        {"split/a/valid.csv", "1\n"},
        {"split/a/test.csv", "2\n"}}});
}

TEST_F(Fuzz, Arrays) {
  run({{{"edges.npy", npy<std::int32_t>("<i4", "2, 4", {0, 1, 2, 0, 1, 2, 0, 2})},
        {"x.npy", npy<double>("<f8", "3, 2", {1, 2, 3, 4, 5, 6}, true)},
        {"y.npy", npy<float>("<f4", "3,", {0, 1, 0})}}});
}

TEST_F(Fuzz, Archives) {
  run({{{"adj_indptr.npy", npy<std::int32_t>("<i4", "4,", {0, 2, 2, 3})},
        {"adj_indices.npy", npy<std::int32_t>("<i4", "3,", {1, 2, 0})},
        {"adj_shape.npy", npy<std::int64_t>("<i8", "2,", {3, 3})},
        {"attr_indptr.npy", npy<std::int16_t>("<i2", "4,", {0, 1, 1, 3})},
        {"attr_indices.npy", npy<std::uint8_t>("|u1", "3,", {0, 0, 1})},
        {"attr_data.npy", npy<std::uint16_t>("<f2", "3,", {0x3C00, 0x4000, 0x4200})},
        {"attr_shape.npy", npy<std::int64_t>("<i8", "2,", {3, 2})},
        {"labels.npy", npy<std::int8_t>("|i1", "3,", {0, 1, 0})},
        {"class_names.npy", npy<char32_t>("<U1", "2,", {U'a', U'b'})},
        {"node_names.npy", npy<char>("|S1", "3,", {'x', 'y', 'z'})},
        {"train_masks.npy", npy<std::uint8_t>("|b1", "2, 3", {1, 1, 0, 0, 1, 1})}}},
      true);
}

}  // namespace
}  // namespace millrace::importers
