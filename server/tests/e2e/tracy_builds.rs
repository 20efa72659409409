//! The ways in which projects take Tracy in. Each gets ours with no change to its files.

use crate::c_api::{CORE, SDK, TARGET_DIR};
use crate::support::Lab;

const SWITCHES: &str = "-DTICKSCOPE_ENABLE=ON -DTICKSCOPE_AS_TRACY=ON";

/// A library in C, and a program in C++ that starts the profiler by hand.
fn project(takes_tracy: &str, links: &str) -> Lab {
    let lab = Lab::new();
    lab.write("engine.c", "#include <tracy/TracyC.h>\nvoid step(void) { TracyCZone(z, 1) TracyCZoneTextF(z, \"%d\", 7) TracyCZoneEnd(z) }");
    lab.write(
        "game.cpp",
        "#include <tracy/Tracy.hpp>
         extern \"C\" void step();
         int main() { tracy::StartupProfiler(); bool is_started = TracyIsStarted; { ZoneScoped; step(); } tracy::ShutdownProfiler(); return !is_started; }",
    );
    lab.write(
        "CMakeLists.txt",
        format!(
            "cmake_minimum_required(VERSION 3.16)
             project(game LANGUAGES C CXX)
             {takes_tracy}
             add_library(engine engine.c)
             target_link_libraries(engine PUBLIC {links})
             install(TARGETS engine EXPORT engineConfig)
             install(EXPORT engineConfig DESTINATION lib/cmake/engine)
             add_executable(game game.cpp)
             target_link_libraries(game PRIVATE engine)"
        ),
    );
    lab
}

fn records_as_one(lab: &Lab, program: &str) {
    lab.trace(&format!("-- {program}")).succeeded();
    assert_eq!(
        lab.columns("report trace.tick --tree --json", &["depth", "name"]),
        "0 main; 1 step"
    );
    assert_eq!(lab.info("trace.tick")["process_list"][0]["ending"], "exit with status 0");
}

fn builds_and_records(lab: &Lab, options: &str) {
    lab.tool("cmake", &format!("-B build {options}"));
    lab.tool("cmake", "--build build");
    records_as_one(lab, "build/game");
}

/// A folder of its own, since the static core's tests run meanwhile.
fn shared_target_dir() -> String {
    format!("{TARGET_DIR}-shared")
}

#[test]
fn by_fetch_content_with_exported_targets() {
    let lab = project(
        "include(FetchContent)
         set(TRACY_MANUAL_LIFETIME ON CACHE BOOL \"\" FORCE)
         FetchContent_Declare(tracy GIT_REPOSITORY unused)
         FetchContent_MakeAvailable(tracy)
         target_compile_definitions(TracyClient PUBLIC TRACY_NO_BROADCAST)
         set_target_properties(TracyClient PROPERTIES FOLDER external)",
        "TracyClient",
    );
    builds_and_records(
        &lab,
        &format!("{SWITCHES} {TARGET_DIR} -DFETCHCONTENT_SOURCE_DIR_TRACY={SDK}"),
    );
}

#[test]
fn as_a_folder_whose_shared_library_serves_many_modules() {
    let lab = project(
        "add_subdirectory(tracy)\nexport(EXPORT TracyConfig FILE tracy.cmake)",
        "Tracy::TracyClient",
    );
    std::os::unix::fs::symlink(SDK, lab.path("tracy")).unwrap();
    builds_and_records(&lab, &format!("{SWITCHES} {} -DBUILD_SHARED_LIBS=ON", shared_target_dir()));

    // A binding knows only the library's name and its functions.
    lab.tool("cmake", "--install build --prefix installed");
    lab.write(
        "binding.py",
        "import ctypes; ctypes.CDLL('installed/lib/libTracyClient.so')['___tracy_emit_frame_mark'](b'tick')",
    );
    lab.trace("-- python3 binding.py").succeeded();
    assert_eq!(lab.info("trace.tick")["frames"], 1);
}

#[test]
fn by_find_package_and_by_pkg_config() {
    let lab = project("find_package(Tracy 0.11 CONFIG REQUIRED)", "Tracy::TracyClient");
    lab.tool("cmake", &format!("-S {SDK} -B sdk {SWITCHES} {TARGET_DIR}"));
    lab.tool("cmake", "--build sdk");
    lab.tool("cmake", "--install sdk --prefix installed");
    builds_and_records(&lab, &format!("-DCMAKE_PREFIX_PATH={}", lab.path("installed").display()));

    let flags = lab
        .tool("pkg-config", "--cflags --libs installed/lib/pkgconfig/tracy.pc")
        .replace('\n', " ");
    lab.tool("cc", &format!("game.cpp engine.c {flags} -lstdc++ -o plain"));
    records_as_one(&lab, "./plain");
}

#[test]
fn by_compiling_its_one_source_file() {
    let lab = project(
        "add_library(tracy tracy/public/TracyClient.cpp)
         target_include_directories(tracy PUBLIC $<BUILD_INTERFACE:${CMAKE_SOURCE_DIR}/tracy/public>)
         target_compile_definitions(tracy PUBLIC TRACY_ENABLE)
         install(TARGETS tracy EXPORT engineConfig)",
        "tracy",
    );
    std::os::unix::fs::symlink(SDK, lab.path("tracy")).unwrap();
    let core = CORE.split(' ').find(|word| word.ends_with(".a")).unwrap();
    builds_and_records(&lab, &format!("-DCMAKE_CXX_STANDARD_LIBRARIES={core}"));
}
