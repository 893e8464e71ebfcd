//! Finding the exception that ended a program, which stack frames and Spark's own log push out of the last lines.

const LINES: usize = 8;
const LINE_BYTES: usize = 600;

pub fn java(output: &str) -> Option<String> {
    let lines = from_last(output, "Exception in thread \"main\" ")?;
    let causes = lines[1..].iter().filter(|line| line.starts_with("Caused by: "));
    Some(join(lines.iter().take(1).chain(causes).copied()))
}

pub fn python(output: &str) -> Option<String> {
    let lines = from_last(output, "Traceback (most recent call last):")?;
    let is_message = |line: &&str| line.starts_with(|first: char| !first.is_whitespace());
    // The message of a worker's exception is indented as a whole, below that of the driver's.
    let is_nested = |line: &&str| line.split(": ").next().is_some_and(|kind| kind.ends_with("Error"));
    Some(join(lines[1..].iter().copied().filter(|line| is_message(line) || is_nested(line)).map(str::trim)))
}

fn from_last<'a>(output: &'a str, start: &str) -> Option<Vec<&'a str>> {
    let mut lines: Vec<&str> = output.lines().collect();
    Some(lines.split_off(lines.iter().rposition(|line| line.starts_with(start))?))
}

fn join<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let mut kept: Vec<&str> = Vec::new();
    for line in lines.map(|line| &line[..line.floor_char_boundary(LINE_BYTES)]) {
        if kept.len() < LINES && !kept.contains(&line) {
            kept.push(line);
        }
    }
    kept.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exception_is_its_messages_without_the_frames_or_the_log_around_it() {
        let log = "INFO up\nException in thread \"main\" a.Outer: no\n\tat a.B(B.java:1)\nCaused by: a.Inner: disk\n\
                   \t... 3 more\nINFO Shutdown hook called\n";
        assert_eq!(java(log).unwrap(), "Exception in thread \"main\" a.Outer: no\nCaused by: a.Inner: disk");
        let printed =
            "rows=3\nTraceback (most recent call last):\n  File \"job.py\", line 1\n    f()\nValueError: bad\n";
        assert_eq!(python(printed).unwrap(), "ValueError: bad");
        assert_eq!((java(printed), python(log)), (None, None));
    }
}
