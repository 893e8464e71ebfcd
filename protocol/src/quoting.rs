//! Quoting a program's words or settings: without secrets, without colour codes, and briefly.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};

use regex::Regex;

use crate::OsText;

const MASK: &str = "***";
const SECRET_WORDS: [&str; 6] = ["secret", "password", "passwd", "token", "key", "credential"];
/// A shorter value, such as `true`, would be found in text that has nothing to do with it.
const SHORTEST_SECRET: usize = 6;
const LINE_START_BYTES: usize = 320;
const LINE_END_BYTES: usize = 160;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("it is a valid pattern")
}

/// What comes before a secret that its surroundings give away, and then that secret. Each has characters beside it, of
/// which every match has one.
const LABELLED: [(&[char], &str); 6] = [
    (&['@'], r#"(://[^\s/:@]*:)([^\s/]+)(@)"#),
    (&['='], r#"(?i)((?:(?:NAMES)s?)=)('[^'\n]+'|"[^"\n]+"|[^\s&;'"]+)()"#),
    (&[' '], r#"(?i)((?:^|\s)--?[\w.-]*(?:NAMES) +)([^\s'"-]\S{5,})()"#),
    (&['"', '\''], r#"(?i)((?:NAMES)s?\\?["'] *: *\\?["'])([^"'\n\\]+)()"#),
    (&['='], r#"([?&]sig=)([^\s&'"]+)()"#),
    (&[' '], r"(?i)(authorization: *(?:bearer|basic) +)([\w.~+/=-]+)()"),
];
const NAMES: &str =
    "password|passwd|pwd|secret|token|credential|signature|(?:access|account|api|private|secret)[-_.]?key";

/// Those that could match the text. Compiling them all would delay the start of every container.
fn labelled(text: &str) -> impl Iterator<Item = &'static Regex> {
    static COMPILED: [OnceLock<Regex>; LABELLED.len()] = [const { OnceLock::new() }; _];
    let likely = LABELLED.iter().zip(&COMPILED).filter(|((signs, _), _)| text.contains(*signs));
    likely.map(|((_, source), compiled)| compiled.get_or_init(|| pattern(&source.replace("NAMES", NAMES))))
}

static COLOUR_CODE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;]*[A-Za-z]"));

/// The first line of a complaint about a document, without what it quotes of that. A secret that was put in the wrong
/// place or form is not known for one.
pub fn without_values(complaint: &str) -> String {
    static QUOTED: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#""(?:[^"\\]|\\.)*"|(integer|point|field|variant) `[^`]*`"#));
    let hide =
        |found: &regex::Captures| found.get(1).map_or(MASK.to_owned(), |kind| format!("{} {MASK}", kind.as_str()));
    Secrets::default().mask(&QUOTED.replace_all(complaint.lines().next().unwrap_or_default(), hide))
}

pub fn suggests_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

/// The values that must not be quoted.
#[derive(Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Those among an application's variables and settings.
    pub fn among(env: &BTreeMap<String, OsText>, conf: &BTreeMap<String, String>) -> Self {
        let mut secrets = Self::default();
        env.iter().for_each(|(name, value)| secrets.look_at(name, &String::from_utf8_lossy(value.as_bytes())));
        conf.iter().for_each(|(name, value)| secrets.look_at(name, value));
        secrets
    }

    /// Adds a value whose name suggests a secret, and any secret within it, such as the password in a URL.
    pub fn look_at(&mut self, name: &str, value: &str) {
        if suggests_secret(name) {
            self.add(value);
        }
        labelled(value).flat_map(|it| it.captures_iter(value)).for_each(|found| self.add(&found[2]));
    }

    /// Looks at each of this process's variables, and adds those that are `named` whatever their names suggest.
    pub fn look_at_environment(&mut self, named: &[String]) {
        for (name, value) in std::env::vars_os() {
            let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
            if named.iter().any(|secret| *secret == name) {
                self.add(&value);
            }
            self.look_at(&name, &value);
        }
    }

    /// Line by line, since a program may print a key's lines apart. Also with escapes, as `unwrap` would print it.
    pub fn add(&mut self, value: &str) {
        for line in value.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_SECRET) {
            let quoted = format!("{line:?}");
            let escaped = &quoted[1..quoted.len() - 1];
            self.0.extend([line].into_iter().chain((escaped != line).then_some(escaped)).map(str::to_owned));
        }
    }

    /// The text without colour codes, these secrets, or any that its own words give away.
    pub fn mask(&self, text: &str) -> String {
        let mut longest_first = Vec::from_iter(&self.0);
        longest_first.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let text = longest_first.into_iter().fold(plain(text).into_owned(), |text, secret| text.replace(secret, MASK));
        let patterns = Vec::from_iter(labelled(&text));
        patterns.into_iter().fold(text, |text, it| it.replace_all(&text, format!("${{1}}{MASK}${{3}}")).into_owned())
    }
}

/// Without colour codes.
pub fn plain(text: &str) -> Cow<'_, str> {
    COLOUR_CODE.replace_all(text, "")
}

/// Leaves out the middle of each long line. Where it happened is at a message's start, and why often at its end.
pub fn brief(text: &str) -> String {
    let shorten = |line: &str| {
        let start = line.floor_char_boundary(LINE_START_BYTES);
        let end = line.ceil_char_boundary(line.len().saturating_sub(LINE_END_BYTES));
        match end.checked_sub(start).filter(|between| *between > 40) {
            Some(between) => format!("{} … ({between} more bytes) … {}", &line[..start], &line[end..]),
            None => line.to_owned(),
        }
    };
    Vec::from_iter(text.split('\n').map(shorten)).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked_by_their_values_and_by_their_surroundings() {
        let env =
            [("DB_PASSWORD", "hunter2"), ("USE_KEY", "true"), ("PLAIN", "visible"), ("TLS_KEY", "line one\nline two")];
        let conf = [("url".to_owned(), "jdbc:postgresql://db/x?user=ann&password=swordfish&ssl=1".to_owned())];
        let secrets = Secrets::among(&env.map(|(name, value)| (name.into(), value.into())).into(), &conf.into());
        for (said, quoted) in [
            ("+ login hunter2 swordfish true visible", "+ login *** *** true visible"),
            ("\x1b[31mhunt\x1b[0mer2\n  line two", "***\n  ***"),
            ("postgres://ann:p@ss@db:5432/x and http://db:80/a@b", "postgres://ann:***@db:5432/x and http://db:80/a@b"),
            ("jdbc:sqlserver://db;Password=a1;user=ann", "jdbc:sqlserver://db;Password=***;user=ann"),
            ("export AWS_SECRET_ACCESS_KEY='a b' key=7", "export AWS_SECRET_ACCESS_KEY=*** key=7"),
            ("curl -H 'Authorization: Bearer a.b-c' x", "curl -H 'Authorization: Bearer ***' x"),
        ] {
            assert_eq!(secrets.mask(said), quoted);
        }
    }

    #[test]
    fn a_secret_is_masked_where_a_panic_has_escaped_it() {
        let (mut secrets, value) = (Secrets::default(), r#"back\slash"quote"#);
        secrets.add(value);
        assert_eq!(secrets.mask(&format!("{value} and {value:?}")), r#"*** and "***""#);
    }

    #[test]
    fn a_long_line_keeps_both_its_ends() {
        let short = brief(&format!("at job.rs:7: `{}` is no number\nnext", "é".repeat(2100)));
        assert!(short.starts_with("at job.rs:7: `é") && short.ends_with("é` is no number\nnext") && short.len() < 520);
        assert_eq!(brief(&short), short);
    }

    #[test]
    fn a_secret_is_known_by_an_option_a_json_key_or_a_signed_url() {
        for (text, masked) in [
            ("run --api-token abcdefgh --token-file /etc/token", "run --api-token *** --token-file /etc/token"),
            (r#"{"user": "ann", "password": "a b"}"#, r#"{"user": "ann", "password": "***"}"#),
            ("https://a/f?sv=1&sig=abc%3D&se=2", "https://a/f?sv=1&sig=***&se=2"),
            ("--password is needed", "--password is needed"),
        ] {
            assert_eq!(Secrets::default().mask(text), masked);
        }
    }
}
