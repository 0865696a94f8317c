"""No command loses a recording, and no small file takes all the memory."""

import io
import lzma
import subprocess
import sys
import tracemalloc

import pytest

from mitm_stable_tools.cli.flow_files import read_flows, stamp_of, write_flows
from mitm_stable_tools.proxy.recording import reading
from tests.support.commands import flow_of, save
from tests.support.wire import FIRST, LOADED

MIB = 1 << 20


@pytest.fixture
def recording(tmp_path):
    return save(tmp_path / "a.mitm", flow_of(FIRST), flow_of(LOADED))


def count_in(path):
    problems = []
    return len(list(read_flows(path, problems))), problems


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to", None])
def test_a_file_that_another_process_writes_to_stays(recording, link):
    name = recording
    if link:
        name = recording.with_name("link.mitm")
        getattr(name, link)(recording)
    with recording.open("ab") as file:
        recorder = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file)
    with recorder:
        with pytest.raises(OSError, match=f"process {recorder.pid} is still record"):
            write_flows(name, [flow_of(FIRST)])
        recorder.stdin.write(recording.read_bytes())
    assert count_in(name) == (4, [])
    assert write_flows(name, [flow_of(FIRST)]) == 1


def test_a_reader_is_no_obstacle(recording):
    with recording.open("rb"):
        assert write_flows(recording, read_flows(recording, [])) == 2


def test_flows_that_came_after_the_file_was_read_stay(recording):
    stamp = stamp_of(recording)
    flows = list(read_flows(recording, []))
    recording.write_bytes(recording.read_bytes() * 2)
    with pytest.raises(OSError, match="changed meanwhile"):
        write_flows(recording, flows, stamp)
    assert count_in(recording) == (4, [])


def test_no_flows_neither_replace_nor_make_a_file(recording):
    new = recording.with_name("new") / "b.mitm"
    assert (write_flows(recording, iter([])), write_flows(new, [])) == (0, 0)
    assert (count_in(recording), new.parent.exists()) == ((2, []), False)


def test_the_folder_is_made(tmp_path):
    write_flows(tmp_path / "x/y/a.mitm.xz", [flow_of(FIRST)])
    assert count_in(tmp_path / "x/y/a.mitm.xz") == (1, [])


def test_standard_output_may_be_a_file_that_the_caller_holds(recording):
    code = """
import sys
from pathlib import Path
from mitm_stable_tools.cli.flow_files import read_flows, write_flows
write_flows(Path("/dev/stdout"), read_flows(Path(sys.argv[1]), []))
"""
    with recording.with_name("out").open("wb") as out:
        subprocess.run([sys.executable, "-c", code, recording], stdout=out, check=True)
    assert count_in(recording.with_name("out")) == (2, [])


@pytest.mark.parametrize(
    ("start", "problem"),
    [
        (b"{", "the HAR file is over the limit of 1 MiB"),
        (b"\xef\xbb\xbf{", "the HAR file is over the limit of 1 MiB"),
        (b"999999999999:", "a flow is over the limit of 512 MiB"),
        (b"%d:" % (60 * MIB), "not a mitmproxy flow file"),
    ],
)
def test_a_file_that_expands_is_refused_early(tmp_path, monkeypatch, start, problem):
    monkeypatch.setattr(reading, "HAR_BYTES", MIB)
    path = tmp_path / "a.xz"
    blanks = lzma.compress(b" " * MIB, preset=0)
    path.write_bytes(lzma.compress(start + b" ", preset=0) + blanks * 64)
    tracemalloc.start()
    try:
        count, [said] = count_in(path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (count, problem in said) == (0, True), said
    assert peak < 8 * MIB


def test_a_cut_compressed_file_is_an_error_that_mitmproxy_expects(recording):
    cut = io.BytesIO(lzma.compress(recording.read_bytes())[:100])
    with pytest.raises(reading.FlowReadException, match="cut or damaged"):
        reading.for_flow_reader(cut).read(10_000)
