//! Substrait plans that we cannot honour, and bytes that are not plans.

use serde_json::{Value, json};

use super::messages::*;
use super::*;

tests![
    what_we_lack_of_substrait_is_refused_by_name,
    a_wrong_substrait_plan_is_refused,
    a_damaged_substrait_plan_gets_an_error,
    a_substrait_plan_cannot_be_too_deep_or_too_large,
];

fn value(expression: Value) -> Value {
    select(t(), 3, &[expression])
}

fn what_we_lack_of_substrait_is_refused_by_name(_: &ExecutionContext) -> Outcome {
    let session = session();
    let (sum, b) = (|| call("add", &[field(0), field(1)]), [field(1)]);
    let total = |measure: Value| aggregate(t(), &[], &[], &[measure]);
    let by_function = json!({"sort": {"input": t(), "sorts": [{"expr": field(0), "comparisonFunctionReference": 1}]}});
    let unsigned = json!({"cast": {"input": field(0), "type": {"i64": {"typeVariationReference": 1}}}});
    let from_files =
        json!({"read": {"baseSchema": {"struct": {}}, "localFiles": {"items": [{"uriFile": "file:///t"}]}}});
    let refused =
        |bytes: &[u8], words| assert!(matches!(assert_fails(session.substrait(bytes), words), Error::Unsupported(_)));
    for (relation, words) in [
        (select(t(), 3, &[call("frobnicate", &b), call("greatest", &b)]), "frobnicate; the function greatest"),
        (
            value(option(sum(), "overflow", &["SILENT", "SATURATE"])),
            "add with the option overflow = SILENT or SATURATE",
        ),
        (value(option(sum(), "rounding", &["FLOOR"])), "rounding = FLOOR"),
        (value(option(sum(), "speed", &["FAST"])), "add with the option speed"),
        (value(option(call("round", &b), "rounding", &["TIE_TO_EVEN"])), "rounding = TIE_TO_EVEN"),
        (value(call("add", &["EXACTLY".into(), field(0), field(1)])), "the argument EXACTLY"),
        (value(call("extract", &["US_WEEK".into(), field(0)])), "US_WEEK"),
        (value(json!({"cast": {"input": field(2), "type": {"varchar": {"length": 1}}}})), "limited length"),
        (value(unsigned), "variation 1 of the type I64"),
        (value(literal("uuid", "")), "Uuid"),
        (value(json!({"multiOrList": {}})), "MultiOrList"),
        (value(json!({"subquery": {"setPredicate": {"predicateOp": 2, "tuples": u()}}})), "PREDICATE_OP_UNIQUE"),
        (total(measure("median", &["APPROXIMATE".into(), field(1)])), "median"),
        (total(option(measure("sum", &b), "overflow", &["SILENT"])), "sum with the option overflow"),
        (total(with(measure("sum", &b), "phase", 1.into())), "INITIAL_TO_INTERMEDIATE"),
        (
            total(with(measure("sum", &b), "invocation", 9.into())),
            "the value 9 of substrait.AggregateFunction.invocation",
        ),
        (aggregate(t(), &b, &[&[0], &[0]], &[]), "the same grouping twice"),
        (join("LEFT_SINGLE"), "JOIN_TYPE_LEFT_SINGLE"),
        (set("MINUS_MULTISET", &[t(), t()]), "SET_OP_MINUS_MULTISET"),
        (json!({"exchange": {"input": t()}}), "Exchange"),
        (json!({"write": {"input": t()}}), "Write"),
        (from_files, "LocalFiles"),
        (by_function, "comparison function"),
    ] {
        let plan = plan(relation);
        refused(&text(&plan), words);
        refused(&binary(&plan), words);
    }
    let payload = json!({"@type": "example.org/Sampled", "rate": 2});
    refused(&text(&plan(with(t(), "advancedExtension", json!({"enhancement": payload})))), "example.org/Sampled");
    refused(&text(&plan(json!({"extensionLeaf": {"detail": payload}}))), "ExtensionLeaf");
    refused(&text(&plan(with(t(), "sampleRate", 2.into()))), "sampleRate");
    refused(&[&binary(&plan(t()))[..], b"\xf8\x01\x01"].concat(), "field 31 of the message substrait.Plan");
    refused(&[&binary(&plan(t()))[..], b"\x22\x05\x12\x03\x0a\x01e"].concat(), "the enhancement e");

    let own = String::from_utf8(text(&plan(value(sum()))))?.replace("io.substrait", "org.example");
    refused(own.as_bytes(), "add of the extension extension:org.example");
    refused(
        own.replace("Urn", "Uri").replace("\"urn\"", "\"uri\"").as_bytes(),
        "add of the extension extension:org.example",
    );
    Ok(())
}

fn a_wrong_substrait_plan_is_refused(_: &ExecutionContext) -> Outcome {
    let (session, rank) = (session(), json!({"windowFunction": function("rank", &[])}));
    for (relation, words) in [
        (table("V", &[("A", "i64")]), "unknown table `V`"),
        (table("T", &[("C", "i64")]), "table `t` has no column `C`"),
        (table("U", &[("X", "i64")]), "is Float64, but the plan takes it for Int64"),
        (value(field(3)), "field 3 of an input that has 3"),
        (value(field(-1)), "field -1"),
        (emit(t(), &[7]), "field 7"),
        (value(outer(1, 0)), "1 steps out of 0"),
        (value(json!({})), "the kind of an expression is missing"),
        (value(json!({"scalarFunction": {"functionReference": 99}})), "function 99"),
        (value(call("add", &[field(0)])), "add takes 2 arguments, not 1"),
        (value(call("add", &[field(0), field(2)])), "there is no operator"),
        (value(literal("i8", 300)), "300 is not an i8"),
        (value(literal("decimal", json!({"value": "AA==", "precision": 3}))), "1 bytes"),
        (value(literal("decimal", json!({"precision": 300}))), "precision 300"),
        (filter(t(), field(0)), "must be boolean"),
        (filter(t(), rank.clone()), "outside a projection"),
        (value(json!({"windowFunction": function("max", &[rank])})), "within another"),
        (json!({"filter": {"input": t()}}), "a filter's condition is missing"),
        (json!({"fetch": {"input": t(), "count": -2}}), "not -2"),
        (aggregate(t(), &[field(0)], &[&[1]], &[]), "key 1 of 1"),
        (set("UNION_ALL", &[t(), u()]), "3 and 2 columns"),
        (join("UNSPECIFIED"), "the type of a join"),
        (json!({"reference": {}}), "relation 0 refers to itself"),
        (json!({"reference": {"subtreeOrdinal": 5}}), "relation 5"),
    ] {
        assert!(matches!(assert_fails(session.substrait(&text(&plan(relation))), words), Error::Invalid(_)), "{words}");
    }
    let mut misnamed = plan(t());
    misnamed["relations"][0]["root"]["names"] = json!(["a"]);
    assert_fails(session.substrait(&text(&misnamed)), "1 names for 3 columns");
    session.register("Tt", record_batch!(("a", Int64, [1]))?)?;
    session.register("tT", record_batch!(("a", Int64, [1]))?)?;
    assert_fails(session.substrait(&text(&plan(table("TT", &[("a", "i64")])))), "could be `Tt` or `tT`");
    Ok(())
}

fn a_damaged_substrait_plan_gets_an_error(_: &ExecutionContext) -> Outcome {
    let session = session();
    for (bytes, words) in
        [("", "no root"), ("{}", "no root"), ("SELECT 1", "not a Substrait plan"), ("{\"relations\": 1}", "damaged")]
    {
        assert_fails(session.substrait(bytes.as_bytes()), words);
    }
    let whole = plan(aggregate(
        join("LEFT"),
        &[field(2)],
        &[&[0], &[]],
        &[measure("sum", &[call("add", &[field(1), int(1)])])],
    ));
    for (bytes, step) in [(binary(&whole), 1), (text(&whole), 11)] {
        session.substrait(&bytes)?;
        for at in (0..bytes.len()).step_by(step) {
            assert_fails(session.substrait(&bytes[..at]), "");
            let mut changed = bytes.clone();
            changed[at] ^= 1 << (at % 8);
            let outcome = session.substrait(&changed);
            assert!(!matches!(outcome, Err(Error::Internal(_))), "byte {at}: {outcome:?}");
        }
    }
    Ok(())
}

fn a_substrait_plan_cannot_be_too_deep_or_too_large(context: &ExecutionContext) -> Outcome {
    let session = session();
    let deep = (0..40).fold(emit(u(), &[0]), |input, _| json!({"fetch": {"input": input, "count": 1}}));
    assert_eq!(answer(&session.substrait(&binary(&plan(deep)))?, context)?, "2");

    let text_levels = format!(r#"{{"relations": [{{"rel": {}"#, r#"{"filter": {"input": "#.repeat(100_000));
    // A plan's relation, and then filters and their inputs, each of which is field 2.
    let mut binary_levels = vec![];
    for tag in [0x12].repeat(4000).into_iter().chain([0x0a, 0x1a]) {
        let mut head = vec![tag];
        prost::encode_length_delimiter(binary_levels.len(), &mut head)?;
        binary_levels.splice(..0, head);
    }
    let chain = |length: usize, link: fn(Value) -> Value| {
        let links = (1..=length).map(|next| json!({"rel": link(json!({"reference": {"subtreeOrdinal": next + 1}}))}));
        let root = json!({"root": {"input": {"reference": {"subtreeOrdinal": 1}}}});
        let relations = [root].into_iter().chain(links).chain([json!({"rel": u()})]).collect_vec();
        text(&json!({"relations": relations}))
    };
    for (bytes, words) in [
        (text_levels.into_bytes(), "nests more than"),
        (binary_levels, "nests more than"),
        (chain(2000, |next| next), "nests more than"),
        (text(&plan(set("INTERSECTION_MULTISET", &vec![u(); 1100]))), "nests more than"),
        (chain(60, |next| set("UNION_ALL", &[next.clone(), next])), "over 1000000 operators"),
    ] {
        assert!(matches!(assert_fails(session.substrait(&bytes), words), Error::Limit(_)));
    }
    Ok(())
}
