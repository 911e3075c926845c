//! Java's regular expressions, rewritten where `fancy-regex` would read them differently.

use std::borrow::Cow;

use fancy_regex::Regex;

// The flags of java.util.regex.Pattern.
const CASE_INSENSITIVE: i32 = 0x02;
const MULTILINE: i32 = 0x08;
const LITERAL: i32 = 0x10;
const DOTALL: i32 = 0x20;
const UNICODE_CASE: i32 = 0x40;

const LINE_ENDS: &str = r"\n\r\x{85}\x{2028}\x{2029}";

#[derive(Clone, Debug)]
pub struct Pattern {
    regex: Regex,
    /// Whether values are read as ISO-8859-1 rather than UTF-8.
    latin1: bool,
}

impl Pattern {
    /// A pattern with none of Java's flags, for UTF-8 text, that must match all of it.
    pub fn whole(source: &str) -> Result<Self, String> {
        Self::new(&format!(r"\A(?:{source})\z"), 0, "UTF-8")
    }

    pub fn new(source: &str, flags: i32, charset: &str) -> Result<Self, String> {
        let latin1 = match charset.to_ascii_uppercase().as_str() {
            "UTF-8" => false,
            "ISO-8859-1" => true,
            _ => return Err(format!("a regular expression over the charset {charset} is not supported")),
        };
        let unknown = flags & !(CASE_INSENSITIVE | MULTILINE | LITERAL | DOTALL | UNICODE_CASE);
        if unknown != 0 {
            return Err(format!("the regular expression flags {unknown:#x} are not supported"));
        }
        let body = if flags & LITERAL == 0 { translate(source, flags)? } else { fancy_regex::escape(source).into() };
        let case = if flags & CASE_INSENSITIVE == 0 { "" } else { "(?i)" };
        let dot = if flags & DOTALL == 0 { "" } else { "(?s)" };
        let regex = Regex::new(&format!("{case}{dot}{body}"));
        Ok(Self {
            regex: regex.map_err(|error| format!("the regular expression '{source}' is refused: {error}"))?,
            latin1,
        })
    }

    pub fn is_found_in(&self, value: &[u8]) -> Result<bool, String> {
        let text: Cow<'_, str> = if self.latin1 {
            value.iter().map(|&byte| char::from(byte)).collect()
        } else {
            String::from_utf8_lossy(value)
        };
        self.regex.is_match(&*text).map_err(|error| format!("the regular expression gave up: {error}"))
    }
}

/// Java's shorthand classes hold only ASCII, and its lines end in more ways than with a line feed.
fn translate(source: &str, mut flags: i32) -> Result<String, String> {
    let at_last_line_end = format!(r"(?=(?:\r\n|[{LINE_ENDS}])?\z)");
    let mut out = String::new();
    let mut class_depth = 0;
    let mut rest = source.chars();
    while let Some(c) = rest.next() {
        match c {
            '\\' => match rest.next().ok_or("a regular expression ends in a backslash")? {
                'Q' => {
                    let (quoted, after) = rest.as_str().split_once(r"\E").unwrap_or((rest.as_str(), ""));
                    out.extend(quoted.chars().map(|c| format!(r"\x{{{:x}}}", u32::from(c))));
                    rest = after.chars();
                }
                c @ ('d' | 'w' | 's' | 'D' | 'W' | 'S') => {
                    let not = if c.is_ascii_uppercase() { "^" } else { "" };
                    let members = match c.to_ascii_lowercase() {
                        'd' => "0-9",
                        'w' => "0-9A-Za-z_",
                        _ => r" \t-\r",
                    };
                    out += &format!("[{not}{members}]");
                }
                'Z' => out += &at_last_line_end,
                c @ ('<' | '>') => out.push(c),
                c @ ('p' | 'P') => {
                    let braced = rest.as_str().strip_prefix('{').and_then(|text| text.split_once('}'));
                    let (name, after) = braced.ok_or(r"\p in a regular expression needs a name in braces")?;
                    out += &named_class(name, c == 'P')?;
                    rest = after.chars();
                }
                c @ ('h' | 'H' | 'v' | 'V' | '0') => {
                    return Err(format!(r"\{c} in the regular expression '{source}' is not supported"));
                }
                c => out.extend(['\\', c]),
            },
            '[' | ']' => {
                class_depth = if c == '[' { class_depth + 1 } else { (class_depth - 1).max(0) };
                out.push(c);
            }
            '(' if class_depth == 0 && rest.as_str().starts_with('?') => {
                let inline: String =
                    rest.clone().skip(1).take_while(|c| c.is_ascii_alphabetic() || *c == '-').collect();
                let is_global = rest.as_str()[1 + inline.len()..].starts_with(')') && out.is_empty();
                if inline.chars().any(|c| c != 'i' && c != '-')
                    && !(is_global && inline.chars().all(|c| "ims".contains(c)))
                {
                    return Err(format!(
                        "the inline flags '{inline}' in the regular expression '{source}' are not supported"
                    ));
                }
                flags |=
                    if inline.contains('s') { DOTALL } else { 0 } | if inline.contains('m') { MULTILINE } else { 0 };
                out.push(c);
            }
            '.' if class_depth == 0 && flags & DOTALL == 0 => out += &format!("[^{LINE_ENDS}]"),
            '^' if class_depth == 0 && flags & MULTILINE != 0 => out += &format!(r"(?<![^{LINE_ENDS}])(?!\z)"),
            '$' if class_depth == 0 && flags & MULTILINE != 0 => out += &format!("(?![^{LINE_ENDS}])"),
            '$' if class_depth == 0 => out += &at_last_line_end,
            c => out.push(c),
        }
    }
    Ok(out)
}

/// A POSIX class, which in Java holds only ASCII, or a general category of Unicode.
fn named_class(name: &str, is_negated: bool) -> Result<String, String> {
    const POSIX: &str = "Lower Upper ASCII Alpha Digit Alnum Punct Graph Print Blank Cntrl XDigit Space";
    let members = match name {
        _ if POSIX.split(' ').any(|known| known == name) => format!("[:{}:]", name.to_lowercase()),
        _ if name.len() <= 2 => format!(r"\p{{{name}}}"),
        _ => return Err(format!(r"\p{{{name}}} in a regular expression is not supported")),
    };
    Ok(format!("[{}{members}]", if is_negated { "^" } else { "" }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_do_in_java() {
        for (source, flags, text, found) in [
            (r"^\d+$", DOTALL, "123", true),
            (r"^\d+$", DOTALL, "123\n", true),
            (r"^\d+$", DOTALL, "123\n4", false),
            (r"^\d+$", MULTILINE, "a\r123\n4x", true),
            (r"\d", 0, "٣", false),
            (r"[^\w]", 0, "é", true),
            ("a.b", 0, "a\rb", false),
            ("(?s)a.b", 0, "a\rb", true),
            (r"\Qa.b\E+", 0, "axb", false),
            (r"(a+)-\1(?!x)", CASE_INSENSITIVE, "AA-AA", true),
            ("[.$]", 0, "a", false),
            (r"^\P{Alpha}\p{L}[\p{Digit}x]$", 0, "éé1", true),
        ] {
            let pattern = Pattern::new(source, flags, "UTF-8").unwrap();
            assert_eq!(pattern.is_found_in(text.as_bytes()), Ok(found), "{source} in {text:?}");
        }
    }

    #[test]
    fn what_would_cost_too_much_is_refused() {
        let too_large = Pattern::new("((a{1000}){1000}){1000}", 0, "UTF-8").unwrap_err();
        assert!(too_large.contains("is refused"), "{too_large}");
        let endless = Pattern::new(r"(a*)*\1b", 0, "UTF-8").unwrap().is_found_in(&[b'a'; 100]).unwrap_err();
        assert!(endless.contains("gave up"), "{endless}");
    }

    #[test]
    fn what_would_be_misread_is_refused() {
        for source in [r"\h", r"\p{InGreek}", "a(?s).", "(", "\\"] {
            assert!(Pattern::new(source, 0, "UTF-8").is_err(), "{source}");
        }
    }
}
