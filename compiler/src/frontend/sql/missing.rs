//! Well-known functions that we lack. A call of one is refused as not supported, rather than taken for a slip of the pen.

const SCALARS: &str = "columns damerau_levenshtein date_format find_in_set from_unixtime gamma hamming iszero \
    json_object lgamma named_struct nvl2 row sha1 signum strip_accents struct substr_index \
    substring_index to_json to_local_time to_time to_timestamp_micros to_timestamp_millis \
    to_timestamp_nanos to_timestamp_seconds to_unixtime typeof unnest uuid version";

const AGGREGATES: &str = "approx_median approx_percentile_cont";

/// What to call a function that has no entry, if it is one of these.
pub fn missing_kind(name: &str) -> Option<&'static str> {
    let kinds = [(SCALARS, "function"), (AGGREGATES, "aggregate function")];
    kinds.into_iter().find(|(names, _)| names.split(' ').any(|known| known == name)).map(|(_, kind)| kind)
}
