// The release of Tracy whose names these headers have. CMakeLists.txt reads it from here.
#ifndef TICKSCOPE_TRACY_VERSION_HPP
#define TICKSCOPE_TRACY_VERSION_HPP

namespace tracy {
namespace Version {
constexpr int Major = 0, Minor = 15, Patch = 0;
}
}  // namespace tracy

#endif
