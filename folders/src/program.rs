//! What kind of program a file holds.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use elf::abi;
use elf::endian::AnyEndian;
use elf::file::{FileHeader, parse_ident};
use stokehold_protocol::{Platform, ProgramFormat};

/// How much of a file is looked at.
const HEAD: usize = 256;

pub fn program_format(path: &Path) -> io::Result<ProgramFormat> {
    let mut head = Vec::new();
    File::open(path)?.take(HEAD as u64).read_to_end(&mut head)?;
    Ok(format_of(&head))
}

fn format_of(head: &[u8]) -> ProgramFormat {
    let first_line = head.split(|byte| *byte == b'\n').next().unwrap_or_default();
    if let Some(header) = elf_header(head) {
        return ProgramFormat::Binary(Platform::new("linux", &architecture(header.e_machine)));
    }
    match head {
        [0xcf, 0xfa, 0xed, 0xfe, 0x07, ..] => ProgramFormat::Binary(Platform::new("macos", "x86_64")),
        [0xcf, 0xfa, 0xed, 0xfe, 0x0c, ..] => ProgramFormat::Binary(Platform::new("macos", "aarch64")),
        [0xca, 0xfe, 0xba, 0xbe, ..] => ProgramFormat::Portable,
        [b'#', b'!', ..] if first_line.ends_with(b"\r") => {
            ProgramFormat::Unrunnable("has Windows line ends (CRLF), which break its #! line; save it with LF")
        }
        [b'#', b'!', ..] => ProgramFormat::Portable,
        [0xef, 0xbb, 0xbf, ..] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            ProgramFormat::Unrunnable("starts with a byte-order mark, which hides its #! line; save it as plain UTF-8")
        }
        [b'M', b'Z', ..] => ProgramFormat::Unrunnable("is a Windows program; build it for Linux"),
        [b'P', b'K', ..] => ProgramFormat::Unrunnable("is an archive; if it is a jar, set runtime to jar"),
        [] => ProgramFormat::Unrunnable("is empty"),
        _ => ProgramFormat::Unrunnable("is neither a binary nor a script whose first line starts with #!"),
    }
}

fn elf_header(head: &[u8]) -> Option<FileHeader<AnyEndian>> {
    let (ident, tail) = head.split_at_checked(abi::EI_NIDENT)?;
    FileHeader::parse_tail(parse_ident(ident).ok()?, tail).ok()
}

fn architecture(machine: u16) -> String {
    match machine {
        abi::EM_386 => "x86".into(),
        abi::EM_PPC64 => "powerpc64".into(),
        abi::EM_S390 => "s390x".into(),
        abi::EM_ARM => "arm".into(),
        abi::EM_X86_64 => "x86_64".into(),
        abi::EM_AARCH64 => "aarch64".into(),
        abi::EM_RISCV => "riscv64".into(),
        abi::EM_LOONGARCH => "loongarch64".into(),
        other => format!("machine-{other}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn this_binary_is_for_this_platform() {
        let format = program_format(&std::env::current_exe().unwrap()).unwrap();
        assert_eq!(format, ProgramFormat::Binary(Platform::current()));
    }

    #[test]
    fn a_script_saved_on_windows_is_explained() {
        assert_eq!(format_of(b"#!/bin/sh\necho\r\n"), ProgramFormat::Portable);
        for (script, word) in [(&b"#!/bin/sh\r\n"[..], "CRLF"), (b"\xef\xbb\xbf#!/bin/sh\n", "byte-order mark")] {
            assert!(matches!(format_of(script), ProgramFormat::Unrunnable(why) if why.contains(word)));
        }
    }
}
