//! The runtime `jar`.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Context;
use stokehold_protocol::{Jvm, Memory};

use super::{Invocation, Setup};

/// `words` start with the application's jar, or are an executor's own command line.
pub fn invocation(setup: &Setup, jvm: &Jvm, mut words: Vec<OsString>) -> anyhow::Result<Invocation> {
    let jars: Vec<PathBuf> = jvm.jars.iter().map(|name| setup.env.files.join(name)).collect();
    let inherited = setup.variable("CLASSPATH").unwrap_or_default();
    let inherited = std::env::split_paths(&inherited).filter(|entry| !entry.as_os_str().is_empty());
    let class_path = std::env::join_paths(jars.iter().cloned().chain(inherited)).context("the class path")?;
    let env = vec![("CLASSPATH", class_path)];

    let first = words.first().context("the command is empty")?;
    let start: Vec<OsString> = match &jvm.main_class {
        _ if first == "java" => Vec::new(),
        _ if jars.first().is_none_or(|program| program != first) => return Ok(Invocation { words, env }),
        Some(class) => vec![class.into()],
        // `-jar` honours more of the manifest, but ignores the class path.
        None if jars.len() == 1 => vec!["-jar".into(), first.clone()],
        None => vec![main_class(&jars[0])?.into()],
    };
    let java = setup.variable("JAVA_HOME").map_or("java".into(), |home| Path::new(&home).join("bin/java"));
    let own_heap = |options: OsString| options.to_string_lossy().contains("-Xmx");
    let has_own_heap =
        ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS"].iter().any(|name| setup.variable(name).is_some_and(own_heap));
    let heap = (!has_own_heap).then(|| format!("-Xmx{}k", heap_within(setup.spec.resources.memory).0 >> 10));
    let properties = jvm.conf.iter().map(|(name, value)| format!("-D{name}={value}"));
    let options = heap.into_iter().chain(properties).map(OsString::from);
    words.splice(..1, std::iter::once(java.into()).chain(options).chain(start));
    Ok(Invocation { words, env })
}

/// The rest of the limit is for the JVM's own code, stacks and buffers.
fn heap_within(limit: Memory) -> Memory {
    let rest = (limit.0 / 4).max(Memory::mebibytes(192).0).min(limit.0 / 2);
    Memory(limit.0 - rest)
}

fn main_class(jar: &Path) -> anyhow::Result<String> {
    let name = jar.file_name().unwrap_or_default().display();
    let manifest = manifest(jar).with_context(|| format!("cannot read {name} as a jar"))?;
    attribute(&manifest, "Main-Class").with_context(|| format!("{name} names no main class, so give --main-class"))
}

/// Empty if there is none.
fn manifest(jar: &Path) -> anyhow::Result<String> {
    let mut buffer = vec![0; rawzip::RECOMMENDED_BUFFER_SIZE];
    let archive = rawzip::ZipArchive::from_file(File::open(jar)?, &mut buffer)?;
    let mut entries = archive.entries(&mut buffer);
    while let Some(entry) = entries.next_entry()? {
        if entry.file_path().as_ref().eq_ignore_ascii_case(b"META-INF/MANIFEST.MF") {
            let stored = archive.get_entry(entry.wayfinder())?;
            let text: Box<dyn Read> = match entry.compression_method() {
                rawzip::CompressionMethod::DEFLATE => Box::new(flate2::read::DeflateDecoder::new(stored.reader())),
                _ => Box::new(stored.reader()),
            };
            return Ok(std::io::read_to_string(text.take(16 << 20))?);
        }
    }
    Ok(String::new())
}

/// A manifest wraps its lines at 72 bytes, and starts each continuation with a space.
fn attribute(manifest: &str, name: &str) -> Option<String> {
    let unwrapped = manifest.replace("\r\n", "\n").replace("\n ", "");
    let mut attributes = unwrapped.lines().filter_map(|line| line.split_once(':'));
    attributes.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim().to_owned())
}

/// What to change, if a JVM's last words are those of a common slip.
pub fn advice(last_lines: &str) -> Option<&'static str> {
    let lacks = |package: &str| {
        last_lines.contains(&format!("ClassNotFoundException: {package}."))
            || last_lines.contains(&format!("NoClassDefFoundError: {}/", package.replace('.', "/")))
    };
    if lacks("org.apache.spark") {
        Some("the jar needs Spark, so submit it with --runtime spark")
    } else if lacks("scala") {
        Some("the jar needs Scala's library; if it is a Spark job, submit it with --runtime spark")
    } else if last_lines.contains("no main manifest attribute") {
        Some("the jar names no main class, so give --main-class, and --runtime spark if it is a Spark job")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_heap_leaves_the_jvm_room_at_every_size() {
        let heaps = [128, 512, 4096].map(|limit| heap_within(Memory::mebibytes(limit)).0 >> 20);
        assert_eq!(heaps, [64, 320, 3072]);
    }

    #[test]
    fn a_wrapped_attribute_is_read_whole() {
        let manifest = "Manifest-Version: 1.0\r\nmain-class: com.exam\r\n ple.Main\r\n\r\n";
        assert_eq!(attribute(manifest, "Main-Class").unwrap(), "com.example.Main");
    }
}
