//! A page's header, in Thrift's compact protocol. The parquet crate does not make its parser public.

/// No size or count passes this, so the decoders' positions fit 32 bits.
const LARGEST: i64 = 1 << 30;
const DEEPEST: u32 = 4;

/// Parquet's codes for encodings.
pub(super) mod encoding {
    pub const PLAIN: u64 = 0;
    pub const PLAIN_DICTIONARY: u64 = 2;
    pub const RLE: u64 = 3;
    pub const DELTA_BYTE_ARRAY: u64 = 7;
    pub const RLE_DICTIONARY: u64 = 8;
    pub const BYTE_STREAM_SPLIT: u64 = 9;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Header {
    pub own_bytes: u64,
    /// The size in the file of the page that follows the header.
    pub stored_bytes: u64,
    pub uncompressed_bytes: u64,
    pub values: u64,
    pub encoding: u64,
    /// The CRC-32 of the stored bytes.
    pub checksum: Option<u32>,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Dictionary,
    /// Its levels are compressed with its values.
    Version1 {
        definition_encoding: u64,
        repetition_encoding: u64,
    },
    Version2 {
        /// Of both kinds of level.
        level_bytes: u64,
        repetition_bytes: u64,
        is_compressed: bool,
    },
}

/// The integer fields of a Thrift struct, by their ids. Fields with higher ids are not needed.
type Fields = [Option<i64>; 9];

impl Header {
    /// `None` if the header is cut short, damaged, or of an unknown kind.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (mut rest, mut inner) = (bytes, Fields::default());
        let outer = fields(&mut rest, 0, &mut inner)?;
        let size = |field: Option<i64>| field.filter(|size| (0..=LARGEST).contains(size)).map(|size| size as u64);
        let (kind, encoding) = match outer[1]? {
            0 => (
                Kind::Version1 { definition_encoding: size(inner[3])?, repetition_encoding: size(inner[4])? },
                inner[2],
            ),
            2 => (Kind::Dictionary, inner[2]),
            3 => {
                let (repetition_bytes, is_compressed) = (size(inner[6])?, inner[7] != Some(0));
                let level_bytes = repetition_bytes + size(inner[5])?;
                (Kind::Version2 { level_bytes, repetition_bytes, is_compressed }, inner[4])
            }
            _ => return None,
        };
        Some(Self {
            own_bytes: (bytes.len() - rest.len()) as u64,
            stored_bytes: size(outer[3])?,
            uncompressed_bytes: size(outer[2])?,
            values: size(inner[1])?,
            encoding: size(encoding).filter(|&encoding| encoding <= encoding::BYTE_STREAM_SPLIT)?,
            checksum: outer[4].map(|checksum| checksum as u32),
            kind,
        })
    }
}

/// Reads a struct. `inner` gets the fields of the last struct directly inside it.
fn fields(rest: &mut &[u8], depth: u32, inner: &mut Fields) -> Option<Fields> {
    let (mut found, mut id) = (Fields::default(), 0_i64);
    loop {
        let head = *rest.split_off_first()?;
        if head == 0 {
            return Some(found);
        }
        id = if head >> 4 == 0 { zigzag(rest)? } else { id.checked_add((head >> 4).into())? };
        let number = match head & 15 {
            1 => Some(1),
            2 => Some(0),
            3 => Some((*rest.split_off_first()?).into()),
            4..=6 => Some(zigzag(rest)?),
            7 => rest.split_off(..8).map(|_| None)?,
            8 => {
                let len = varint(rest)? as usize;
                rest.split_off(..len).map(|_| None)?
            }
            12 if depth < DEEPEST => {
                *inner = fields(rest, depth + 1, &mut Fields::default())?;
                None
            }
            _ => return None,
        };
        found.get_mut(id as usize).into_iter().for_each(|field| *field = number);
    }
}

pub(super) fn varint(rest: &mut &[u8]) -> Option<u64> {
    let last = rest.iter().take(10).position(|&byte| byte < 128)?;
    Some(rest.split_off(..=last)?.iter().rev().fold(0, |value, &byte| value << 7 | u64::from(byte & 127)))
}

fn zigzag(rest: &mut &[u8]) -> Option<i64> {
    varint(rest).map(|value| (value >> 1) as i64 ^ -((value & 1) as i64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_is_read_whole_or_not_at_all() {
        // A data page of 300 values in 20 bytes, 64 once uncompressed, whose statistics have a maximum of two bytes.
        let bytes = b"\x15\x00\x15\x80\x01\x15\x28\x2c\x15\xd8\x04\x15\x10\x15\x06\x15\x06\x1c\x18\x02ab\x00\x00\x00";
        let kind = Kind::Version1 { definition_encoding: encoding::RLE, repetition_encoding: encoding::RLE };
        let expected = Header {
            own_bytes: 25,
            stored_bytes: 20,
            uncompressed_bytes: 64,
            values: 300,
            encoding: 8,
            checksum: None,
            kind,
        };
        assert_eq!(Header::parse(&[&bytes[..], b"page"].concat()), Some(expected));
        assert!((0..bytes.len()).all(|len| Header::parse(&bytes[..len]).is_none()));
        assert_eq!(Header::parse(&[0x1c; 1000]), None);
    }
}
