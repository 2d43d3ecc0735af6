//! Reads and writes one table of text in an SQLite file, as pre-commit keeps its list of clones.
//! That is too little to link all of SQLite for. See <https://www.sqlite.org/fileformat2.html>.

const MAGIC: &[u8] = b"SQLite format 3\0";
/// The length of the file's header, which is on the first page.
const HEADER: usize = 100;
const INTERIOR_PAGE: u8 = 5;
const LEAF_PAGE: u8 = 13;
/// The size of the pages that are written. The rows must fit in one.
const PAGE: usize = 1 << 16;

/// A row's values. An integer is given by its big-endian bytes.
pub type Row = Vec<Vec<u8>>;

/// `None` if the file is damaged, or has no such table.
pub fn read_table(file: &[u8], name: &str) -> Option<Vec<Row>> {
    let header = file.get(..HEADER).filter(|header| header.starts_with(MAGIC))?;
    let page_size = match number(&header[16..18]) {
        1 => PAGE,
        size => size,
    };
    let usable = page_size.checked_sub(header[20].into()).filter(|usable| *usable >= 480)?;
    let pages = Pages { file, page_size, usable };
    let schema = pages.rows(1)?;
    let is_wanted = |row: &&Row| row.len() > 3 && row[0] == b"table" && row[1] == name.as_bytes();
    pages.rows(number(&schema.iter().find(is_wanted)?[3]))
}

struct Pages<'a> {
    file: &'a [u8],
    page_size: usize,
    usable: usize,
}

impl Pages<'_> {
    fn page(&self, number: usize) -> Option<&[u8]> {
        self.file.chunks_exact(self.page_size).nth(number.checked_sub(1)?)?.get(..self.usable)
    }

    fn rows(&self, root: usize) -> Option<Vec<Row>> {
        let (mut rows, mut waiting) = (Vec::new(), vec![root]);
        // Cells do not overlap, so a file whose rows are larger than itself has a loop.
        let mut room = self.file.len();
        while let Some(current) = waiting.pop() {
            let page = self.page(current)?;
            let header = &page[if current == 1 { HEADER } else { 0 }..];
            let pointers = match header[0] {
                LEAF_PAGE => &header[8..],
                INTERIOR_PAGE => {
                    waiting.push(number(&header[8..12]));
                    &header[12..]
                }
                _ => return None,
            };
            room = room.checked_sub(8)?;
            for pointer in pointers.get(..2 * number(&header[3..5]))?.chunks(2) {
                let cell = page.get(number(pointer)..)?;
                room = room.checked_sub(2)?;
                if header[0] == INTERIOR_PAGE {
                    waiting.push(number(cell.get(..4)?));
                } else {
                    let record = self.record(cell)?;
                    room = room.checked_sub(record.len())?;
                    rows.push(values(&record)?);
                }
            }
        }
        Some(rows)
    }

    /// The record in a leaf's cell, with its rest from the overflow pages.
    fn record(&self, mut cell: &[u8]) -> Option<Vec<u8>> {
        let size = varint(&mut cell).filter(|size| *size <= self.file.len())?;
        let _row_id = varint(&mut cell)?;
        let (most, least) = (self.usable - 35, (self.usable - 12) * 32 / 255 - 23);
        if size <= most {
            return cell.get(..size).map(Vec::from);
        }
        let fitting = least + (size - least) % (self.usable - 4);
        let (start, mut next) =
            cell.split_at_checked(if fitting <= most { fitting } else { least })?;
        let mut record = start.to_vec();
        while record.len() < size {
            next = self.page(number(next.get(..4)?))?;
            record.extend(&next[4..]);
        }
        record.truncate(size);
        Some(record)
    }
}

fn values(record: &[u8]) -> Option<Row> {
    let mut rest = record;
    let header_size = varint(&mut rest)?;
    let mut types = record.get(record.len() - rest.len()..header_size)?;
    let (mut data, mut row) = (&record[header_size..], Row::new());
    while !types.is_empty() {
        let size = match varint(&mut types)? {
            integer @ 0..=4 => integer,
            5 => 6,
            6 | 7 => 8,
            8..=11 => 0,
            text => (text - 12) / 2,
        };
        row.push(data.split_off(..size)?.into());
    }
    Some(row)
}

fn number(big_endian: &[u8]) -> usize {
    big_endian.iter().fold(0, |number, &byte| number << 8 | usize::from(byte))
}

/// Takes a number of seven bits to the byte. The nine-byte form is larger than any here.
fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let length = bytes.iter().take(8).position(|byte| byte & 0x80 == 0)? + 1;
    let digits = bytes.split_off(..length)?;
    Some(digits.iter().fold(0, |number, &byte| number << 7 | usize::from(byte & 0x7f)))
}

fn as_varint(number: usize) -> Vec<u8> {
    let shifts = (1..8).rev().map(|digit| 7 * digit).filter(|shift| number >> shift != 0);
    shifts.map(|shift| (number >> shift) as u8 | 0x80).chain([number as u8 & 0x7f]).collect()
}

/// A file with one table, which has no index. `None` if the rows do not fit.
pub fn write_table(name: &str, columns: &str, rows: &[Row]) -> Option<Vec<u8>> {
    let text = |value: &[u8]| (13 + 2 * value.len(), value.to_vec());
    let sql = format!("CREATE TABLE {name} ({columns})");
    let second_page = (1, vec![2]);
    let name = text(name.as_bytes());
    let schema = vec![text(b"table"), name.clone(), name, second_page, text(sql.as_bytes())];
    let mut file = leaf_page(HEADER, [schema].into_iter())?;
    file[..MAGIC.len()].copy_from_slice(MAGIC);
    // The page size, the format's versions, no reserved bytes, and the fixed payload fractions.
    file[16..24].copy_from_slice(&[0, 1, 1, 1, 0, 64, 32, 32]);
    // The number of pages, the schema's version and format, and UTF-8.
    for (offset, value) in [(28, 2_u32), (40, 1), (44, 4), (56, 1)] {
        file[offset..offset + 4].copy_from_slice(&value.to_be_bytes());
    }
    let records = rows.iter().map(|row| row.iter().map(|value| text(value)).collect());
    file.extend(leaf_page(0, records)?);
    Some(file)
}

/// Each value comes with its serial type. The page's own header begins at `start`.
fn leaf_page(start: usize, rows: impl Iterator<Item = Vec<(usize, Vec<u8>)>>) -> Option<Vec<u8>> {
    let (mut page, mut pointers, mut end) = (vec![0; PAGE], Vec::new(), PAGE);
    for (index, row) in rows.enumerate() {
        let types: Vec<_> = row.iter().flat_map(|(kind, _)| as_varint(*kind)).collect();
        let mut record = [as_varint(types.len() + 1), types].concat();
        record.extend(row.iter().flat_map(|(_, value)| value));
        let cell = [as_varint(record.len()), as_varint(index + 1), record].concat();
        // The margin keeps a record below the size at which it would overflow.
        end = end.checked_sub(cell.len()).filter(|end| *end > start + pointers.len() + 64)?;
        page[end..end + cell.len()].copy_from_slice(&cell);
        pointers.extend((end as u16).to_be_bytes());
    }
    let (count, content) = ((pointers.len() / 2) as u16, end as u16);
    let header = [&[LEAF_PAGE, 0, 0], &count.to_be_bytes()[..], &content.to_be_bytes(), &[0]];
    let header = [header.concat(), pointers].concat();
    page[start..start + header.len()].copy_from_slice(&header);
    Some(page)
}

#[cfg(all(test, feature = "real-tools"))]
mod tests {
    use std::path::Path;

    use super::*;

    fn sqlite3(file: &Path, sql: &str) -> String {
        let output = std::process::Command::new("sqlite3").arg(file).arg(sql).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[test]
    fn sqlites_own_table_is_read_and_damage_never_panics() {
        let file = tempfile::NamedTempFile::new().unwrap();
        sqlite3(
            file.path(),
            "PRAGMA page_size = 512; CREATE TABLE other (a); CREATE TABLE t (a TEXT PRIMARY KEY);
            WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 40)
            INSERT INTO t SELECT printf('%.*c', i * 31, 'x') FROM n",
        );
        let mut bytes = std::fs::read(file.path()).unwrap();
        let mut rows = read_table(&bytes, "t").unwrap();
        rows.sort();
        assert_eq!(rows, Vec::from_iter((1..=40).map(|i| vec![vec![b'x'; i * 31]])));
        for offset in 0..2048 {
            let before = std::mem::replace(&mut bytes[offset], [0, 4, 0xff][offset % 3]);
            read_table(&bytes, "t");
            bytes[offset] = before;
        }
        assert_eq!(read_table(&bytes[..2048], "t"), None);
    }

    #[test]
    fn sqlite_reads_and_extends_a_written_table() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let rows = [vec![b"a".to_vec(), vec![b'x'; 300]], vec![b"b".to_vec(), Vec::new()]];
        std::fs::write(&file, write_table("t", "a TEXT, b TEXT", &rows).unwrap()).unwrap();
        let sql =
            "PRAGMA integrity_check; INSERT INTO t VALUES ('c', 'd'); SELECT a, length(b) FROM t";
        assert_eq!(sqlite3(file.path(), sql), "ok\na|300\nb|0\nc|1\n");
        assert_eq!(write_table("t", "a", &[vec![vec![0; PAGE - 40]]]), None);
    }
}
