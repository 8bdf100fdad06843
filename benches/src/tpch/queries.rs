//! Fills tpchgen's query templates with the specification's validation parameters.

use tpchgen::q_and_a::queries::query as template;

/// For each query, the values of `:1`, `:2` and so on, and the number of rows that it asks for.
const VALIDATION: [(&[&str], Option<u32>); 22] = [
    (&["90"], None),
    (&["15", "BRASS", "EUROPE"], Some(100)),
    (&["BUILDING", "1995-03-15"], Some(10)),
    (&["1993-07-01"], None),
    (&["ASIA", "1994-01-01"], None),
    (&["1994-01-01", "0.06", "24"], None),
    (&["FRANCE", "GERMANY"], None),
    (&["BRAZIL", "AMERICA", "ECONOMY ANODIZED STEEL"], None),
    (&["green"], None),
    (&["1993-10-01"], Some(20)),
    (&["GERMANY"], None),
    (&["MAIL", "SHIP", "1994-01-01"], None),
    (&["special", "requests"], None),
    (&["1995-09-01"], None),
    (&["1996-01-01"], None),
    (&["Brand#45", "MEDIUM POLISHED", "49", "14", "23", "45", "19", "3", "36", "9"], None),
    (&["Brand#23", "MED BOX"], None),
    (&["300"], Some(100)),
    (&["Brand#12", "Brand#23", "Brand#34", "1", "10", "20"], None),
    (&["forest", "1994-01-01", "CANADA"], None),
    (&["SAUDI ARABIA"], Some(100)),
    (&["13", "31", "23", "29", "30", "18", "17"], None),
];

/// Each query's name, from `q01` to `q22`, and its SQL.
pub fn queries(scale: f64) -> Vec<(String, String)> {
    let fill = |(number, (values, limit)): (i32, (&[&str], Option<u32>))| {
        let mut text = adapt(number, template(number)?.trim(), scale);
        // Backwards, so that `:1` does not take the start of `:10`.
        for (index, value) in values.iter().enumerate().rev() {
            text = text.replace(&format!(":{}", index + 1), value);
        }
        let limit = limit.map(|rows| format!("\nlimit {rows}")).unwrap_or_default();
        Some((format!("q{number:02}"), format!("{}{limit};\n", text.trim_end().trim_end_matches(';'))))
    };
    (1..).zip(VALIDATION).filter_map(fill).collect()
}

fn adapt(number: i32, template: &str, scale: f64) -> String {
    match number {
        // Few dialects take a precision after an interval's unit.
        1 => template.replace(" day (3)", " day"),
        11 => template.replace(":2", format!("{:.12}", 0.0001 / scale).trim_end_matches('0').trim_end_matches('.')),
        // The view becomes a WITH, so that the query is one statement.
        15 => template
            .replace("drop view revenue:s;", "")
            .replace("create view", "with")
            .replacen(") as\n", ") as (\n", 1)
            .replacen(";\n", "\n)\n", 1)
            .replace("revenue:s", "revenue0"),
        _ => template.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_template_is_filled_and_is_one_statement() {
        let all = queries(10.0);
        assert_eq!((all.len(), all[0].0.as_str(), all[21].0.as_str()), (22, "q01", "q22"));
        for (name, sql) in &all {
            assert!(!sql.contains(':') && sql.matches(';').count() == 1, "{name}: {sql}");
        }
        assert!(all[10].1.contains("* 0.00001\n"));
        assert!(all[15].1.contains("(49, 14, 23, 45, 19, 3, 36, 9)"));
    }
}
