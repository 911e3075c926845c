//! Rows, written straight into the chunks of a reply.

use bytes::Bytes;
use hyper::StatusCode;
use prost::encoding::{encode_varint, encoded_len_varint};
use seiwal_client::{Cell, Row};
use seiwal_model::printable;

use super::{base64, xml};
use crate::fault::{Fault, Result};
use crate::http::Media;

/// A frame's length has two bytes, which Java reads as signed. Only a single cell may take it past this.
const FRAME_BYTES: usize = i16::MAX as usize;
/// As HBase has it.
const FRAME_ROWS: usize = 10;

/// The text around the fields: before a row's key, after it, the same for a cell's column, and so on.
struct Marks {
    row: [&'static str; 3],
    cell: [&'static str; 4],
    between: &'static str,
}

const JSON: Marks = Marks {
    row: [r#"{"key":""#, r#"","Cell":["#, "]}"],
    cell: [r#"{"column":""#, r#"","timestamp":"#, r#","$":""#, r#""}"#],
    between: ",",
};

const XML: Marks = Marks {
    row: [r#"<Row key=""#, r#"">"#, "</Row>"],
    cell: [r#"<Cell column=""#, r#"" timestamp=""#, r#"">"#, "</Cell>"],
    between: "",
};

pub(crate) struct CellWriter {
    pub(crate) media: Media,
    /// Whether protobuf is a series of messages, each after its length, as in a stateless scan.
    is_framed: bool,
    out: Vec<u8>,
    has_rows: bool,
    /// Where the open frame's length is, and its rows so far.
    frame: Option<(usize, usize)>,
    column: Vec<u8>,
}

impl CellWriter {
    pub(crate) fn new(media: Media) -> Self {
        Self { media, is_framed: false, out: Vec::new(), has_rows: false, frame: None, column: Vec::new() }
    }

    pub(crate) fn framed(media: Media) -> Self {
        Self { is_framed: true, ..Self::new(media) }
    }

    pub(crate) fn has_rows(&self) -> bool {
        self.has_rows
    }

    pub(crate) fn buffered(&self) -> usize {
        self.out.len()
    }

    pub(crate) fn add(&mut self, row: &Row) -> Result<()> {
        let cell_bytes = |cell: &Cell| (cell.family.len() + cell.qualifier.len() + cell.value.len()) * 4 / 3 + 64;
        self.out.reserve(128 + row.key.len() * 4 / 3 + row.cells.iter().map(cell_bytes).sum::<usize>());
        match self.media {
            Media::Json => self.add_text(&JSON, &[r#"{"Row":["#], row),
            Media::Xml => self.add_text(&XML, &[xml::PROLOG, "<CellSet>"], row),
            _ if self.is_framed => self.add_framed(row)?,
            _ => write_row(&mut self.out, &row.key, &row.cells),
        }
        self.has_rows = true;
        Ok(())
    }

    /// What has been written, of which more is to come. It stops one byte short of a row's end, so that a reply that
    /// is cut off does not parse, even where HTTP cannot say that it was.
    pub(crate) fn take(&mut self) -> Bytes {
        self.frame = None;
        let mut next = Vec::with_capacity(self.out.len().min(2 << 20));
        next.extend(self.out.pop());
        std::mem::replace(&mut self.out, next).into()
    }

    pub(crate) fn finish(mut self) -> Bytes {
        match (self.media, self.has_rows) {
            (Media::Json, true) => self.push("]}"),
            (Media::Json, false) => self.push(r#"{"Row":[]}"#),
            (Media::Xml, true) => self.push("</CellSet>"),
            (Media::Xml, false) => [xml::PROLOG, "<CellSet/>"].iter().for_each(|text| self.push(text)),
            _ => {}
        }
        self.out.into()
    }

    fn push(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }

    #[inline(always)]
    fn add_text(&mut self, marks: &Marks, opening: &[&str], row: &Row) {
        if self.has_rows {
            self.push(marks.between);
        } else {
            opening.iter().for_each(|text| self.push(text));
        }
        self.push(marks.row[0]);
        base64::append(&mut self.out, &row.key);
        self.push(marks.row[1]);
        for (index, cell) in row.cells.iter().enumerate() {
            if index > 0 {
                self.push(marks.between);
            }
            self.column.clear();
            write_column(&mut self.column, cell);
            self.push(marks.cell[0]);
            base64::append(&mut self.out, &self.column);
            self.push(marks.cell[1]);
            self.push(itoa::Buffer::new().format(cell.timestamp));
            self.push(marks.cell[2]);
            base64::append(&mut self.out, &cell.value);
            self.push(marks.cell[3]);
        }
        self.push(marks.row[2]);
    }

    /// A row that no frame can hold is written as several with the same key.
    fn add_framed(&mut self, row: &Row) -> Result<()> {
        let mut rest = &row.cells[..];
        while !rest.is_empty() {
            let mut bytes = field_bytes(row.key.len());
            let fitting = rest.iter().take_while(|cell| {
                bytes += field_bytes(cell_bytes(cell));
                field_bytes(bytes) <= FRAME_BYTES
            });
            let piece;
            (piece, rest) = rest.split_at(fitting.count().max(1));
            let bytes = field_bytes(row_bytes(&row.key, piece));
            let has_room = |&(start, rows): &(usize, usize)| {
                rows < FRAME_ROWS && self.out.len() - start - 2 + bytes <= FRAME_BYTES
            };
            let (start, rows) = self.frame.filter(has_room).unwrap_or((self.out.len(), 0));
            if rows == 0 {
                self.out.extend([0; 2]);
            }
            write_row(&mut self.out, &row.key, piece);
            let length = u16::try_from(self.out.len() - start - 2).map_err(|_| {
                let row = printable(&row.key);
                let cause =
                    format!("a cell of row '{row}' is over the 64 KiB of a protobuf frame; use a scanner or JSON");
                Fault::new(StatusCode::NOT_ACCEPTABLE, cause)
            })?;
            self.out[start..start + 2].copy_from_slice(&length.to_be_bytes());
            self.frame = Some((start, rows + 1));
        }
        Ok(())
    }
}

fn write_column(out: &mut Vec<u8>, cell: &Cell) {
    out.extend_from_slice(&cell.family);
    out.push(b':');
    out.extend_from_slice(&cell.qualifier);
}

/// A row is field 1 of its set. Its key is field 1, and each cell field 2, numbered within as `SentCell` is.
fn write_row(out: &mut Vec<u8>, key: &[u8], cells: &[Cell]) {
    open_field(out, 1, row_bytes(key, cells));
    open_field(out, 1, key.len());
    out.extend_from_slice(key);
    for cell in cells {
        open_field(out, 2, cell_bytes(cell));
        open_field(out, 2, column_bytes(cell));
        write_column(out, cell);
        out.push(3 << 3);
        encode_varint(cell.timestamp as u64, out);
        open_field(out, 4, cell.value.len());
        out.extend_from_slice(&cell.value);
    }
}

fn open_field(out: &mut Vec<u8>, tag: u8, bytes: usize) {
    out.push(tag << 3 | 2);
    encode_varint(bytes as u64, out);
}

fn field_bytes(content: usize) -> usize {
    1 + encoded_len_varint(content as u64) + content
}

fn column_bytes(cell: &Cell) -> usize {
    cell.family.len() + 1 + cell.qualifier.len()
}

fn cell_bytes(cell: &Cell) -> usize {
    field_bytes(column_bytes(cell)) + 1 + encoded_len_varint(cell.timestamp as u64) + field_bytes(cell.value.len())
}

fn row_bytes(key: &[u8], cells: &[Cell]) -> usize {
    field_bytes(key.len()) + cells.iter().map(|cell| field_bytes(cell_bytes(cell))).sum::<usize>()
}
