#include "engine/dataset/columns.h"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>

#include "engine/dataset/id_hashes.h"

namespace millrace {

double category_code(std::string_view value) {
  const std::locale& ascii = std::locale::classic();
  std::string key = boost::trim_copy(std::string(value), ascii);
  boost::to_lower(key, ascii);
  return static_cast<double>(id_hash(key) >> 11);
}

}  // namespace millrace
