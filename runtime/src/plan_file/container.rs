//! The envelope of a plan file: a header, a checksum and a run of sections. It is the same in every format version.

use std::ops::Range;

use sha2::{Digest, Sha256};

const MAGIC: &[u8; 8] = b"PLANFUSE";
/// It rises when an older release could no longer read the first section.
pub(super) const FORMAT: u32 = 1;
const VERSION: Range<usize> = 8..12;
const LENGTH: Range<usize> = 12..20;
const CHECKSUM: Range<usize> = 20..52;

pub(super) fn write(sections: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = MAGIC.to_vec();
    bytes.extend(FORMAT.to_le_bytes());
    bytes.resize(CHECKSUM.end, 0);
    for section in sections {
        bytes.extend((section.len() as u64).to_le_bytes());
        bytes.extend(section);
    }
    let length = bytes.len() as u64;
    bytes[LENGTH].copy_from_slice(&length.to_le_bytes());
    let sum = checksum(&bytes);
    bytes[CHECKSUM].copy_from_slice(&sum);
    bytes
}

/// Where each section lies, or what is wrong.
pub(super) fn read(bytes: &[u8]) -> Result<Vec<Range<usize>>, String> {
    let found = bytes.len();
    if bytes.is_empty() {
        return Err("the plan file is empty".into());
    }
    if !MAGIC.starts_with(&bytes[..found.min(MAGIC.len())]) {
        return Err("it is not a plan file, or its start is damaged".into());
    }
    if found < CHECKSUM.end {
        return Err(format!("the plan file is truncated: it has only {found} bytes"));
    }
    let (version, length) = (number(&bytes[VERSION]), number(&bytes[LENGTH]));
    let is_intact = checksum(bytes) == bytes[CHECKSUM];
    if version > FORMAT.into() {
        let otherwise = if is_intact { "" } else { "; or else it is damaged, for its checksum does not match" };
        return Err(format!(
            "the plan file has format version {version}, which is newer than this release's {FORMAT}; upgrade planfuse{otherwise}"
        ));
    }
    if (found as u64) < length && !is_intact {
        return Err(format!("the plan file is truncated: it has {found} of its {length} bytes"));
    }
    if !is_intact {
        return Err("the plan file is damaged: its checksum does not match".into());
    }
    let (mut sections, mut at) = (vec![], CHECKSUM.end);
    while at < found {
        let section =
            bytes.get(at..at + 8).and_then(|length| Some(at + 8..(at + 8).checked_add(number(length) as usize)?));
        let section =
            section.filter(|it| it.end <= found).ok_or("the plan file is damaged: a section runs past its end")?;
        at = section.end;
        sections.push(section);
    }
    Ok(sections)
}

fn number(little_endian: &[u8]) -> u64 {
    little_endian.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn checksum(bytes: &[u8]) -> [u8; 32] {
    Sha256::new_with_prefix(&bytes[..CHECKSUM.start]).chain_update(&bytes[CHECKSUM.end..]).finalize().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cut_and_every_flipped_bit_is_noticed() {
        let bytes = write(&[b"first".to_vec(), vec![], b"third".to_vec()]);
        let sections: Vec<&[u8]> = read(&bytes).unwrap().into_iter().map(|section| &bytes[section]).collect();
        assert_eq!(sections, [&b"first"[..], b"", b"third"]);
        for length in 1..bytes.len() {
            assert!(read(&bytes[..length]).unwrap_err().contains("truncated"), "{length}");
        }
        for bit in 0..bytes.len() * 8 {
            let mut damaged = bytes.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(read(&damaged).is_err(), "{bit}");
        }
        assert!(read(&[&bytes[..], b"\n"].concat()).unwrap_err().contains("checksum"));
    }

    #[test]
    fn a_newer_format_is_told_from_damage() {
        let mut bytes = write(&[]);
        bytes[VERSION.start] += 1;
        assert!(read(&bytes).unwrap_err().ends_with("its checksum does not match"));
        let sum = checksum(&bytes);
        bytes[CHECKSUM].copy_from_slice(&sum);
        assert!(read(&bytes).unwrap_err().ends_with("newer than this release's 1; upgrade planfuse"));
    }
}
