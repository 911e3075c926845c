//! The part of Ruby in which HBase shell commands are written: a name, then strings, numbers, lists and hashes.

use std::fmt;

use anyhow::{Result, bail, ensure};

use super::output::escaped;

const MOST_NESTED: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Value {
    /// A string, a symbol or a constant.
    Text(Vec<u8>),
    Number(i64),
    Flag(bool),
    List(Vec<Value>),
    Hash(Vec<(String, Value)>),
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Statement {
    pub(super) name: String,
    pub(super) arguments: Vec<Value>,
}

/// The input ends where more must follow, which may be on the next line.
#[derive(Debug)]
pub(super) struct Unfinished(&'static str);

impl fmt::Display for Unfinished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the input ends where {} should follow", self.0)
    }
}

impl std::error::Error for Unfinished {}

/// Statements end at a newline or a semicolon.
pub(super) fn parse(text: &[u8]) -> Result<Vec<Statement>> {
    let (mut parser, mut statements) = (Parser { rest: text }, Vec::new());
    loop {
        parser.skip(true);
        if parser.rest.is_empty() {
            return Ok(statements);
        }
        if !parser.take(";") {
            statements.push(parser.statement()?);
        }
    }
}

struct Parser<'t> {
    rest: &'t [u8],
}

impl Parser<'_> {
    fn expected(&self, what: &'static str) -> anyhow::Error {
        let found = String::from_utf8_lossy(self.rest.split(|&byte| byte == b'\n').next().unwrap_or_default());
        match found.chars().next() {
            None if self.rest.is_empty() => Unfinished(what).into(),
            Some('\r') => anyhow::anyhow!("a line ends in a carriage return alone; save the file with LF or CRLF"),
            Some('‘' | '’' | '“' | '”') => {
                anyhow::anyhow!("use straight quotes, not typographic ones, at {found}")
            }
            _ => anyhow::anyhow!(
                "expected {what} at {:.40}",
                if found.is_empty() { "the end of the line" } else { found.trim_end() }
            ),
        }
    }

    /// Passes over spaces and comments, and over newlines if they are allowed here.
    fn skip(&mut self, newlines: bool) {
        loop {
            self.rest = match self.rest {
                [b'\r', b'\n', ..] => &self.rest[1..],
                [b' ' | b'\t', rest @ ..] | [0xC2, 0xA0, rest @ ..] => rest,
                [b'\n', rest @ ..] if newlines => rest,
                [b'\\', b'\n', rest @ ..] | [b'\\', b'\r', b'\n', rest @ ..] if !rest.is_empty() => rest,
                [b'#', rest @ ..] => &rest[rest.iter().take_while(|byte| !b"\r\n".contains(byte)).count()..],
                _ => return,
            };
        }
    }

    fn take(&mut self, token: &str) -> bool {
        self.skip(false);
        self.rest.strip_prefix(token.as_bytes()).map(|rest| self.rest = rest).is_some()
    }

    fn word(&mut self) -> String {
        let length = self.rest.iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'_').count();
        String::from_utf8_lossy(self.rest.split_off(..length).unwrap_or_default()).into_owned()
    }

    fn is_at_end(&mut self) -> bool {
        self.skip(false);
        matches!(self.rest, [] | [b'\n' | b';', ..])
    }

    fn statement(&mut self) -> Result<Statement> {
        let name = self.word();
        ensure!(!name.is_empty(), self.expected("a command"));
        let arguments = match () {
            () if self.take("(") => self.items(Some(")"), 0)?,
            () if self.is_at_end() => Vec::new(),
            () => self.items(None, 0)?,
        };
        if matches!(self.rest, b"\\\n" | b"\\\r\n") {
            bail!(Unfinished("the rest of the line"));
        }
        if self.is_at_end() { Ok(Statement { name, arguments }) } else { Err(self.expected("a comma")) }
    }

    /// Values between commas. A run of `KEY => value` makes one hash.
    fn items(&mut self, closing: Option<&'static str>, depth: usize) -> Result<Vec<Value>> {
        ensure!(depth <= MOST_NESTED, "lists and hashes are nested more than {MOST_NESTED} deep");
        let (mut items, mut pairs) = (Vec::new(), Vec::new());
        loop {
            self.skip(true);
            if closing.is_some_and(|closing| self.take(closing)) {
                break;
            }
            match self.value(depth)? {
                Value::Text(key) if self.take("=>") => {
                    self.skip(true);
                    pairs.push((String::from_utf8_lossy(&key).into_owned(), self.value(depth)?));
                }
                _ if !pairs.is_empty() => return Err(self.expected("=>")),
                value => items.push(value),
            }
            self.skip(closing.is_some());
            match closing {
                _ if self.take(",") => {}
                Some(closing) if !self.take(closing) => return Err(self.expected("a comma or a closing bracket")),
                _ => break,
            }
        }
        items.extend((!pairs.is_empty()).then_some(Value::Hash(pairs)));
        Ok(items)
    }

    fn value(&mut self, depth: usize) -> Result<Value> {
        if let Some(quote) = ["'", "\""].into_iter().find(|quote| self.take(quote)) {
            return self.string(quote.as_bytes()[0]).map(Value::Text);
        }
        if self.take("[") {
            return self.items(Some("]"), depth + 1).map(Value::List);
        }
        if self.take("{") {
            let start = self.rest;
            return match &mut self.items(Some("}"), depth + 1)?[..] {
                [] => Ok(Value::Hash(Vec::new())),
                [Value::Hash(pairs)] => Ok(Value::Hash(std::mem::take(pairs))),
                _ => Err(Self { rest: start }.expected("KEY => value")),
            };
        }
        let start = Self { rest: self.rest };
        let (is_symbol, sign) = (self.take(":"), if self.take("-") { "-" } else { "" });
        match self.word() {
            word if word.starts_with(|first: char| first.is_ascii_digit()) => {
                // Ruby would read a leading zero as octal, and a dot as a fraction, which is seldom what was meant.
                let is_plain = (word == "0" || !word.starts_with('0')) && !self.rest.starts_with(b".");
                let number = format!("{sign}{word}").replace('_', "").parse().ok().filter(|_| is_plain);
                number.map(Value::Number).ok_or_else(|| start.expected("a whole number, or a string in quotes"))
            }
            word if word == "true" || word == "false" => Ok(Value::Flag(word == "true")),
            word if sign.is_empty() && !word.is_empty() && (is_symbol || word == word.to_uppercase()) => {
                Ok(Value::Text(word.into()))
            }
            word if word.is_empty() => Err(start.expected("a value")),
            _ => Err(start.expected("a string in quotes")),
        }
    }

    fn string(&mut self, quote: u8) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        loop {
            let (byte, rest) = match self.rest {
                [] | [b'\\'] => bail!(Unfinished("a closing quote")),
                [end, rest @ ..] if *end == quote => {
                    self.rest = rest;
                    return Ok(text);
                }
                [b'\\', next, rest @ ..] if *next == quote || *next == b'\\' => (*next, rest),
                [b'\\', rest @ ..] if quote == b'"' => escape(rest)?,
                [b'#', b'{', ..] if quote == b'"' => {
                    bail!("#{{...}} is not evaluated; to keep it as it is, use single quotes")
                }
                [b'\r', b'\n', rest @ ..] => (b'\n', rest),
                [byte, rest @ ..] => (*byte, rest),
            };
            text.push(byte);
            self.rest = rest;
        }
    }
}

/// The byte that what follows a backslash stands for, and the text after it.
fn escape(text: &[u8]) -> Result<(u8, &[u8])> {
    let (digits, radix, most) = if text[0] == b'x' { (&text[1..], 16, 2) } else { (text, 8, 3) };
    let (number, rest) =
        digits.split_at(digits.iter().take(most).take_while(|&&byte| char::from(byte).is_digit(radix)).count());
    if let Ok(byte) = u8::from_str_radix(str::from_utf8(number)?, radix) {
        return Ok((byte, rest));
    }
    let byte = match text[0] {
        b'n' => b'\n',
        b't' => b'\t',
        b'r' => b'\r',
        plain if !plain.is_ascii_alphanumeric() => plain,
        other => bail!("\\{} is not an escape; use \\xNN, or single quotes", escaped(&[other])),
    };
    Ok((byte, &text[1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(text: impl AsRef<[u8]>) -> Value {
        Value::Text(text.as_ref().into())
    }

    #[test]
    fn the_ways_to_write_a_command_mean_the_same() {
        let options =
            vec![("COLUMNS".into(), Value::List(vec![text("f:a"), text("g")])), ("LIMIT".into(), Value::Number(1000))];
        let expected = [Statement { name: "scan".into(), arguments: vec![text("t"), Value::Hash(options)] }];
        for typed in [
            "scan 't', {COLUMNS => ['f:a', 'g'], LIMIT => 1000}",
            "scan\"t\",COLUMNS=>[\"f:a\",'g',],'LIMIT'=>1_000;\r\n",
            "\n  scan('t', { # all of g\n COLUMNS =>\n ['f:a',\n 'g'],\n :LIMIT => 1000\n}) # done",
            "scan\u{a0}'t',\r\n COLUMNS => ['f:a', 'g'] \\\n, LIMIT => 1000",
        ] {
            assert_eq!(parse(typed.as_bytes()).unwrap(), expected, "{typed}");
        }
    }

    #[test]
    fn only_double_quotes_have_escapes() {
        let parsed = parse(br#"put "\x00\xfFa\n\0\101\"\#{", '\x00\'\\#{'"#).unwrap();
        assert_eq!(parsed[0].arguments, [text(b"\0\xFFa\n\0A\"#{"), text(r"\x00'\#{")]);
    }

    #[test]
    fn a_mistake_is_named_and_told_from_a_command_that_goes_on() {
        for unfinished in ["put 't',\n", "put 't\n", "scan 't', {A => 1\n", "scan 't', A =>\n", "put 't' \\\n"] {
            assert!(parse(unfinished.as_bytes()).unwrap_err().is::<Unfinished>(), "{unfinished}");
        }
        for (wrong, cause) in [
            ("get ‘t’\n", "typographic"),
            ("# old Mac\rlist\r", "carriage return"),
            ("get users\n", "in quotes at users"),
            ("put 't' 'r'\n", "a comma at 'r'"),
            ("put 007\n", "at 007"),
            ("put 1.5\n", "at 1.5"),
            ("scan {'a'}\n", "KEY => value"),
            ("put \"#{x}\"\n", "not evaluated"),
            (&"x [".replace('[', &"[".repeat(10_000)), "nested"),
        ] {
            let error = parse(wrong.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(cause), "{wrong}: {error}");
        }
    }
}
