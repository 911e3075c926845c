//! A text file as numbered lines of UTF-8, whatever its encoding and its line ends.

use std::io::{BufRead, BufReader, Cursor, Read};

use anyhow::{Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::lanes::Load;
use super::options::Options;
use crate::format::RECORD_BYTES;

const BUFFER_BYTES: usize = 128 << 10;
const MARK: &[u8] = "\u{feff}".as_bytes();
const ADVICE: &str = "name the file's encoding with --encoding, such as windows-1252";

pub(super) struct Lines {
    reader: Box<dyn BufRead>,
    encoding: &'static Encoding,
    skip: u64,
    /// The current line, with its end.
    pub(super) line: Vec<u8>,
    pub(super) number: u64,
}

impl Lines {
    pub(super) fn new(mut input: impl Read + 'static, options: &Options) -> Result<Self> {
        let mut start = Vec::new();
        input.by_ref().take(MARK.len() as u64).read_to_end(&mut start)?;
        let encoding = Encoding::for_bom(&start).map(|(marked, _)| marked).or(options.encoding).unwrap_or(UTF_8);
        // UTF-8 is passed through and checked here, so that a file may have U+FFFD in its own right.
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding).filter(|&encoding| encoding != UTF_8))
            .utf8_passthru(true)
            .build(Cursor::new(start).chain(input));
        let reader = Box::new(BufReader::with_capacity(BUFFER_BYTES, decoded));
        Ok(Self { reader, encoding, skip: options.skip, line: Vec::new(), number: 0 })
    }

    /// Moves to the next line that is not blank, and notes that a record starts there.
    pub(super) fn start_record(&mut self, load: &mut Load) -> Result<bool> {
        loop {
            load.place.record = self.number + 1;
            if !self.read()? {
                // What is wrong from here on is in no one line.
                load.place.record = 0;
                return Ok(false);
            }
            // Files that were joined have one at each seam.
            if self.line.starts_with(MARK) {
                self.line.drain(..MARK.len());
            }
            if self.number > self.skip && !self.line.trim_ascii().is_empty() {
                return self.check().map(|()| true);
            }
        }
    }

    /// Moves to the next line, within a record.
    pub(super) fn go_on(&mut self) -> Result<bool> {
        Ok(self.read()? && self.check().map(|()| true)?)
    }

    fn read(&mut self) -> Result<bool> {
        self.line.clear();
        self.number += 1;
        loop {
            let buffer = self.reader.fill_buf()?;
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let length = end.map_or(buffer.len(), |end| end + 1);
            ensure!(self.line.len() + length <= RECORD_BYTES, "the line is longer than {} MiB", RECORD_BYTES >> 20);
            self.line.extend_from_slice(&buffer[..length]);
            self.reader.consume(length);
            if end.is_some() || length == 0 {
                break;
            }
        }
        if self.line.ends_with(b"\r") && self.reader.fill_buf()?.starts_with(b"\n") {
            self.line.push(b'\n');
            self.reader.consume(1);
        }
        Ok(!self.line.is_empty())
    }

    fn check(&self) -> Result<()> {
        let name = self.encoding.name();
        if self.number == self.skip + 1 && self.line.iter().filter(|&&byte| byte == 0).count() * 3 > self.line.len() {
            bail!("it is full of zero bytes; if it is UTF-16, give --encoding utf-16le or utf-16be");
        }
        match str::from_utf8(&self.line) {
            Err(error) => bail!("the byte 0x{:02X} is not valid in {name}; {ADVICE}", self.line[error.valid_up_to()]),
            // That is what the decoder makes of them.
            Ok(text) if self.encoding != UTF_8 && text.contains(char::REPLACEMENT_CHARACTER) => {
                bail!("it has bytes that are not valid in {name}; {ADVICE}")
            }
            Ok(_) => Ok(()),
        }
    }
}
