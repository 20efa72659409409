//! Holds our headers against those of the newest Tracy, from which it takes the names and their parameters.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

use crate::as_tracy::{NEWEST_TRACY, wgpu_native};
use crate::c_api::{CORE, SDK};
use crate::support::Lab;

const SYSTEM_HEADERS: &str = "#define GL_GLEXT_PROTOTYPES
#define CL_TARGET_OPENCL_VERSION 120
#include <GL/gl.h>
#include <GL/glext.h>
#include <vulkan/vulkan.h>
";
const RECORDING: [&str; 5] =
    ["Tracy.hpp", "TracyC.h", "TracyVulkan.hpp", "TracyOpenGL.hpp", "TracyOpenCL.hpp"];
const OTHERS: [&str; 4] = ["TracyCUDA.hpp", "TracyD3D11.hpp", "TracyD3D12.hpp", "TracyMetal.hmm"];

fn including(headers: &[&str]) -> String {
    let lines = headers.iter().map(|header| format!("#include <tracy/{header}>\n"));
    SYSTEM_HEADERS.to_owned() + &String::from_iter(lines)
}

/// Each macro of some of Tracy's headers, with its parameters if it has any.
fn macros(lab: &Lab, headers: &[&str], options: &str) -> BTreeMap<String, Option<String>> {
    lab.write("headers.cpp", including(headers));
    let definitions =
        lab.tool("c++", &format!("-std=c++17 -E -dM -I{} {options} headers.cpp", *NEWEST_TRACY));
    let public =
        Regex::new(r"(?m)^#define ((?:Zone|Tracy|Frame|Lock|SharedLock)\w*)(?:\((.*?)\))?")
            .unwrap();
    let found = public.captures_iter(&definitions);
    found.map(|it| (it[1].into(), it.get(2).map(|list| list.as_str().into()))).collect()
}

/// What to pass for a parameter of a macro.
fn argument<'a>(name: &str, parameter: &'a str) -> &'a str {
    let is = |part: &str| name.contains(part);
    match parameter {
        "ctx" if is("Vk") => "vulkan",
        "ctx" if name == "TracyCLContext" => "nullptr",
        "ctx" if is("TracyCL") && !is("TracyCLo") => "opencl",
        "ctx" if is("WebGPU") => "webgpu",
        "ctx"
            if is("ZoneN") && !is("Name") || name.trim_end_matches(['C', 'S']) == "TracyCZone" =>
        {
            "fresh"
        }
        "ctx" => "open",
        "varname" if is("SetEvent") => "__tracy_gpu_zone",
        "varname" if is("Named") || is("Transient") || is("TracyLock") || is("TracyShared") => {
            "fresh"
        }
        "varname" if is("Lock") => "lockable",
        "varname" => "___tracy_scoped_zone",
        "lock" if is("Shared") => "shared",
        "type" if is("Lockable") => "std::mutex",
        "type" if name == "TracyPlotConfig" => "tracy::PlotFormatType::Memory",
        "severity" => "tracy::MessageSeverity::Error",
        "..." if is("LogString") => "\"text\"",
        "fmt" => "\"%d\"",
        "name" | "txt" | "desc" | "fiber" => "\"text\"",
        "ptr" | "image" | "cb" | "data" | "cmdbuf" | "physdev" | "device" | "queue" | "gpdctd"
        | "gct" | "qpreset" | "event" | "instance" | "encoder" => "nullptr",
        "lock" | "deviceDescriptor" | "passDesc" => parameter,
        _ => "1",
    }
}

/// Compiles a use of each macro of these headers, off and on, in a function with the `given` parameters. Returns how many.
fn compile_macros(recording: &[&str], others: &[&str], given: &str, options: &str) -> usize {
    let lab = Lab::new();
    let all = [recording, others].concat();
    // With `TRACY_ENABLE`, Tracy also defines macros for its own use, and gives parameters telling names.
    let public = macros(&lab, &all, "");
    let enabled = macros(&lab, recording, &format!("-DTRACY_ENABLE -DTRACY_FIBERS {options}"));
    let mut source = including(&all) + "#include <mutex>\n";
    for (name, parameters) in &public {
        let parameters = enabled.get(name).unwrap_or(parameters).as_ref();
        let arguments = parameters.map(|list| {
            let each = list.split(',').filter(|it| !it.is_empty()).map(|it| argument(name, it));
            format!("({})", Vec::from_iter(each).join(", "))
        });
        let call = format!("{name}{}", arguments.unwrap_or_default());
        let call = if name.ends_with("Base") { format!("sizeof({call})") } else { call };
        source += &format!(
            "void use_{name}({given}) {{ ZoneScoped; TracyLockable(std::mutex, lockable); {{ {call}; }} }}\n"
        );
    }
    lab.write("uses.cpp", source);
    for defines in ["", "-DTRACY_ENABLE"] {
        lab.tool(
            "c++",
            &format!("-std=c++11 -fsyntax-only -I{SDK}/public {options} {defines} uses.cpp"),
        );
    }
    public.len()
}

#[test]
fn every_public_macro_compiles() {
    let given = "TracyVkCtx vulkan, TracyCLCtx opencl, tracy::OpenCLCtxScope &__tracy_gpu_zone, TracyCZoneCtx open, \
                 TracyCLockCtx lock, TracyCSharedLockCtx shared";
    assert!(compile_macros(&RECORDING, &OTHERS, given, "") > 245);
}

#[test]
#[ignore = "needs wgpu-native, which .ci/gpu installs"]
fn every_macro_for_webgpu_compiles() {
    let given = "TracyWebGPUCtx webgpu, WGPUDeviceDescriptor deviceDescriptor, WGPUComputePassDescriptor passDesc";
    let options = format!("-isystem {}/include -include webgpu/webgpu.h", wgpu_native());
    assert!(compile_macros(&["Tracy.hpp", "TracyWebGPU.hpp"], &[], given, &options) > 80);
}

#[test]
fn every_c_function_links_and_has_its_type() {
    let lab = Lab::new();
    let header = std::fs::read_to_string(format!("{}/tracy/TracyC.h", *NEWEST_TRACY)).unwrap();
    let declared = Regex::new(r"(?m)^TRACY_API .*?(___tracy_\w+) ?\(").unwrap();
    let names = BTreeSet::from_iter(declared.captures_iter(&header).map(|it| it[1].to_owned()));
    assert!(names.len() > 80);
    let structs = Regex::new(r"struct (___tracy_\w+)\s*\{").unwrap();
    let sizes =
        structs.captures_iter(&header).map(|it| format!("printf(\"%zu\\n\", sizeof({}));", &it[1]));
    let types = names.iter().map(|name| {
        format!("printf(\"{name} %s %d\\n\", typeid({name}).name(), !!(keep = (void *){name}));")
    });
    let main =
        format!("void *volatile keep; int main() {{ {} }}", String::from_iter(types.chain(sizes)));
    lab.write(
        "types.cpp",
        format!("#include <cstdio>\n#include <typeinfo>\n#include <tracy/TracyC.h>\n{main}"),
    );
    let defines = "-DTRACY_ENABLE -DTRACY_FIBERS -DTRACY_MANUAL_LIFETIME";
    lab.tool("c++", &format!("{defines} -I{SDK}/public -c {SDK}/public/TracyClient.cpp"));
    let [ours, theirs] = [&format!("{SDK}/public"), &*NEWEST_TRACY].map(|headers| {
        lab.tool(
            "c++",
            &format!("{defines} -I{headers} types.cpp TracyClient.o {} -o types", *CORE),
        );
        lab.tool("./types", "")
    });
    assert_eq!(ours, theirs);
}

#[test]
fn the_colours_and_the_version_are_tracys() {
    let found = |folder: &str, file: &str, pattern: &str| -> BTreeSet<String> {
        let header = std::fs::read_to_string(format!("{folder}/common/{file}")).unwrap();
        Regex::new(pattern).unwrap().find_iter(&header).map(|it| it.as_str().into()).collect()
    };
    for (file, pattern, least) in
        [("TracyColor.hpp", r"\w+ = 0x\w+", 600), ("TracyVersion.hpp", r"\w+ = \d+", 3)]
    {
        let theirs = found(&NEWEST_TRACY, file, pattern);
        assert!(theirs.len() >= least);
        assert_eq!(found(&format!("{SDK}/public"), file, pattern), theirs);
    }
}
