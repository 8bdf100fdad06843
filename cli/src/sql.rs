//! Reads a query, as SQL, as Substrait or as a compiled plan, from a file, standard input or the command line.

use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use planfuse::PlanFile;

use crate::arguments::OneQuery;
use crate::failure::{Failure, Result};
use crate::tables::has_extension;

#[derive(Clone, Debug)]
pub struct Sql {
    /// The file's path, or a word for another source.
    pub origin: String,
    pub text: String,
    pub plan: Option<PlanFile>,
    /// A Substrait plan in either form, in place of the text.
    pub substrait: Option<Vec<u8>>,
    /// How long it took to read and check a plan file.
    pub took: Duration,
}

impl OneQuery {
    pub fn read(&self) -> Result<Sql> {
        match &self.file {
            Some(path) => Sql::read(path),
            None => Ok(Sql::inline(self.sql.as_deref().unwrap_or_default())),
        }
    }
}

impl Sql {
    pub fn inline(text: &str) -> Self {
        Self::of_text("query".into(), text.trim_start_matches('\u{feff}').into())
    }

    pub fn of_text(origin: String, text: String) -> Self {
        Self { origin, text, plan: None, substrait: None, took: Duration::ZERO }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let start = Instant::now();
        let (origin, bytes) = if path == Path::new("-") {
            let mut bytes = vec![];
            ("stdin".into(), io::stdin().read_to_end(&mut bytes).map(|_| bytes))
        } else {
            (path.display().to_string(), std::fs::read(path))
        };
        let bytes = bytes.map_err(|cause| {
            let failure = Failure::usage(format!("cannot read {origin}: {cause}"));
            if origin.contains(' ') { failure.with_help("to give the SQL itself, put -c before it") } else { failure }
        })?;
        if has_extension(path, "plan") || bytes.starts_with(b"PLANFUSE") {
            let plan = PlanFile::from_bytes(bytes).map_err(|cause| Failure::failed(format!("{origin}: {cause}")))?;
            let text = plan.sql().into();
            return Ok(Self { plan: Some(plan), took: start.elapsed(), ..Self::of_text(origin, text) });
        }
        let substrait = |bytes| Self { substrait: Some(bytes), ..Self::of_text(origin.clone(), String::new()) };
        if has_extension(path, "pb") {
            return Ok(substrait(bytes));
        }
        match decode(&bytes) {
            Ok(text) if has_extension(path, "json") || text.trim_start().starts_with('{') => Ok(substrait(text.into())),
            Ok(text) => Ok(Self::of_text(origin, text)),
            Err(cause) => {
                let help = "save the SQL as UTF-8, or name a binary Substrait plan NAME.pb";
                Err(Failure::failed(format!("{origin} {cause}")).with_help(help))
            }
        }
    }

    /// What `bench` calls the query: `q01` for `queries/q01.sql`.
    pub fn name(&self) -> String {
        Path::new(&self.origin).file_stem().unwrap_or_default().to_string_lossy().into()
    }
}

/// Decodes UTF-8 or UTF-16. Without a byte order mark, the zero bytes of the first character, which is ASCII, tell.
fn decode(bytes: &[u8]) -> Result<String, String> {
    let text = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] | [1..=127, 0, 0, 0, ..] | [0, 0, 0, 1..=127, ..] => {
            return Err("is UTF-32".into());
        }
        [0xff, 0xfe, ..] | [1..=127, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=127, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => str::from_utf8(bytes).map(String::from).map_err(|cause| {
            let (before, after) = bytes.split_at(cause.valid_up_to());
            let line = before.iter().filter(|&&byte| byte == b'\n').count() + 1;
            format!("is not valid UTF-8: byte {:#04x} on line {line}", after[0])
        })?,
    };
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, &'static str> {
    let (pairs, rest) = bytes.as_chunks();
    let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>();
    text.ok().filter(|_| rest.is_empty()).ok_or("starts as UTF-16, but is not valid UTF-16")
}
