//! The queries in `workload/tpch`, which the comparison with DuckDB runs too.

macro_rules! texts {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("../../workload/tpch/", $name, ".sql")))),*] };
}

const TEXTS: [(&str, &str); 22] = texts!(
    "q01" "q02" "q03" "q04" "q05" "q06" "q07" "q08" "q09" "q10" "q11"
    "q12" "q13" "q14" "q15" "q16" "q17" "q18" "q19" "q20" "q21" "q22"
);

/// Each query's name, from `q01` to `q22`, and its SQL.
pub fn queries(scale: f64) -> Vec<(String, String)> {
    let fraction = format!("{:.12}", 0.0001 / scale);
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    TEXTS.iter().map(|&(name, text)| (name.into(), text.replace(":fraction", fraction))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_query_is_filled_in_and_is_one_statement() {
        let all = queries(10.0);
        assert_eq!((all.len(), all[0].0.as_str(), all[21].0.as_str()), (22, "q01", "q22"));
        for (name, sql) in &all {
            assert!(!sql.contains(':') && sql.matches(';').count() == 1, "{name}: {sql}");
        }
        assert!(all[10].1.contains("* 0.00001\n"));
    }
}
