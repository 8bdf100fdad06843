"""Tensors and tables that cross on their device. NumPy and pyarrow speak the same protocols on the CPU."""

import ctypes
import datetime
import decimal
import gc
import types
import weakref

import numpy as np
import planfuse
import pyarrow as pa
import pytest

DTYPES = ["bool", "float32", "float64", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))]
ROWS = 1 << 20


def open_library(request, name):
    if name == "numpy":
        return types.SimpleNamespace(name=name, device="cpu", make=np.array, take=np.from_dlpack, host=np.asarray)
    device = "cpu" if name == "torch-cpu" else request.getfixturevalue("gpu")
    module = pytest.importorskip(name.removesuffix("-cpu"))
    if name == "cupy":
        make, host = module.asarray, module.asnumpy
    else:
        make, host = lambda values: module.from_numpy(np.array(values)).to(device), lambda it: it.cpu().numpy()
    return types.SimpleNamespace(name=name, device=device, make=make, take=module.from_dlpack, host=host)


@pytest.fixture(params=["numpy", "torch-cpu", "torch", "cupy"])
def library(request):
    """Each library of tensors in turn, inside a block for its device."""
    library = open_library(request, request.param)
    with planfuse.device_context(library.device):
        yield library


class Only:
    """Has only these methods."""

    def __init__(self, **methods):
        vars(self).update((f"__{name}__", method) for name, method in methods.items())


def contents(capsule, name):
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return get(capsule, name)


def word(address):
    return ctypes.c_uint64.from_address(address)


def rows(session):
    return session.sql("SELECT * FROM t").to_arrow().to_pydict()


def extremes(dtype):
    if dtype == "bool":
        return np.array([True, False, False, True])
    limits = np.finfo(dtype) if dtype.startswith("float") else np.iinfo(dtype)
    return np.array([limits.max, 1, limits.min, 0], dtype)


def mixed(count):
    def column(value, type):
        return pa.array([None if row % 7 == 3 else value(row) for row in range(count)], type)

    return pa.record_batch(
        {
            "n": pa.array(range(count), pa.int32()),
            "b": column(lambda row: row % 3 == 0, pa.bool_()),
            "x": column(lambda row: row / 4, pa.float64()),
            "few": column(lambda row: "é" * (row % 20), pa.string_view()),
            "many": column(lambda row: f"string number {row}", pa.string_view()),
            "small": column(lambda row: decimal.Decimal(row - 9).scaleb(-2), pa.decimal128(38, 2)),
            "wide": column(lambda row: decimal.Decimal(row * 10**25 - 5), pa.decimal128(38, 0)),
            "day": column(lambda row: datetime.date(1969, 1, 1) + datetime.timedelta(row), pa.date32()),
            "at": column(lambda row: row * 10**9, pa.timestamp("us", "UTC")),
        }
    )


@pytest.mark.parametrize("repeats", [1, 20_000])
def test_every_dtype_goes_in_and_comes_out(session, library, repeats):
    columns = {f"c_{dtype}": np.tile(extremes(dtype), repeats) for dtype in DTYPES}
    session.register("t", {name: library.make(values) for name, values in columns.items()})
    result = session.sql("SELECT * FROM t").to_device()
    assert (list(result), result.num_rows, result.device) == (list(columns), 4 * repeats, library.device)
    for name, values in columns.items():
        np.testing.assert_array_equal(library.host(library.take(result[name])), values, strict=True)


def test_halves_become_singles(session, library):
    halves = np.arange(1 << 16, dtype="uint16").view("float16")
    session.register("t", {"x": library.make(halves)})
    found = library.host(library.take(session.sql("SELECT x FROM t").to_device()["x"]))
    np.testing.assert_array_equal(found, halves.astype("float32"), strict=True)


def test_views_are_read_at_their_offsets_and_strides(session, library):
    matrix = library.make(np.arange(12, dtype="int16").reshape(4, 3))
    flat = matrix.reshape(-1)
    views, expected = {"a": matrix[:, 1], "b": flat[5:9]}, {"a": [1, 4, 7, 10], "b": [5, 6, 7, 8]}
    if library.name.startswith("torch"):
        views["c"], expected["c"] = flat[2:3].expand(4), [2, 2, 2, 2]
    else:
        views["c"], expected["c"] = flat[::-3], [11, 8, 5, 2]
    session.register("t", views)
    assert rows(session) == expected


def test_there_may_be_no_rows(session, library):
    session.register("t", {"x": library.make(np.zeros(0, "int32"))})
    found = library.host(library.take(session.sql("SELECT x FROM t").to_device()["x"]))
    assert (found.shape, found.dtype) == ((0,), "int32")


def test_a_table_is_a_snapshot_and_lets_go_of_its_tensors(session, library):
    tensor = library.make(np.arange(3))
    session.register("t", {"x": tensor})
    tensor[:] = 0
    alive = weakref.ref(tensor)
    del tensor
    gc.collect()
    assert alive() is None
    assert rows(session) == {"x": [0, 1, 2]}
    with planfuse.device_context("cpu"):
        assert rows(session) == {"x": [0, 1, 2]}


def test_a_column_is_shared_and_not_copied(session, library):
    session.register("t", {"x": library.make(np.arange(ROWS))})
    result = session.sql("SELECT x + 1 AS y FROM t").to_device()
    library.take(result["y"])[:] = 7
    assert library.host(library.take(result["y"])).sum() == 7 * ROWS
    session.register("t", result)
    assert session.sql("SELECT sum(y) AS s FROM t").to_arrow()["s"].to_pylist() == [7 * ROWS]


def test_the_last_user_frees_the_result(session, library):
    session.register("t", {"x": library.make(np.arange(ROWS))})
    session.keep_resident("t")
    query = session.sql("SELECT x + $more AS y FROM t")
    query.bind(more=0).to_device()
    holders = [
        lambda result: library.take(result["y"]),
        lambda result: result["y"].__dlpack__(),
        lambda result: result["y"].__dlpack__(max_version=(1, 0)),
        lambda result: result.__arrow_c_device_array__(),
        lambda result: result.__arrow_c_device_stream__(),
    ]
    # There is room for one result, and not for two.
    with planfuse.device_context(library.device, memory_limit=12 * ROWS):
        for hold in holders:
            held = hold(query.bind(more=1).to_device())
            with pytest.raises(planfuse.OutOfMemoryError):
                query.bind(more=2).to_device()
            del held
        assert query.bind(more=2).to_device().num_rows == ROWS


def test_a_tensor_outlives_its_result_and_session(library):
    def tensor(more):
        session = planfuse.Session()
        session.register("t", {"x": library.make(np.arange(ROWS))})
        return library.take(session.sql("SELECT x + $1 AS y FROM t", [more]).to_device()["y"])

    first = tensor(1)
    gc.collect()
    second = tensor(2)
    assert np.array_equal(library.host(first), np.arange(ROWS) + 1)
    assert np.array_equal(library.host(second), np.arange(ROWS) + 2)


def test_both_forms_of_capsule_cross_in_both_directions(session, library):
    def legacy(source):
        return Only(dlpack=lambda stream=None: source.__dlpack__(stream=stream), dlpack_device=source.__dlpack_device__)

    session.register("t", {"x": legacy(library.make(np.arange(3)))})
    column = session.sql("SELECT x FROM t").to_device()["x"]
    assert library.host(library.take(legacy(column))).tolist() == [0, 1, 2]
    assert '"dltensor"' in repr(column.__dlpack__(max_version=(0, 8)))
    assert '"dltensor_versioned"' in repr(column.__dlpack__(max_version=(2, 0)))


@pytest.mark.parametrize(
    ("name", "words", "instead"),
    [
        ("x", r"NULLs.*coalesce\(x, 0\)", "coalesce(x, 0)"),
        ("b", r"NULLs.*coalesce\(x, false\)", "coalesce(b, false)"),
        ("few", r"strings.*dense_rank\(\) OVER", "dense_rank() OVER (ORDER BY few)"),
        ("small", "decimals.*AS DOUBLE", "coalesce(CAST(small AS DOUBLE), 0)"),
        ("day", "dates.*epoch_us", "coalesce(epoch_us(day), 0)"),
    ],
)
def test_what_no_tensor_holds_is_refused_with_a_way_round(session, library, name, words, instead):
    session.register("t", mixed(10))
    result = session.sql(f"SELECT {name}, {instead} AS instead FROM t").to_device()
    with pytest.raises(BufferError, match=words):
        library.take(result[name])
    assert library.host(library.take(result["instead"])).shape == (10,)


@pytest.mark.parametrize("dtype", DTYPES[1:])
@pytest.mark.parametrize("items", [1, 2, 37])
def test_a_matrix_is_a_column_of_vectors(session, library, dtype, items):
    values = np.random.default_rng(items).integers(0, 100, (300, items)).astype(dtype)
    across = library.make(values.T.copy()).T
    session.register("t", {"n": library.make(np.arange(300)), "v": library.make(values), "across": across})
    assert rows(session) == {"n": list(range(300)), "v": values.tolist(), "across": values.tolist()}
    result = session.sql("SELECT v, across FROM t WHERE n % 3 = 1 ORDER BY n DESC").to_device()
    for name in result.columns:
        np.testing.assert_array_equal(library.host(library.take(result[name])), values[1::3][::-1], strict=True)


def test_vectors_in_host_memory_are_arrow(session):
    table = pa.table({"v": pa.array([[1.5, 2.0], None, [0.0, -1.0]], pa.list_(pa.float32(), 2))})
    session.register("vectors", table)
    with planfuse.device_context("cpu"):
        session.register("t", session.sql("SELECT v FROM vectors").to_device())
        assert rows(session) == table.to_pydict()


def test_bad_columns_are_refused_by_name(session):
    good = np.arange(3)

    def of_version_2(**_):
        capsule = good.__dlpack__(max_version=(1, 0))
        ctypes.c_uint32.from_address(contents(capsule, b"dltensor_versioned")).value = 2
        return capsule

    for bad, error, words in [
        (np.zeros((3, 2, 2)), planfuse.TableError, "3 dimensions"),
        (np.zeros((3, 0)), planfuse.TableError, "1 to .* items"),
        (np.zeros((3, 2), "float16"), planfuse.TableError, "convert it to float32"),
        (np.array(1), planfuse.TableError, "0 dimensions"),
        (np.arange(4), planfuse.TableError, "has 4 rows"),
        (good.astype("complex64"), planfuse.TableError, "complex"),
        (np.array(["a", "b", "c"]), planfuse.TableError, "DLPack"),
        (np.ma.array(good, mask=[0, 1, 0]), planfuse.TableError, "mask"),
        ([1, 2, 3], TypeError, "__dlpack__"),
        (Only(dlpack=lambda **_: None, dlpack_device=lambda: (1, 0)), planfuse.TableError, "no unused DLPack capsule"),
        (Only(dlpack=of_version_2, dlpack_device=lambda: (1, 0)), planfuse.TableError, "version 2"),
        (Only(dlpack=None, dlpack_device=lambda: (2, 1)), planfuse.TableError, "on cuda:1"),
    ]:
        with pytest.raises(error, match=f"bad.*{words}"):
            session.register("t", {"good": good, "bad": bad})
    with pytest.raises(planfuse.TableError, match="needs a column"):
        session.register("t", {})
    with pytest.raises(TypeError, match="name of a column"):
        session.register("t", {1: good})
    assert session.table_names() == []


def test_a_result_refuses_what_it_cannot_give(session, device):
    result = session.sql("SELECT 1 AS a, 2 AS b, 3 AS b").to_device()
    for call, error, words in [
        (lambda: result["c"], KeyError, "it has a, b, b"),
        (lambda: result["b"], KeyError, "several"),
        (lambda: result["a"].__dlpack__(copy=True), BufferError, "shared"),
        (lambda: result["a"].__dlpack__(dl_device=(2, 99)), BufferError, "another device"),
        (lambda: result["a"].__dlpack__(stream=-2), ValueError, "handle"),
        (lambda: result.__arrow_c_device_array__(later=1), NotImplementedError, "later"),
    ]:
        with pytest.raises(error, match=words):
            call()
    for stream in (None, -1, 1, 2):
        if device == "cpu" and stream in (1, 2):
            with pytest.raises(ValueError, match="on the CPU"):
                result["a"].__dlpack__(stream=stream)
        else:
            assert "dltensor" in repr(result["a"].__dlpack__(stream=stream, dl_device=result["a"].__dlpack_device__()))


@pytest.mark.parametrize("protocol", ["arrow_c_device_array", "arrow_c_device_stream"])
@pytest.mark.parametrize("count", [0, 10, 30_000])
def test_a_table_makes_a_round_trip_on_its_device(session, device, protocol, count):
    batch = mixed(count)
    session.register("t", batch)
    result = session.sql("SELECT * FROM t").to_device()
    assert pa.schema(result) == batch.schema
    session.register("t", Only(**{protocol: getattr(result, f"__{protocol}__")}))
    del result
    for place in (device, "cpu"):
        with planfuse.device_context(place):
            assert session.sql("SELECT * FROM t").to_arrow().cast(batch.schema).equals(pa.table(batch))


def test_pyarrow_reads_a_result_and_gives_a_slice(session):
    batch = mixed(100).slice(13, 50)
    session.register("t", Only(arrow_c_device_array=batch.__arrow_c_device_array__))
    result = session.sql("SELECT * FROM t").to_device()
    found = pa.record_batch(result)
    found.validate(full=True)
    assert found.equals(batch)
    assert found["n"].buffers()[1].address == np.from_dlpack(result["n"]).ctypes.data


def test_bad_device_arrays_and_streams_are_refused(session):
    result = session.sql("SELECT 1 AS a").to_device()
    array, stream = result.__arrow_c_device_array__(), result.__arrow_c_device_stream__()
    for used in (Only(arrow_c_device_array=lambda: array), Only(arrow_c_device_stream=lambda: stream)):
        session.register("t", used)
        with pytest.raises(planfuse.TableError, match="read already|released"):
            session.register("t", used)

    array = result.__arrow_c_device_array__()
    ctypes.c_int32.from_address(contents(array[1], b"arrow_device_array") + 88).value = 10
    with pytest.raises(planfuse.TableError, match="a device of type 10"):
        session.register("t", Only(arrow_c_device_array=lambda: array))

    stream, reason = result.__arrow_c_device_stream__(), ctypes.create_string_buffer(b"the disk is gone")
    get_next = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(lambda *_: 5)
    get_last_error = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(lambda _: ctypes.addressof(reason))
    for offset, callback in ((16, get_next), (24, get_last_error)):
        word(contents(stream, b"arrow_device_array_stream") + offset).value = ctypes.cast(
            callback, ctypes.c_void_p
        ).value
    with pytest.raises(planfuse.TableError, match="producer failed: the disk is gone"):
        session.register("t", Only(arrow_c_device_stream=lambda: stream))


@pytest.fixture
def torch(gpu):
    module = pytest.importorskip("torch")
    with planfuse.device_context(gpu):
        yield module
    module.cuda.synchronize()


def stall(torch, is_real):
    """Keeps PyTorch's current stream busy for a second or two.

    Loading a kernel may wait for the whole device, and so hide a missing dependency. Each test therefore rehearses first.
    """
    torch.cuda._sleep(3_000_000_000 if is_real else 1)


def total(session):
    return session.sql("SELECT sum(x) AS total FROM t").to_arrow()["total"][0].as_py()


def test_pytorch_and_cupy_share_a_table_and_a_result(session, torch):
    cupy = pytest.importorskip("cupy")
    session.register("t", {"x": torch.arange(ROWS, device="cuda"), "y": cupy.asarray(np.arange(ROWS))})
    result = session.sql("SELECT x + y AS z FROM t").to_device()
    tensor, array = torch.from_dlpack(result["z"]), cupy.from_dlpack(result["z"])
    capsule = result.__arrow_c_device_array__()[1]
    exported = contents(capsule, b"arrow_device_array")
    child = word(word(exported + 48).value).value
    assert tensor.is_cuda and tensor.data_ptr() == array.data.ptr == word(word(child + 40).value + 8).value
    assert (word(exported + 80).value, ctypes.c_int32.from_address(exported + 88).value) == (0, 2)
    assert torch.equal(tensor, 2 * torch.arange(ROWS, device="cuda"))


def test_tensors_are_packed_on_the_gpu_when_they_are_registered(session, torch):
    tensor = torch.arange(ROWS, device="cuda") % 100
    with planfuse.device_context("cuda", memory_limit=ROWS), pytest.raises(planfuse.OutOfMemoryError):
        session.register("t", {"x": tensor})
    with planfuse.device_context("cpu"):
        session.register("t", {"x": tensor})
    assert session._native.resident_bytes(planfuse._device.current_context()) == ROWS
    for bad, words in [(tensor.bfloat16(), "bfloat16"), (tensor.float().requires_grad_(), "detach")]:
        with pytest.raises(planfuse.TableError, match=words):
            session.register("t", {"x": bad})


@pytest.mark.parametrize("ours", ["own", "default", "other"])
@pytest.mark.parametrize("producer", ["torch", "cupy"])
def test_registering_waits_for_a_slow_producer(session, torch, producer, ours):
    side, tensor = torch.cuda.Stream(), torch.zeros(ROWS, dtype=torch.int64, device="cuda")
    column, current = tensor, torch.cuda.stream(side)
    if producer == "cupy":
        cupy = pytest.importorskip("cupy")
        column, current = cupy.from_dlpack(tensor), cupy.cuda.Stream(non_blocking=True)
        side = torch.cuda.ExternalStream(current.ptr)
    stream = {"own": None, "default": torch.cuda.default_stream(), "other": torch.cuda.Stream()}[ours]
    for value in (1, 7):
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            stall(torch, value == 7)
            tensor.fill_(value)
        assert value == 1 or not side.query()
        with planfuse.device_context("cuda", stream=stream), current:
            session.register("t", {"x": column})
        assert total(session) == value * ROWS


def test_registering_waits_for_the_event_of_an_arrow_array(session, torch):
    session.register("t", {"x": torch.zeros(ROWS, dtype=torch.int64, device="cuda")})
    result, side = session.sql("SELECT x FROM t").to_device(), torch.cuda.Stream()
    tensor = torch.from_dlpack(result["x"])
    for value in (1, 7):
        with torch.cuda.stream(side):
            stall(torch, value == 7)
            tensor.fill_(value)
            written = side.record_event()
        capsules, handle = result.__arrow_c_device_array__(), ctypes.c_void_p(written.cuda_event)
        word(contents(capsules[1], b"arrow_device_array") + 96).value = ctypes.addressof(handle)
        assert value == 1 or not written.query()
        session.register("t", Only(arrow_c_device_array=lambda capsules=capsules: capsules))
        assert total(session) == value * ROWS


def test_a_result_of_a_slow_stream_is_ready_on_any_other(session, torch):
    session.register("t", {"x": torch.ones(ROWS, dtype=torch.int64, device="cuda")})
    query, slow, reader = session.sql("SELECT x * $by AS y FROM t"), torch.cuda.Stream(), torch.cuda.Stream()
    for by in (1, 7):
        with torch.cuda.stream(slow):
            stall(torch, by == 7)
        with planfuse.device_context("cuda", stream=slow):
            result = query.bind(by=by).to_device()
        with torch.cuda.stream(reader):
            assert torch.from_dlpack(result["y"]).sum().item() == by * ROWS


def test_a_result_is_not_reused_under_a_slow_consumer(session, torch):
    session.register("t", {"x": torch.ones(ROWS, dtype=torch.int64, device="cuda")})
    query, side = session.sql("SELECT x * $by AS y FROM t"), torch.cuda.Stream()
    for by in (1, 7):
        # The consumer names one stream, and then reads on another.
        tensor = torch.from_dlpack(query.bind(by=by).to_device()["y"])
        with torch.cuda.stream(side):
            stall(torch, by == 7)
            found = tensor.sum()
        del tensor
        has_waited = side.query()
        overwriting = [query.bind(by=0).to_device() for _ in range(4)]
        side.synchronize()
        assert found.item() == by * ROWS
        assert by == 1 or not has_waited, "freeing made the host wait for the consumer"
        del overwriting


def test_a_result_outlives_the_streams_that_made_and_read_it(session, gpu):
    cupy = pytest.importorskip("cupy")
    stream = cupy.cuda.Stream(non_blocking=True)
    with stream, planfuse.device_context(gpu, stream=stream):
        session.register("t", {"x": cupy.asarray(np.arange(ROWS))})
        array = cupy.from_dlpack(session.sql("SELECT x FROM t").to_device()["x"])
    del stream
    gc.collect()
    assert np.array_equal(cupy.asnumpy(array), np.arange(ROWS))
    del array
    for place in (gpu, "cpu"):
        with planfuse.device_context(place):
            assert total(session) == ROWS * (ROWS - 1) // 2
    session.release_memory()
