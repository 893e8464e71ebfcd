//! Compressed text. As in Spark, a file's extension says how it is compressed.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use stokehold_storage::{InputFile, bad_data};

/// How to compress an [`Output`](super::Output).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Compression {
    /// Not at all.
    None,
    /// gzip. Text files end in `.gz`.
    Gzip,
    /// bzip2, for text only. Files end in `.bz2`.
    Bzip2,
    /// Zstandard. Text files end in `.zst`.
    Zstd,
}

/// Read as text, these would be garbage and no error.
const UNSUPPORTED: [&str; 10] = ["7z", "br", "deflate", "lz4", "lzma", "lzo", "snappy", "tgz", "xz", "zip"];

impl Compression {
    pub(super) fn of(file: &Path) -> io::Result<Self> {
        match file.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase().as_str() {
            "gz" | "gzip" => Ok(Self::Gzip),
            "bz2" => Ok(Self::Bzip2),
            "zst" | "zstd" => Ok(Self::Zstd),
            other if UNSUPPORTED.contains(&other) => {
                Err(bad_data(format_args!(".{other} files are not supported; unpack it, or use gzip, bzip2 or zstd")))
            }
            _ => Ok(Self::None),
        }
    }

    pub(super) fn extension(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Gzip => ".gz",
            Self::Bzip2 => ".bz2",
            Self::Zstd => ".zst",
        }
    }

    /// Reads every member or frame, since that is what joining compressed files makes.
    pub(super) fn decoder(self, file: Box<dyn BufRead>) -> io::Result<Box<dyn BufRead>> {
        let (format, decoder): (_, Box<dyn Read>) = match self {
            Self::None => return Ok(file),
            Self::Gzip => ("gzip", Box::new(flate2::bufread::MultiGzDecoder::new(file))),
            Self::Bzip2 => ("bzip2", Box::new(bzip2::bufread::MultiBzDecoder::new(file))),
            Self::Zstd => ("zstd", Box::new(zstd::Decoder::with_buffer(file)?)),
        };
        Ok(Box::new(BufReader::with_capacity(128 << 10, Decoder { format, decoder })))
    }

    pub(super) fn encoder<'a>(self, file: impl Write + 'a) -> io::Result<Box<dyn Encoder + 'a>> {
        Ok(match self {
            Self::None => Box::new(Plain(file)),
            Self::Gzip => Box::new(flate2::write::GzEncoder::new(file, flate2::Compression::default())),
            Self::Bzip2 => Box::new(bzip2::write::BzEncoder::new(file, bzip2::Compression::best())),
            Self::Zstd => {
                let mut encoder = zstd::Encoder::new(file, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                Box::new(encoder)
            }
        })
    }
}

/// Says what was being done, which messages such as "unexpected end of file" do not.
struct Decoder {
    format: &'static str,
    decoder: Box<dyn Read>,
}

impl Read for Decoder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let explain = |error| io::Error::other(format!("decompressing it as {} failed: {error}", self.format));
        self.decoder.read(buffer).map_err(explain)
    }
}

pub(super) trait Encoder: Write {
    /// Writes the trailer. Dropping would too, but it would hide an error.
    fn end(&mut self) -> io::Result<()>;
}

impl<W: Write> Encoder for flate2::write::GzEncoder<W> {
    fn end(&mut self) -> io::Result<()> {
        self.try_finish()
    }
}

impl<W: Write> Encoder for bzip2::write::BzEncoder<W> {
    fn end(&mut self) -> io::Result<()> {
        self.try_finish()
    }
}

impl<W: Write> Encoder for zstd::Encoder<'_, W> {
    fn end(&mut self) -> io::Result<()> {
        self.do_finish()
    }
}

struct Plain<W>(W);

impl<W: Write> Write for Plain<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl<W: Write> Encoder for Plain<W> {
    fn end(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn open_decompressed(file: &InputFile) -> io::Result<Box<dyn BufRead>> {
    Compression::of(file.location.path())?.decoder(file.open(0..file.size())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL: [Compression; 3] = [Compression::Gzip, Compression::Bzip2, Compression::Zstd];

    fn pack(compression: Compression, text: &str) -> Vec<u8> {
        let mut file = Vec::new();
        let mut encoder = compression.encoder(&mut file).unwrap();
        encoder.write_all(text.as_bytes()).and_then(|()| encoder.end()).unwrap();
        drop(encoder);
        file
    }

    fn unpack(compression: Compression, file: &[u8]) -> io::Result<String> {
        io::read_to_string(compression.decoder(Box::new(io::Cursor::new(file.to_vec())))?)
    }

    #[test]
    fn every_member_is_read() {
        for compression in ALL {
            let joined = ["fire ", "", "and steam"].map(|text| pack(compression, text)).concat();
            assert_eq!(unpack(compression, &joined).unwrap(), "fire and steam");
        }
    }

    #[test]
    fn a_cut_or_a_flipped_bit_never_gives_other_text() {
        let text = "fire and steam\n".repeat(9);
        for compression in ALL {
            let file = pack(compression, &text);
            for at in 1..file.len() {
                assert!(unpack(compression, &file[..at]).is_err(), "{compression:?} cut at {at}");
                let mut flipped = file.clone();
                flipped[at] ^= 0x10;
                assert!(unpack(compression, &flipped).ok().is_none_or(|read| read == text), "{compression:?} at {at}");
            }
        }
    }
}
