//! The user's own functions in CUDA C.

use arrow::datatypes::DataType::{Boolean, Float64, Int8, Int32, Int64, Utf8};

use super::*;

fn with_functions() -> planfuse::Result<Session> {
    let session = session();
    let gcd = "while (b) { long long r = a % b; a = b; b = r; }\nreturn a < 0 ? -a : a; // the sign of neither";
    session.add_cuda_function("GCD2", &[("a", Int64), ("b", Int64)], Int64, gcd)?;
    session.add_cuda_function("low_byte", &[("x", Int64)], Int8, "return x * 100;")?;
    session.add_cuda_function("half_if", &[("x", Float64), ("yes", Boolean)], Float64, "return yes ? x / 2 : x;")?;
    session.add_cuda_function("seven", &[], Int64, "return 7;")?;
    session.add_sql_function("coprime", &["x", "y"], "gcd2(x, y) = 1")?;
    Ok(session)
}

pub fn a_cuda_function_runs_in_the_kernel(context: &ExecutionContext) -> Outcome {
    let session = with_functions()?;
    for (sql, expected) in [
        ("SELECT gcd2(a * 5, b), low_byte(a) + 1 FROM t", "5 101; 1 -55; 5 -55; 5 -55; NULL 45; NULL NULL"),
        (
            "SELECT half_if(b, a = 2), half_if(1.5, true), seven(), gcd2(NULL, 1) FROM t LIMIT 2",
            "10 0.75 7 NULL; -3.5 0.75 7 NULL",
        ),
        (
            "SELECT gcd2(b, 10), count(*) FROM t WHERE coprime(b, seven()) GROUP BY gcd2(b, 10) ORDER BY 1",
            "2 1; 5 2; 10 1",
        ),
    ] {
        assert_eq!(answer(&session.sql(sql)?, context)?, expected, "{sql}");
    }
    Ok(())
}

pub fn a_cuda_function_is_refused_on_the_cpu(context: &ExecutionContext) -> Outcome {
    assert_fails(
        answer(&with_functions()?.sql("SELECT gcd2(a, b) FROM t")?, context),
        "a function in CUDA C on the CPU",
    );
    Ok(())
}

pub fn a_wrong_cuda_function_or_call_is_refused(_: &ExecutionContext) -> Outcome {
    let session = with_functions()?;
    // Its own signature shows that it hides the built-in function of its name.
    for name in ["hash", "mode", "columns"] {
        session.add_cuda_function(name, &[("x", Int64)], Int64, "return x + 1;")?;
        session.add_sql_function("outer_call", &["x"], &format!("{name}(x)"))?;
        let query = session.sql(&format!("SELECT a, {name}(b), outer_call(b) FROM t"))?;
        assert!(query.schema().fields().iter().skip(1).all(|field| *field.data_type() == Int64), "{name}");
        assert_fails(session.sql(&format!("SELECT {name}(1.5)")).map(drop), &format!("{name} takes int64"));
    }
    for name in ["format", "len", "if", "mode", "md5", "xor", "product", "age"] {
        session.add_sql_function(name, &["x"], "x = 1")?;
        let query = session.sql(&format!("SELECT a, {name}(b) FROM t"))?;
        assert_eq!(*query.schema().field(1).data_type(), Boolean, "{name}");
    }
    assert_fails(session.add_cuda_function("f g", &[], Int64, "return 1;"), "one word");
    assert_fails(session.add_cuda_function("f", &[("x) {", Int64)], Int64, "return 1;"), "cannot name a parameter");
    assert_fails(session.add_cuda_function("f", &[("x", Utf8)], Int64, "return 1;"), "not Utf8");
    assert_fails(session.sql("SELECT gcd2(1)").map(drop), "gcd2 does not take");
    assert_fails(session.sql("SELECT gcd2(1.5, 2)").map(drop), "gcd2 takes int64");
    assert_fails(session.sql("SELECT seven() OVER ()").map(drop), "not an aggregate");
    Ok(())
}

pub fn nvrtc_judges_the_body(_: &ExecutionContext) -> Outcome {
    let session = session();
    // The manual's example.
    session.add_cuda_function("bits", &[("x", Int64)], Int32, "return __popcll(x);")?;
    session.sql("SELECT bits(b) FROM t")?.compile(&["sm_90"])?;
    session.add_cuda_function("broken", &[], Int64, "return no_such_name;")?;
    assert_fails(session.sql("SELECT broken()")?.compile(&["sm_90"]).map(drop), "no_such_name");
    Ok(())
}
