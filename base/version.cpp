#include "base/version.h"

namespace millrace {

const char* version() {
  return MILLRACE_VERSION;
}

const char* revision() {
  return MILLRACE_REVISION;
}

const char* full_version() {
  return sizeof MILLRACE_REVISION > 1 ? MILLRACE_VERSION "+" MILLRACE_REVISION : MILLRACE_VERSION;
}

}  // namespace millrace
