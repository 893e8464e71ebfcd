//! A string that needs no allocation when it is short.
//!
//! Small-string crates hash and compare through `str`, which branches on every key's length and calls `memcmp`.
//! Here a short string is three zero-padded words, so both take a few instructions and no unpredictable branch.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::num::NonZero;
use std::ops::Deref;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const MAX_INLINE: usize = 23;
/// Set in the last byte, beside the length, so that the last word is never zero.
const INLINE_MARK: u8 = 0x80;

/// An immutable string that keeps up to 23 bytes inline. Use it for words, names and other short keys.
///
/// It compares and orders as the `str` that it dereferences to. It hashes faster and differently, so look it up in a
/// map with another `Text`.
///
/// ```
/// let word = stokehold::Text::from("coal");
/// assert_eq!(word, "coal");
/// assert!(word.starts_with("co"));
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Text(Repr);

/// Whatever fits is inline, so equal strings have equal representations.
#[derive(Clone, PartialEq, Eq)]
enum Repr {
    Inline(Inline),
    Heap(Box<str>),
}

/// In memory: the bytes of a `str`, zeros, and last the marked length.
#[derive(Clone, Copy, Eq)]
#[repr(C)]
struct Inline(u64, u64, NonZero<u64>);

impl Inline {
    /// Assembled in registers: copying bytes and then reading words would stall the processor.
    #[inline]
    fn new(text: &str) -> Option<Self> {
        let bytes = text.as_bytes();
        let [first, second, third] = match bytes.len() {
            0..8 => [word(bytes), 0, 0],
            8..16 => [word(bytes), word(&bytes[8..]), 0],
            16..=MAX_INLINE => [word(bytes), word(&bytes[8..]), word(&bytes[16..])],
            _ => return None,
        };
        let third = third | u64::from(INLINE_MARK | bytes.len() as u8) << 56;
        Some(Self(first.to_le(), second.to_le(), NonZero::new(third.to_le())?))
    }

    #[inline]
    fn as_str(&self) -> &str {
        let len = usize::from(self.2.get().to_ne_bytes()[7] & !INLINE_MARK);
        // SAFETY: `Inline` is 24 bytes with no padding, and `new` put the `len <= 23` bytes of a `str` first.
        unsafe { str::from_utf8_unchecked(std::slice::from_raw_parts(std::ptr::from_ref(self).cast(), len)) }
    }
}

impl PartialEq for Inline {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        (self.0 ^ other.0) | (self.1 ^ other.1) | (self.2.get() ^ other.2.get()) == 0
    }
}

/// Up to the first eight bytes, as a little-endian number. Fewer are gathered by loads that overlap.
#[inline]
fn word(bytes: &[u8]) -> u64 {
    let len = bytes.len();
    if let Some(all) = bytes.first_chunk() {
        u64::from_le_bytes(*all)
    } else if let (Some(low), Some(high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u64::from(u32::from_le_bytes(*low)) | u64::from(u32::from_le_bytes(*high)) << (8 * (len - 4))
    } else if len > 0 {
        let byte = |at: usize| u64::from(bytes[at]) << (8 * at);
        byte(0) | byte(len / 2) | byte(len - 1)
    } else {
        0
    }
}

impl Text {
    /// The text as a string slice.
    #[inline]
    pub fn as_str(&self) -> &str {
        match &self.0 {
            Repr::Inline(inline) => inline.as_str(),
            Repr::Heap(text) => text,
        }
    }
}

impl Hash for Text {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match &self.0 {
            Repr::Inline(Inline(first, second, third)) => {
                state.write_u64(*first);
                state.write_u64(*second);
                state.write_u64(third.get());
            }
            Repr::Heap(text) => text.hash(state),
        }
    }
}

impl Ord for Text {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_str().cmp(other)
    }
}

impl PartialOrd for Text {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Default for Text {
    fn default() -> Self {
        "".into()
    }
}

impl Serialize for Text {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Text {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(TextVisitor)
    }
}

struct TextVisitor;

impl de::Visitor<'_> for TextVisitor {
    type Value = Text;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    #[inline]
    fn visit_str<E>(self, text: &str) -> Result<Text, E> {
        Ok(text.into())
    }
}

impl Deref for Text {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl AsRef<str> for Text {
    fn as_ref(&self) -> &str {
        self
    }
}

impl From<&str> for Text {
    #[inline]
    fn from(text: &str) -> Self {
        Self(Inline::new(text).map_or_else(|| Repr::Heap(text.into()), Repr::Inline))
    }
}

impl From<String> for Text {
    #[inline]
    fn from(text: String) -> Self {
        Self(Inline::new(&text).map_or_else(|| Repr::Heap(text.into()), Repr::Inline))
    }
}

impl From<Text> for String {
    fn from(text: Text) -> Self {
        match text.0 {
            Repr::Inline(inline) => inline.as_str().into(),
            Repr::Heap(text) => text.into(),
        }
    }
}

impl FromIterator<char> for Text {
    fn from_iter<I: IntoIterator<Item = char>>(chars: I) -> Self {
        String::from_iter(chars).into()
    }
}

impl PartialEq<str> for Text {
    fn eq(&self, other: &str) -> bool {
        self.as_str() == other
    }
}

impl PartialEq<&str> for Text {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.as_str(), f)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_reads_back_and_compares_as_its_str() {
        let zeros = "\0".repeat(26);
        let strings: Vec<&str> = ["abcdefghijklmnopqrstuvwxyz", "ééé€€€€€€é", &zeros]
            .into_iter()
            .flat_map(|text| (0..=text.len()).filter_map(|len| text.get(..len)))
            .collect();
        for &a in &strings {
            assert_eq!(Text::from(a).as_str(), a);
            for &b in &strings {
                let (x, y) = (Text::from(a), Text::from(b.to_owned()));
                assert_eq!((x == y, x.cmp(&y)), (a == b, a.cmp(b)));
            }
        }
    }

    #[test]
    fn it_is_no_larger_than_a_string() {
        assert!(size_of::<Text>() <= 24);
    }
}
