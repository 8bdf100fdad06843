"""Blocks choose the device, the stream and the limits."""

import asyncio
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import planfuse
import polars as pl
import pyarrow as pa
import pytest
from planfuse import device_context
from planfuse._device import current_context, device_name, stream_handle

ENDLESS = "SELECT count(*) FROM t a, t b, t c WHERE (a.x + b.x + c.x) % 7 = 3"


@pytest.fixture
def query(session):
    session.register("t", pa.table({"x": range(100_000)}))
    return session.sql("SELECT sum(x) FROM t")


def is_right(query):
    return query.to_arrow().column(0).to_pylist() == [4_999_950_000]


def limit():
    return current_context().memory_limit


def test_blocks_nest_and_unwind():
    with device_context("cpu", memory_limit=1):
        with pytest.raises(KeyError), device_context("cpu", memory_limit=2):
            assert limit() == 2
            raise KeyError
        assert limit() == 1
        with device_context("cpu"):
            assert limit() is None
    assert limit() is None


def test_a_block_is_local_to_its_thread():
    def elsewhere():
        with device_context("cpu", memory_limit=2):
            return limit()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(limit).result()
        with device_context("cpu", memory_limit=1):
            assert (pool.submit(limit).result(), pool.submit(elsewhere).result(), limit()) == (None, 2, 1)


def test_a_block_is_local_to_its_task():
    async def task(size):
        with device_context("cpu", memory_limit=size):
            await asyncio.sleep(0)
            return limit()

    async def both():
        return await asyncio.gather(task(1), task(2))

    assert asyncio.run(both()) == [1, 2]


def test_threads_share_a_query(query, device):
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, [query.pin(device)] * 40))


@pytest.mark.usefixtures("compiling")
def test_a_query_compiles_once_in_many_blocks(session, query, device):
    assert is_right(query)
    kernels = session._native.cache_stats()
    with device_context(device, memory_limit=2**30, timeout=600):
        assert is_right(query)
    assert session._native.cache_stats() == kernels


@pytest.mark.usefixtures("compiling")
def test_a_query_compiles_once_for_each_device(session, query, gpu):
    counts = []
    for name in ["cpu", gpu, "cpu", 0]:
        with device_context(name):
            assert is_right(query)
            counts.append(sum(session._native.cache_stats()))
    assert 0 < counts[0] < counts[1] == counts[2] == counts[3]


def test_a_pinned_query_refuses_another_block(session, query):
    pinned = query.pin("cuda").bind()
    for run in (pinned.to_arrow, pinned.batches, lambda: session.persist("kept", pinned)):
        with device_context("cpu"), pytest.raises(planfuse.DeviceMismatchError, match="cuda:0, but .* cpu"):
            run()
    with pytest.raises(ValueError, match="auto"):
        query.pin("auto")


def test_a_pinned_query_ignores_the_default_but_not_its_own_block(query, monkeypatch):
    monkeypatch.setenv("PLANFUSE_DEVICE", "cuda:99")
    assert is_right(query.pin("cpu"))
    with device_context("cpu", timeout=0), pytest.raises(planfuse.DeadlineExceededError):
        query.pin("cpu").to_arrow()


def test_a_missing_gpu_is_never_replaced(query, monkeypatch):
    with pytest.raises(planfuse.DeviceUnavailableError, match="cannot use cuda:99"), device_context(99):
        pass
    monkeypatch.setenv("PLANFUSE_DEVICE", "cuda:99")
    with pytest.raises(planfuse.DeviceUnavailableError, match="cannot use cuda:99"):
        query.to_arrow()
    monkeypatch.setenv("PLANFUSE_DEVICE", "gpu")
    with pytest.raises(ValueError, match="PLANFUSE_DEVICE is 'gpu'"):
        query.to_arrow()


AUTOMATIC = """
import warnings, planfuse
warnings.simplefilter("always")
query = planfuse.Session().sql("SELECT 1")
query.__arrow_c_stream__()
with planfuse.device_context("auto"):
    query.__arrow_c_stream__()
print(planfuse._device.current_context().device)
"""


def test_without_a_gpu_the_cpu_is_used_with_one_warning(run_python):
    ended = run_python(AUTOMATIC, PLANFUSE_DEVICE=None, CUDA_VISIBLE_DEVICES="")
    assert ended.stdout == "cpu\n"
    assert ended.stderr.count("PlanfuseWarning") == 1
    assert ended.stderr.startswith("<string>:5: PlanfuseWarning: running on the CPU: cannot use cuda:0: ")


def test_a_gpu_is_used_without_a_word(run_python, gpu):
    ended = run_python(AUTOMATIC, PLANFUSE_DEVICE=None)
    assert (ended.stdout, ended.stderr) == ("cuda:0\n", "")


def test_a_memory_limit(session, query, device):
    hungry = session.sql("SELECT x FROM t ORDER BY x % 977, x")
    with device_context(device, memory_limit=100), pytest.raises(planfuse.OutOfMemoryError):
        hungry.to_arrow()
    assert hungry.to_arrow().num_rows == 100_000


def test_a_timeout_stops_a_kernel(session, query, device):
    with device_context(device, timeout=1.5), pytest.raises(planfuse.DeadlineExceededError):
        session.sql(ENDLESS).to_arrow()
    with device_context(device, timeout=float("inf")):
        assert is_right(query)


def test_an_override_keeps_what_it_can_of_the_block(query):
    assert current_context("cpu", 2**20) is current_context("cpu", 2**20)
    with device_context("cpu", timeout=0):
        context = current_context("cpu", 2**20)
    assert context.memory_limit == 2**20
    with pytest.raises(planfuse.DeadlineExceededError):
        query._collect(context)


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("cuda", "cuda:0"),
        ("cuda:03", "cuda:3"),
        (1, "cuda:1"),
        (SimpleNamespace(type="cuda", index=None), "cuda:0"),
        (SimpleNamespace(type="cuda", index=2), "cuda:2"),
        (SimpleNamespace(type="cpu", index=0), "cpu"),
    ],
)
def test_names_of_devices(given, name):
    assert device_name(given) == name


@pytest.mark.parametrize(
    ("stream", "handle"),
    [
        (0, 0),
        (0x7F00_0000_1000, 0x7F00_0000_1000),
        (SimpleNamespace(cuda_stream=0), 0),
        (SimpleNamespace(ptr=1, wait_event=None), 1),
        (SimpleNamespace(__cuda_stream__=lambda: (0, 8192)), 8192),
        (SimpleNamespace(__cuda_stream__=(0, 8192)), 8192),
    ],
)
def test_handles_of_streams(stream, handle):
    assert stream_handle(stream) == handle


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"device": "gpu"}, ValueError, "no device 'gpu'"),
        ({"device": -1}, ValueError, "no device -1"),
        ({"device": SimpleNamespace(type="mps", index=0)}, ValueError, "no device"),
        ({"device": True}, TypeError, "not True"),
        ({"device": None}, TypeError, "not None"),
        ({"stream": 0}, ValueError, "the device is the CPU"),
        ({"stream": 7}, ValueError, "not the handle"),
        ({"stream": "main"}, TypeError, "not 'main'"),
        ({"stream": SimpleNamespace(__cuda_stream__=lambda: (1, 0))}, ValueError, "version 1"),
        ({"memory_limit": 0}, ValueError, "positive"),
        ({"memory_limit": "8GiB"}, TypeError, "number of bytes"),
        ({"timeout": float("nan")}, ValueError, "zero or more"),
        ({"timeout": "1s"}, TypeError, "number of seconds"),
    ],
)
def test_wrong_arguments(arguments, error, words):
    with pytest.raises(error, match=words), device_context(**{"device": "cpu", **arguments}):
        pass


@pytest.mark.parametrize("kind", ["default", "own", "handle"])
def test_a_query_waits_its_turn_on_a_stream_of_pytorch(query, gpu, kind):
    torch = pytest.importorskip("torch")
    stream = torch.cuda.default_stream() if kind == "default" else torch.cuda.Stream()
    with device_context(torch.device(gpu), stream=stream.cuda_stream if kind == "handle" else stream):
        # Compiling and loading come first, since they would wait for a stream anyway.
        assert is_right(query)
        with torch.cuda.stream(stream):
            torch.cuda._sleep(500_000_000)
            slept = stream.record_event()
        assert is_right(query)
        assert slept.query()


def test_a_stream_of_cupy(query, gpu):
    cupy = pytest.importorskip("cupy")
    for stream in (cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream.null):
        with device_context(gpu, stream=stream):
            assert is_right(query)
    with pytest.raises(planfuse.DeviceUnavailableError, match="per-thread"), device_context(gpu, cupy.cuda.Stream.ptds):
        query.to_arrow()


def test_a_result_keeps_the_owner_of_its_stream(query, gpu):
    cupy = pytest.importorskip("cupy")

    class Owner:
        def __init__(self):
            self.stream = cupy.cuda.Stream(non_blocking=True)

        def __cuda_stream__(self):
            return 0, self.stream.ptr

    owner = Owner()
    watched = weakref.ref(owner)
    with device_context(gpu, stream=owner):
        batches = query.batches()
    del owner
    gc.collect()
    assert watched() is not None
    assert [batch.num_rows for batch in batches] == [1]
    del batches
    gc.collect()
    assert watched() is None


def test_a_timeout_holds_for_an_engine_on_another_device(gpu):
    query = pl.LazyFrame({"n": [1]}).select(pl.col("n") + 1)
    with planfuse.device_context(gpu, timeout=0), pytest.raises(planfuse.DeadlineExceededError):
        query.collect(engine=planfuse.PolarsEngine(device="cpu"))
